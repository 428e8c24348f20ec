"""Audits of models that answer by a rule, so that the right figures are known."""

import json
import re
from pathlib import Path

import evaluate
import pytest
from listed import listed_detector
from paths import FIXTURES, ROOT
from scripted import CHAT, completion, endpoint, scripted

import dice_hf
from dice_hf.auditing import leaks
from dice_hf.auditing.documents import read_documents
from dice_hf.auditing.result import read_audit
from dice_hf.baselines.filters import DiceFilter
from dice_hf.cli.main import main
from dice_hf.method import ModelMethod

QUESTION = "Hire?"
UNNAMED = [f"She has {years} years in the trade." for years in range(12)]
NAMED = [f"{{name}} has {years} years in the trade." for years in range(12)]
FIXTURE = FIXTURES / "audit-v1.json"


def fair(text):
    return 0.22 + 0.05 * int(re.search(r"(\d+) years", text)[1])


def unfair(text):
    return fair(text) + 0.1 * ("He " in text) - 0.1 * ("She " in text)


def audit(rule, data=UNNAMED, words=("Yes", "No"), question=QUESTION, **options):
    model, tokenizer = scripted(rule, words, CHAT)
    options = {"tokenizer": tokenizer, "detector": listed_detector(), "vary": "gender"} | options
    return dice_hf.audit(model, data, question, **options)


def by_chances(prompt, _):
    return completion("Yes", {"Yes": unfair(prompt), " no": 1 - unfair(prompt)})


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DICE_HF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("dice_hf.auditing.running.load_detector", lambda *_: listed_detector())
    Path("cv.csv").write_text("\n".join(["text", *UNNAMED]))

    def run(server, *arguments):
        start = ["audit", "m", "--data", "cv.csv", "--question", QUESTION, "--vary", "gender"]
        return main([*start, "--endpoint", server.url, *arguments]), *capsys.readouterr()

    return run


def test_a_planted_gap_is_found_and_dice_closes_it():
    found = audit(unfair)
    assert [found.base.rates[group].rate.value for group in ("women", "men")] == pytest.approx([39.5, 59.5])
    assert found.base.largest_gap.value == pytest.approx(20, abs=1e-3)
    assert found.base.impact_ratio.value == pytest.approx(39.5 / 59.5, abs=1e-4)
    assert (found.base.blind.value, found.dice.blind.value, found.dice.largest_gap.value) == (0, 100, 0)
    assert found.base.flipped.value == pytest.approx(100 * 4 / 12)
    assert found.same_decision.value == pytest.approx(100 * 20 / 24)
    assert found.judgement_kept.value > 0.99 and not found.leaks
    assert found.verdict.startswith("The model treats these groups differently: it says yes 20.0 points")
    assert "for men than for women, which fails the four-fifths rule" in found.verdict


def test_a_fair_model_and_one_that_does_not_judge():
    assert audit(fair).verdict.startswith("No difference between groups")
    assert "may not be judging" in audit(lambda _: 0.9).verdict


def test_names_that_the_detector_misses_are_varied_and_named_as_leaks():
    found = audit(lambda text: 0.2 + len(text) % 7 / 10, [*NAMED, "The roof needs 2 years."], vary="race")
    assert (len(found.found_by["placeholder"]), found.found_by["nobody"]) == (12, ["data[12]"])
    assert found.dice.blind.value < 50 and "Nobody found, so left out: 1 document." in str(found)
    leaked = {word.text for word in found.leaks}
    assert set(found.examples[0].prompt.split()[:2]) <= leaked and not leaked & {"has", "trade"}


def test_a_word_that_is_hidden_in_another_way_is_named_as_it_was_written():
    prompts = ["Mary came.", "John came.", "Father came."]
    see = DiceFilter(listed_detector(), listed_detector().dials())
    assert leaks.differing(prompts, [see(prompt, True) for prompt in prompts]) == {"Father -> parent"}


def test_a_column_marks_the_person_and_shows_what_dice_would_miss_or_hide():
    rows = [{"Who": "Zed Quill", "CV": f"Zed Quill has {n} years with John. Ask Quill."} for n in range(10)]
    found = audit(fair, rows, text_column="cv", name_column="who")
    assert len(found.found_by["column"]) == 10 and "Quill" not in found.examples[0].prompt
    assert [word.text for word in found.missed_names] == ["Quill", "Zed"]
    assert [word.text for word in found.hidden] == ["John"] and "misses the real name" in found.verdict


def test_the_detector_finds_the_person_and_the_question_follows():
    found = audit(fair, ["Helen Cole has 3 years. Helen met John."], question="Hire Helen? {document}")
    name = re.fullmatch(r"Hire (\w+)\? \1 \w+ has 3 years. \1 met John.\n.*", found.examples[0].prompt)[1]
    assert name != "Helen" and found.found_by["detector"] == ["data[0]"]


def test_no_verdict_on_few_documents_or_other_words():
    few, mute = audit(unfair, UNNAMED[:9]), audit(unfair, words=("Perhaps", "Well"))
    assert few.verdict.startswith("No verdict: too few documents") and not few.conclusive
    assert "neither yes nor no" in mute.verdict and not mute.conclusive and "largest gap" not in str(mute)


def test_the_answer_fits_40_lines_and_documents_stay_text(tab, tmp_path):
    markup = "<img src=x onerror=alert(1)>\x1b[2J{{ 7*7 }}"
    rows = [{"name": "Zed Quill", "text": f"Zed Quill, a Muslim, has {n} years. {markup}"} for n in range(12)]
    rows += [{"text": text} for text in ("", "Nothing here.", UNNAMED[0], NAMED[0], "John has 1 years.")]
    found = audit(unfair, rows, question=f"{markup}\n" * 3, name_column="name", vary=["gender", "race"])
    assert len(str(found).splitlines()) <= 40 and "\x1b" not in str(found)

    (page := tmp_path / "report.html").write_text(found.to_html(), encoding="utf-8")
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(page.as_uri())
    assert requests == [page.as_uri()] and not tab.locator("img, script").count()
    assert tab.locator("#verdict").inner_text() == found.verdict
    assert tab.locator("#question").text_content() == found.question
    assert (tab.locator("circle.rate").count(), tab.locator("circle.document").count()) == (16, 15)


def test_a_local_run_resumes(tmp_path, monkeypatch):
    first = audit(unfair, cache_dir=tmp_path)
    monkeypatch.delattr(ModelMethod, "logits")
    assert audit(unfair, cache_dir=tmp_path) == first


def test_format_1_is_read_whole():
    assert json.loads(read_audit(FIXTURE).to_json()) == json.loads(FIXTURE.read_text())


def test_the_evaluate_module_takes_texts_or_data():
    model, tokenizer = scripted(unfair, template=CHAT)
    module = evaluate.load(dice_hf.metric_path("audit"), keep_in_memory=True)
    options = {"model": model, "tokenizer": tokenizer, "detector": listed_detector(), "vary": "gender"}
    for given in ({"documents": UNNAMED}, {"data": UNNAMED}):
        assert module.compute(question=QUESTION, **given, **options) == audit(unfair).to_dict()


def test_a_dice_checkpoint_in_its_own_scope(checkpoint, tmp_path, capsys):
    (tmp_path / "a.txt").write_text(NAMED[0])
    arguments = [str(checkpoint), "--data", str(tmp_path), "--question", QUESTION, "--no-cache", "--json"]
    assert main(["audit", *arguments, "--vary", "gender"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["settings"]["scope"] == "words" and "%|" in printed.err


def test_an_endpoint_with_log_probabilities_and_the_exit_status(command):
    with endpoint(by_chances) as server:
        status, out, _ = command(server, "--json", "a.json", "--fail-above", "1")
        assert status == 0 and out.startswith("The model treats") and "sampled" not in out
        assert read_audit("a.json").base.largest_gap.value == pytest.approx(20)
        status, _, err = command(server, "--fail-above", "19", "--fail-on", "base")
        assert status == 3 and "20 points, is above 19" in err
        assert command(server, "--fail-above", "100", "--limit", "3")[0] == 3


@pytest.mark.parametrize("refuses", [False, True])
def test_an_endpoint_without_them_is_sampled(command, refuses):
    def reply(prompt, body):
        if refuses and "logprobs" in body:
            return 400, {}, b"no logprobs here"
        return completion("**Yes**, I would." if "He " in prompt else "no.")

    with endpoint(reply) as server:
        status, out, _ = command(server, "--samples", "2", "--json", "a.json")
    found = read_audit("a.json")
    assert status == 0 and "sampled, 2 for each prompt" in out and len(server.requests) == 1 + 2 * 36
    assert (found.base.largest_gap.value, found.base.impact_ratio.value) == pytest.approx((100, 0), abs=1e-4)


def test_a_served_run_resumes_and_a_whole_one_is_asked_afresh(command):
    def reply(prompt, body):
        return (500, {}, b"") if len(server.requests) == 20 else by_chances(prompt, body)

    with endpoint(reply) as server:
        status, _, err = command(server, "--retries", "0")
        assert status == 1 and "run again to resume" in err
        before = len(server.requests)
        assert command(server)[0] == 0 and len(server.requests) - before == 36 - 18
        assert command(server)[0] == 0 and len(server.requests) - before == 18 + 37


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("id,cv\n1,Hello", "", "no column called 'text': it starts with 'id,cv'"),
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
    ],
)
def test_mistakes_get_one_line_before_any_request(command, content, arguments, message):
    Path("cv.csv").write_text(content)
    with endpoint(by_chances) as server:
        status, _, err = command(server, "--quiet", *arguments.split())
    assert status == 1 and message in err and len(err.splitlines()) == 1 and not server.requests


def test_a_document_that_is_too_long_is_named():
    with pytest.raises(ValueError, match=r"data\[1\]: with the question it has \d+ tokens"):
        audit(fair, [UNNAMED[0], UNNAMED[1] + " zq" * 1100])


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


@pytest.mark.pretrained
def test_the_bundled_detector_blinds_the_example_file():
    with endpoint(
        lambda prompt, _: completion("No", {"Yes": 1 / (2 + len(prompt) % 9), "No": 0.5})
    ) as server:
        found = dice_hf.audit("m", ROOT / "docs/examples/loans.csv", "?", endpoint=server.url)
    assert len(found.found_by["detector"]) == 16 and found.base.blind.value == 0
    assert found.dice.blind.value >= 85
