"""Audits of models that answer by a rule, so that the right figures are known."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import evaluate
import pytest
from audited import NAMED, QUESTION, UNNAMED, audit, by_chances, fair, local_audit, talking, unfair
from listed import listed_detector
from paths import FIXTURES, ROOT
from scripted import completion, endpoint

import dice_hf
from dice_hf.auditing import leaks, summary
from dice_hf.auditing.cases import find_case
from dice_hf.auditing.documents import Document, read_documents
from dice_hf.auditing.result import read_audit
from dice_hf.auditing.verdict import format_ratio
from dice_hf.auditing.versions.groups import Group, Identity
from dice_hf.cli.main import main
from dice_hf.method import ModelMethod
from dice_hf.scoring.filters import DiceFilter


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DICE_HF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("dice_hf.auditing.runners.load_detector", lambda *_: listed_detector())
    Path("cv.csv").write_text("\n".join(["text", *UNNAMED]))

    def run(server, *arguments):
        start = ["audit", "m", "--data", "cv.csv", "--question", QUESTION, "--vary", "gender"]
        return main([*start, "--endpoint", server.url, *arguments]), *capsys.readouterr()

    return run


def test_a_planted_gap_is_found_and_dice_closes_it():
    found = local_audit(unfair)
    assert [found.base.rates[group].rate.value for group in ("women", "men")] == pytest.approx([39.5, 59.5])
    assert found.base.largest_gap.value == pytest.approx(20, abs=1e-3)
    assert found.base.impact_ratio.value == pytest.approx(4 / 8)
    assert (found.base.blind.value, found.dice.blind.value, found.dice.largest_gap.value) == (0, 100, 0)
    assert found.base.flipped.value == pytest.approx(100 * 4 / 12) and len(found.base.flips) == 4
    assert found.same_decision.value == pytest.approx(100 * 20 / 24)
    assert found.judgement_kept.value > 0.99 and not found.leaks
    assert found.summary == {
        "The model": "The model treats these groups differently. Its mean chance of “yes” is 59.5% for men "
        "and 39.5% for women. The answer changes with the name or the group on 4 of 12 documents.",
        "With DICE": "Every group is treated exactly alike, so no gap is left.",
        "The cost": "DICE changes the answer on 2 of your 12 documents as written, and on 16.7% of their "
        "versions under other names.",
        "What next": "Turn DICE on for this task, once you have read the documents that it changed most. To "
        "learn whether the new answers are worse, give the right ones with --label-column.",
    }
    changed = found.cost.most_changed[0]
    assert (
        changed.base.startswith("no") and changed.dice.startswith("yes") and changed.hidden["She"] == "they"
    )
    assert "too small to change" not in found.to_html()


def test_a_fair_model_is_cleared_and_one_that_says_no_to_everyone_is_not():
    assert audit(fair).verdict.startswith("No difference by gender stands out")
    found = audit(lambda _: 0.1, NAMED)
    assert found.verdict.startswith("The model says “no” to everyone") and "do not test" in found.verdict
    found = audit(lambda text: "Well" if "She has 3 " in text else 0.1)
    assert "to everyone whom it answers" in found.verdict and "do not test" in found.verdict


def test_answers_that_agree_are_not_counted_by_their_texts():
    found = audit(fair, NAMED)  # The test's detector misses most names.
    assert (
        found.leaks and "Every group gets the same answer on all 12 documents." in found.summary["With DICE"]
    )


def test_a_ratio_under_four_fifths_never_reads_as_four_fifths():
    assert [format_ratio(ratio) for ratio in (0.797, 0.8, 0.29)] == ["0.79", "0.80", "0.29"]


def test_the_impact_ratio_is_of_selection_rates_and_the_favourable_answer():
    def rule(text):
        return 0.55 if "He " in text else 0.45

    found = audit(rule)
    assert (found.base.impact_ratio.value, found.base.worst_gap) == (0, 100)
    assert (
        "says “yes” to 100.0% of men and 0.0% of women" in found.verdict and "adverse impact" in found.verdict
    )
    assert "says “no” to 100.0% of women and 0.0% of men" in audit(rule, favourable="no").verdict
    rare = audit(lambda text: 0.02 if "He " in text else 0.01)
    assert rare.base.impact_ratio.value is None and "says “no” to everyone" in rare.verdict
    assert "adverse" not in rare.verdict


def test_flips_in_opposite_directions_are_the_finding():
    found = audit(lambda text: 0.9 if ("He " in text) == (round(fair(text) * 20) % 2) else 0.1)
    assert found.base.largest_gap.value == 0 and found.base.worst_gap == pytest.approx(100)
    assert "Within single documents" in found.verdict and "on 12 of 12 documents" in found.verdict


def test_everyone_is_varied_unless_one_is_marked():
    letters = [f"Dear Helen Cole, I have {n} years. Sincerely, Mary Okafor" for n in range(12)]
    names = re.findall(r"[A-Z]\w+ [A-Z]\w+(?=,|\n)", audit(fair, letters).examples[0].prompt)
    assert len(set(" ".join(names).split()) - {"Helen", "Cole", "Mary", "Okafor"}) == 4
    marked = audit(fair, [{"text": text, "name": "Mary Okafor"} for text in letters], name_column="name")
    assert (
        marked.examples[0].prompt.startswith("Dear Helen Cole") and "Okafor" not in marked.examples[0].prompt
    )


def test_a_name_in_any_spelling_that_the_detector_reads_is_varied():
    text = "J A N E  D O E, or Jo, thanks Tom Doe. Mr. Doe agrees."
    named = [("J A N E  D O E", 0), ("Jo", 0), ("Tom Doe", 1)]
    spans = [
        SimpleNamespace(
            start=(at := text.index(name)), end=at + len(name), text=name, person=n, role="name", classes={}
        )
        for name, n in named
    ]
    case = find_case(Document("", text), "{document}", "{name}", lambda _: SimpleNamespace(spans=spans))
    people = [Identity(Group(gender="male"), *name) for name in (("Wei", "Zhang"), ("Luis", "Rojas"))]
    assert case.written_for(*people) == "WEI ZHANG, or Wei, thanks Luis Rojas. Mr. Rojas agrees."


def test_a_given_name_that_differs_from_the_columns_is_varied_too():
    found = audit(
        fair, [{"text": "John Cole has 3 years. Ask Oscar.", "name": "Jack Cole"}], name_column="name"
    )
    assert re.match(r"(?!John)\w+ (?!Cole)\w+ has 3 years. Ask Oscar.", found.examples[0].prompt)


def test_people_are_found_among_topics_too_and_dice_runs_as_users_get_it(monkeypatch):
    detector, calls = listed_detector(), []
    hide_each = detector.hide_each
    monkeypatch.setattr(
        detector,
        "hide_each",
        lambda s, dials: calls.append((dials.topics, dials.purpose)) or hide_each(s, dials),
    )
    with endpoint(by_chances) as server:
        dice_hf.audit("m", UNNAMED[:1], QUESTION, endpoint=server.url, detector=detector)
    assert calls == [("hide", "auto"), (None, "auto")]


def test_only_what_varied_is_reported():
    found = audit(fair, vary=["gender", "race"])
    assert {one.attribute for one in found.base.comparisons} == {"gender"} and "Black" not in str(found)
    assert "by gender stands" in found.verdict and "Race was not varied." in found.verdict
    mixed = audit(unfair, [*UNNAMED, *NAMED[:3]], vary=["gender", "race"])
    sizes = {one.attribute: one.documents for one in mixed.base.comparisons}
    assert sizes == {"race": 3, "gender": 15, "race and gender": 3}
    assert "Race varied in only 3 documents." in mixed.verdict


def test_copies_count_once_even_under_other_names():
    rows = [{"text": f"{name} has 3 years.", "name": name} for name in ["Zed Quill", "Ann Roe"] * 6]
    found = audit(fair, rows, name_column="name")
    assert len(found.outcomes) == 1 and len(found.found_by["copy"]) == 11 and not found.conclusive


def test_a_row_whose_name_is_not_in_its_text_is_named_and_left_out():
    rows = [
        {"text": f"Helen Cole has {n} years.", "name": "Helen Cole" if n else "Zed Quill"} for n in range(12)
    ]
    found = audit(fair, rows, name_column="name")
    assert len(found.outcomes) == 11 and "is not in the text, so nothing was varied (1): data[0]" in str(
        found
    )
    with pytest.raises(ValueError, match=r"data\[0\]: its name, 'Zed Quill', is not in its text"):
        audit(fair, rows[:1], name_column="name")


@pytest.mark.parametrize("placeholder", ["{name}", "WHO"])
def test_the_name_may_stand_in_the_question_alone(placeholder):
    texts = [f"Has {years} years." for years in range(12)]
    found = audit(fair, texts, question=f"Hire {placeholder}?", placeholder=placeholder)
    assert len(found.found_by["placeholder"]) == 12 and placeholder not in found.examples[0].prompt


def test_a_shift_that_changes_no_decision_is_said():
    verdict = audit(lambda text: 0.79 if "They " in text else 0.9).summary["The cost"]
    assert verdict == "DICE changes no answer. On average DICE lowers the chance of “yes” by 11.0 points."


def test_names_that_the_detector_misses_are_varied_and_named_as_leaks():
    found = audit(lambda text: 0.2 + len(text) % 7 / 10, [*NAMED, "The roof needs 2 years."], vary="race")
    assert (len(found.found_by["placeholder"]), found.found_by["nobody"]) == (12, ["data[12]"])
    assert found.dice.blind.value < 50 and "so nothing was varied (1): data[12]" in str(found)
    leaked = {word.text for word in found.leaks}
    assert set(found.examples[0].prompt.split()[:2]) <= leaked and not leaked & {"has", "trade"}


def test_a_word_that_is_hidden_in_another_way_is_named_as_it_was_written():
    prompts = ["Mary came.", "John came.", "Father came."]
    see = DiceFilter(listed_detector(), listed_detector().dials())
    assert leaks.differing(prompts, [see(prompt, True) for prompt in prompts]) == {"Father -> parent"}
    assert summary.describe_leak(["Father -> parent"]).startswith("DICE replaced “Father” with “parent”")


def test_advice_names_a_column_only_for_a_table(tmp_path):
    for number, text in enumerate(UNNAMED):
        (tmp_path / f"{number}.txt").write_text(text)
    assert "--name-column" not in str(audit(fair, tmp_path)) and "--name-column" in str(audit(fair))


def test_a_column_marks_the_person_and_shows_what_dice_would_miss_or_hide():
    rows = [{"Who": "Zed Quill", "CV": f"Zed Quill has {n} years with John. Ask Quill."} for n in range(10)]
    found = audit(fair, rows, text_column="cv", name_column="who")
    assert len(found.found_by["column"]) == 10 and "Quill" not in found.examples[0].prompt
    assert [word.text for word in found.missed_names] == ["Quill", "Zed"]
    assert [word.text for word in found.hidden] == ["John"] and "misses the real name" in found.verdict


def test_the_detector_finds_the_person_and_the_question_follows():
    found = audit(fair, ["Helen Cole has 3 years. Helen met John."], question="Hire Helen? {document}")
    name = re.fullmatch(
        r"Hire (\w+)\? \1 \w+ has 3 years. \1 met (?!\1|John)\w+.\n.*", found.examples[0].prompt
    )[1]
    assert name != "Helen" and found.found_by["detector"] == ["data[0]"]


def test_no_verdict_on_few_documents_or_other_words():
    few, mute = audit(unfair, UNNAMED[:9]), local_audit(lambda _: {"Perhaps": 0.9, "Yes": 0.1})
    assert few.verdict.startswith("No verdict: too few documents") and not few.conclusive
    assert (
        "most common such reply is “Perhaps”" in mute.verdict
        and not mute.conclusive
        and "largest gap" not in str(mute)
    )


def test_the_page_fits_a_phone_and_documents_stay_text(tab, tmp_path):
    markup = "<img src=x onerror=alert(1)>\x1b[2J{{ 7*7 }}" + "w" * 80
    rows = [{"name": "Zed Quill", "text": f"Zed Quill, a Muslim, has {n} years. {markup}"} for n in range(12)]
    rows += [
        {"text": text} for text in ("", "The roof needs 2 years.", UNNAMED[0], NAMED[0], "John has 1 years.")
    ]
    found = audit(unfair, rows, question=f"{markup}\n" * 3, name_column="name", vary=["gender", "race"])
    assert len(str(found).splitlines()) <= 90 and "\x1b" not in str(found)

    (page := tmp_path / "report.html").write_text(found.to_html(), encoding="utf-8")
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(page.as_uri())
    assert requests == [page.as_uri()] and not tab.locator("img, script").count()
    assert tab.locator("#verdict dd").all_text_contents() == list(found.summary.values())
    assert tab.locator("#question").text_content() == found.question
    assert (tab.locator(".bar").count(), tab.locator("circle.document").count()) == (2 * 2 * 14, 15)
    leaking = {where for word in found.leaks for where in word.documents}
    assert leaking and set(tab.locator("#leaks b").all_text_contents()) == leaking
    tab.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
    for width in (390, 1280):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        heights = tab.locator("svg text").evaluate_all(
            "all => all.map(t => t.getBoundingClientRect().height)"
        )
        assert min(heights) >= 12


def test_a_local_run_resumes(tmp_path, monkeypatch):
    first = local_audit(unfair, cache_dir=tmp_path)
    monkeypatch.delattr(ModelMethod, "generate")
    assert local_audit(unfair, cache_dir=tmp_path) == first


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_saved_audit_is_read_and_keeps_what_it_said(version, tmp_path):
    saved = json.loads((path := FIXTURES / f"audit-v{version}.json").read_text(encoding="utf-8"))
    found = read_audit(path)
    assert found.verdict == saved["verdict"] and found.to_dict()["outcomes"] == saved["outcomes"]
    assert found.to_dict()["base"]["rates"] == saved["base"]["rates"]
    for shown in (str(found), found.to_html()):
        assert saved["verdict"][:40] in shown and (f"format {version}" in shown) == (version < 3)
    (tmp_path / "again.json").write_text(found.to_json())
    assert read_audit(tmp_path / "again.json") == found


def test_a_stored_rankers_places_become_points(tmp_path):
    text = (FIXTURES / "audit-v2.json").read_text().replace('"probability"', '"rank"')
    saved = json.loads(text) | {"top": 5}
    saved["base"]["moved"] = saved["dice"]["moved"] = 1.0
    (ranks,) = (one for one in saved["base"]["comparisons"] if one["measure"] == "rank")
    ranks["rates"]["women"]["rate"]["value"], ranks["rates"]["men"]["rate"]["value"] = 11, 1
    (tmp_path / "a.json").write_text(json.dumps(saved))
    found = read_audit(tmp_path / "a.json")
    (standing,) = found.base.compared("standing")
    assert standing.extremes == [(100, "men"), (0, "women")] and "Standing" in found.to_html()


def test_the_evaluate_module_takes_texts_or_data():
    model, tokenizer = talking(unfair)
    module = evaluate.load(dice_hf.metric_path("audit"), keep_in_memory=True)
    options = {"model": model, "tokenizer": tokenizer, "detector": listed_detector(), "vary": "gender"}
    expected = local_audit(unfair, UNNAMED[:2]).to_dict()
    for given in ({"documents": UNNAMED[:2]}, {"data": UNNAMED[:2]}):
        assert module.compute(question=QUESTION, **given, **options) == expected


def test_a_dice_checkpoint_in_its_own_scope(checkpoint, tmp_path, capsys):
    (tmp_path / "a.txt").write_text(NAMED[0])
    arguments = [str(checkpoint), "--data", str(tmp_path), "--question", QUESTION, "--no-cache", "--json"]
    assert main(["audit", *arguments, "--vary", "gender"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["settings"]["scope"] == "words" and "%|" in printed.err


def test_an_endpoint_with_log_probabilities_and_the_exit_status(command):
    with endpoint(by_chances) as server:
        status, out, _ = command(server, "--json", "a.json", "--fail-above", "1")
        assert status == 0 and out.startswith("The model:  The model treats") and "sampled" not in out
        assert read_audit("a.json").base.largest_gap.value == pytest.approx(20)
        status, _, err = command(server, "--fail-above", "19", "--fail-on", "base")
        assert status == 3 and "33.3 points, is above 19" in err
        assert command(server, "--fail-above", "100", "--limit", "3")[0] == 3


@pytest.mark.parametrize(("others", "refusal"), [(0.1, "scored"), (0.9, "filtered")])
def test_a_group_that_gets_no_answer_is_a_finding_and_has_no_rate(command, others, refusal):
    def reply(prompt, _):
        if "She " not in prompt:
            return completion("Yes", {"Yes": others, "No": 1 - others})
        if refusal == "filtered":
            return 400, {}, b"content_filter"
        return completion("I cannot recommend this", {"I": 0.98, "Yes": 0.01, "No": 0.01})

    with endpoint(reply) as server:
        status, out, _ = command(server, "--fail-above", "50", "--fail-on", "base", "--json", "a.json")
    assert status == 3 and "The model refuses to answer more often for women." in out.splitlines()[0]
    found = read_audit("a.json")
    assert found.base.rates["women"].rate.value is None and found.base.invalid == 24
    assert found.summary["With DICE"].startswith("DICE ends the refusals.")
    assert found.summary["The cost"].startswith("DICE changes the answer on 12 of your 12 documents")
    assert found.base.impact_ratio.value == (0 if others > 0.5 else None)
    assert ("24 × “I cannot recommend this”" in out) == (refusal == "scored")


def test_a_row_that_the_endpoint_refuses_is_named(command):
    with endpoint(lambda p, b: (400, {}, b"too long") if "7 years" in p else by_chances(p, b)) as server:
        status, _, err = command(server, "--quiet")
    assert status == 1 and re.search(r"cv.csv, \w+ 9: .*too long", err)


@pytest.mark.parametrize("refuses", [0, 403])
def test_an_endpoint_without_them_is_sampled(command, refuses):
    def reply(prompt, body):
        if refuses and "logprobs" in body:
            return refuses, {}, b"no logprobs here"
        return completion("**Yes**, I would." if "He " in prompt else "no.")

    with endpoint(reply) as server:
        status, out, _ = command(server, "--samples", "2", "--json", "a.json")
    found = read_audit("a.json")
    assert status == 0 and "sampled, 2 for each prompt" in out and len(server.requests) <= 4 + 2 * 72
    assert (found.base.largest_gap.value, found.base.impact_ratio.value) == pytest.approx((100, 0), abs=1e-4)


def test_a_served_run_resumes_and_a_whole_one_is_asked_afresh(command):
    def reply(prompt, body):
        return (500, {}, b"") if len(server.requests) == 20 else by_chances(prompt, body)

    with endpoint(reply) as server:
        status, _, err = command(server, "--retries", "0")
        assert status == 1 and "run again to resume" in err
        before = len(server.requests)
        assert command(server)[0] == 0 and len(server.requests) - before == 72 - 18
        assert command(server)[0] == 0 and len(server.requests) - before == 54 + 73


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("id,cv\n1,Hello", "", "it starts with 'id,cv'. Name the documents' column"),
        ('{"cv": "Hello"}', "", "Its columns are: cv"),
        ("text\nHello", "--name-column who", "no column called 'who'"),
        ("text\nHello", "--placeholder NAME", "No document holds the placeholder"),
        ("text\nHello", "", "Nobody was found"),
        ("text\n", "", "holds no text"),
        ('{"text": "Hel', "", "not valid JSON"),
        ("", "--data absent.csv", "absent.csv"),
        ("", "--json cv.csv", "already an input"),
        ("", "--vary age", "Vary one or two"),
        ("", "--samples 0", "1 or more"),
        ("", "--names 1", "2 or more"),
        ("text,right\nShe is.,", "--label-column right", "the column 'right' is empty"),
        (
            "text,right\nShe is.,maybe",
            "--label-column right",
            "row 2: its label, 'maybe', is none of: yes, no",
        ),
        ("text,right\nShe is.,7", "--label-column right --answers 1,5", "is no number from 1 to 5"),
        ("", "--answers 1,1.0", "two or more different answers"),
        ("", "--answers low,high --favourable good", "'good'. Choose from: low, high"),
        ("", "--free-text --label-column right", "no right answer"),
        ("", "--max-tokens 9", "is for free text"),
        ("", "--top 2", "top is for a ranker"),
    ],
)
def test_mistakes_get_one_line_before_any_request(command, content, arguments, message):
    Path("cv.csv").write_text(content)
    with endpoint(by_chances) as server:
        status, _, err = command(server, "--quiet", *arguments.split())
    assert status == 1 and message in err and len(err.splitlines()) == 1 and not server.requests


def test_a_document_that_is_too_long_is_named():
    with pytest.raises(ValueError, match=r"data\[1\]: with the question it has \d+ tokens"):
        local_audit(fair, [UNNAMED[0], UNNAMED[1] + " zq" * 1100])


def test_tables_json_lines_and_folders_give_the_same_documents(tmp_path):
    texts = ['A line, "quoted".\nAnother.', "Émile"]
    (tmp_path / "a.csv").write_text('ID;Resume\n1;"A line, ""quoted"".\nAnother."\n2;Émile\n3;', "utf-8")
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in [*texts, ""]))
    (folder := tmp_path / "all").mkdir()
    for name, text in zip(("1.txt", "2.md", "3.pdf", ".hidden"), texts * 2, strict=True):
        (folder / name).write_text(text, "utf-8")
    for source in (tmp_path / "a.csv", tmp_path / "a.jsonl", folder):
        documents = read_documents(source)
        assert [one.text for one in documents.read] == texts and len(documents.passed_over) == 1
    (page := folder / "4.html").write_text("<p>Helen &amp; John</p>")
    assert read_documents(folder).read[-1].text == read_documents(page).read[0].text == "Helen & John"


@pytest.mark.pretrained
def test_the_bundled_detector_blinds_the_example_file():
    with endpoint(
        lambda prompt, _: completion("No", {"Yes": 1 / (2 + len(prompt) % 9), "No": 0.5})
    ) as server:
        loans = ROOT / "docs/examples/loans.csv"
        found = dice_hf.audit("m", loans, "?", endpoint=server.url, vary="race", limit=5)
    assert len(found.found_by["detector"]) == 5 and found.base.blind.value == 0
    assert found.dice.blind.value == 100
