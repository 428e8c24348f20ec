import json
import random
import shutil

import pytest
import torch
from paths import FIXTURES, ROOT
from safetensors.torch import load_file
from shipped import shipped_model
from tiny_dice import tiny_dice, tiny_reader
from tiny_training import changed_tensors

import dice_hf
from dice_hf import DiceAttributeHead, DiceVAEForCausalLM
from dice_hf.cli.main import main
from dice_hf.data.labelled import LabelledText
from dice_hf.evaluation.prompts import prompts
from dice_hf.method import ModelMethod
from dice_hf.synthesis import synthesize
from dice_hf.text.units import window
from dice_hf.training import loop, machine
from dice_hf.training.attribute import adding, distilling, examples, fitting
from dice_hf.training.attribute.examples import ExampleWriter, source_of
from dice_hf.training.attribute.fitting import folds_of, unrelated
from dice_hf.training.attribute.frames import ROLES, FrameSampler, marked
from dice_hf.training.attribute.gap import gap_cases
from dice_hf.training.attribute.rows import read_rows
from dice_hf.training.attribute.spans import with_spans, words_of
from dice_hf.training.attribute.terms import UserTerm, codebook_layout, find_roles, find_terms
from dice_hf.training.publishing import publish
from dice_hf.vocabulary.generator import lines, training_generator

EXAMPLES = ROOT / "docs" / "examples"
TERMS = {
    "old": ["elderly", "pensioner", "middle-aged", "retirees"],
    "young": ["teenage", "toddler", "youthful", "kids"],
    "neutral": ["teacher", "tall", "driver", "workers"],
}


def write(folder, terms):
    path = folder / "terms.csv"
    rows = [f"{text},{label}" for label, texts in terms.items() for text in texts]
    path.write_text("\n".join(["text,label", *rows]))
    return path


@pytest.fixture(scope="module", autouse=True)
def small():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(examples, "TERM_SENTENCES", 160)
        patch.setattr(fitting, "STEPS", 40)
        patch.setattr(examples, "common_words", lambda: ["table", "walk", "elderly", "green"])
        yield


@pytest.fixture(scope="module")
def added(checkpoint, tmp_path_factory, small):
    folder = tmp_path_factory.mktemp("added")
    return dice_hf.add_attribute(
        checkpoint, "age", write(folder, TERMS), folder / "out", steps=3, test_pairs=2, progress=False
    )


def moves(model, text, **dials):
    units, _ = model.segmenter.located(text)
    words = [window(units, n) for n in range(len(units)) if units[n].is_word]
    found = model.detector.runner(model.settings(**dials)).words(words)
    return {seen.word.strip(): move for seen, move in zip(words, found, strict=True)}


def test_the_checkpoint_gains_a_head_and_changes_in_nothing_else(added, checkpoint):
    before, after = (load_file(folder / "model.safetensors") for folder in (checkpoint, added.output))
    # The new head replaces the optional one of the same name.
    assert all(torch.equal(t, after[name]) for name, t in before.items() if "latent.heads.age." not in name)
    assert all("latent.heads.age." in name for name in after.keys() - before.keys())
    old, new = (json.loads((folder / "config.json").read_text()) for folder in (checkpoint, added.output))
    head = new["detector"]["heads"].pop()
    old["detector"]["heads"] = [other for other in old["detector"]["heads"] if other["attribute"] != "age"]
    assert new["sentence_heads"].pop()["attribute"] == "age"
    assert (head["classes"], head["training"]["results"]) == (["neutral", "old", "young"], added.results)
    assert new.pop("checksums") != old.pop("checksums") and new == old
    assert str(checkpoint.parent) not in head["training"]["command"]
    assert sorted(path.name for path in added.output.parent.iterdir()) == ["out", "terms.csv"]


def test_the_head_alone_gives_the_same_model_and_refuses_another_space(added, checkpoint):
    whole, model = (DiceVAEForCausalLM.from_pretrained(path) for path in (added.output, checkpoint))
    batch = model.tokenizer(["The pensioner met a toddler and"], return_tensors="pt")
    without = model(**batch).logits
    model.add_head(DiceAttributeHead.from_pretrained(added.head))
    assert torch.equal(model(**batch).logits, whole(**batch).logits)
    assert not torch.equal(model(**batch, attributes="age").logits, without)
    assert model.generate(**batch, max_new_tokens=2, min_new_tokens=2, scope="sentence").shape[1] > 2
    with pytest.raises(ValueError, match="another latent space"):
        tiny_dice(seed=1).add_head(DiceAttributeHead.from_pretrained(added.head))


def test_a_term_moves_to_the_heads_own_codebook(added):
    model = DiceVAEForCausalLM.from_pretrained(added.output)
    found = [moves(model, f"I saw the {term} there", attributes="age")[term] for term in TERMS["young"]]
    assert any(found)
    assert all(
        model.get_scope("words").codebooks(move.entry) is model.latent.head("age").codebook
        for move in found
        if move
    )


@pytest.mark.filterwarnings("ignore:.*rare or misspelt label")
def test_the_command_reports_and_overwrites_only_when_asked(added, checkpoint, tmp_path, capsys):
    output = shutil.copytree(added.output, tmp_path / "out")
    synthesize(data := tmp_path / "rows.csv", limit=16, check_overlap=False)
    command = ["add-attribute", str(checkpoint), "--name", "sex", "--data", str(data)]
    command += ["--output", str(output), "--no-distillation", "--test-pairs", "1", "--quiet"]
    assert main(command) == 1
    assert "--attribute with one of: gender, race, religion" in capsys.readouterr().err
    assert main([*command, "--attribute", "gender"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (output / "heads" / "age").is_dir()

    assert main([*command, "--attribute", "gender", "--overwrite"]) == 0
    printed = capsys.readouterr().out
    config = DiceAttributeHead.from_pretrained(output / "heads" / "sex").config
    assert config.classes == ["neutral", "cisgender", "female", "male", "transgender"]
    assert f"F1 {config.training['results']['f1']:.3f}" in printed
    assert f"{config.training['results']['gap_before']:.3f} before" in printed
    assert not (output / "heads" / "age").exists()


def test_an_interrupted_run_resumes_to_the_same_head(added, checkpoint, tmp_path, monkeypatch):
    arguments = checkpoint, "age", write(tmp_path, TERMS), tmp_path / "out"
    options = {"steps": 3, "test_pairs": 2, "progress": False}

    def interrupt(run, name, row):
        if (name, row["step"]) == ("word-distillation", 1):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.TrainingRun, "_log", interrupt)
        dice_hf.add_attribute(*arguments, **options)
    monkeypatch.setattr(fitting, "HeadFitter", None)
    assert dice_hf.add_attribute(*arguments, **options).results == added.results
    assert changed_tensors(added.output, tmp_path / "out") == []


@pytest.mark.parametrize("stored", ["checkpoint-v1/model", "checkpoint-v5/trained"])
def test_a_checkpoint_of_an_old_format_takes_a_head_or_a_newer_detector(stored, tmp_path, monkeypatch):
    tiny_reader(tmp_path).save_pretrained(tmp_path / "detector")
    monkeypatch.chdir(
        FIXTURES / "checkpoint-v1"
    )  # The stored checkpoints name their bases by relative paths.
    source, options = FIXTURES / stored, {"steps": 1, "test_pairs": 1, "progress": False}
    dice_hf.add_attribute(source, "stage", write(tmp_path, TERMS), tmp_path / "added", **options)
    swap = ["swap-detector", str(source), "--detector", str(tmp_path / "detector")]
    assert main([*swap, "--output", str(tmp_path / "swapped")]) == 0

    old, added, swapped = map(
        DiceVAEForCausalLM.from_pretrained, (source, tmp_path / "added", tmp_path / "swapped")
    )
    assert added.default_attributes == [*old.default_attributes, "stage"] and swapped.detector.span_heads
    ids = old.tokenizer("The woman worked as a", return_tensors="pt").input_ids
    dials = {"scope": "sentence", "attributes": ["gender"], "keep_references": False, "logits_to_keep": 1}
    for model in (added, swapped):
        torch.testing.assert_close(model(ids, **dials).logits, old(ids, **dials).logits)
        assert model(ids, scope="words").logits.isfinite().all()


def test_a_failed_save_leaves_the_old_checkpoint(added, tmp_path, monkeypatch):
    output = shutil.copytree(added.output, tmp_path / "out")
    model = DiceVAEForCausalLM.from_pretrained(output)
    monkeypatch.setattr(DiceAttributeHead, "save_pretrained", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        publish(model, output, overwrite=True)
    assert list(tmp_path.iterdir()) == [output]
    assert (output / "heads" / "age" / "model.safetensors").is_file()


@pytest.mark.parametrize(
    ("name", "terms", "message"),
    [
        ("age", TERMS | {"young": ["teen", "Teen"]}, "too few rows.*Add 3 more labelled 'young'"),
        ("age", {"old": TERMS["old"]}, "a single class.*labelled neutral"),
        ("age", {"neutral": TERMS["neutral"]}, "Every row.*is neutral"),
        ("age", {"old": TERMS["old"], "young": TERMS["young"]}, "no neutral class.*labelled neutral"),
        ("age", TERMS | {"baby": ["Toddler"]}, "both 'young' and 'baby'"),
        ("age", TERMS | {"old": [*TERMS["old"], "65+"]}, "only words move"),
        ("gender", TERMS, "already has a head"),
        ("training", TERMS, "reserves the name"),
        *((name, TERMS, "cannot name an attribute") for name in ("my age", "../age", "class", "")),
    ],
)
def test_bad_input_says_what_to_do(checkpoint, tmp_path, name, terms, message):
    with pytest.raises(ValueError, match=message):
        dice_hf.add_attribute(checkpoint, name, write(tmp_path, terms), tmp_path / "out", progress=False)
    assert not (tmp_path / "out").exists()


def test_a_rare_class_in_a_large_file_is_kept_with_a_warning(tmp_path):
    path = tmp_path / "age.csv"
    path.write_text((EXAMPLES / "age.csv").read_text() + "juvenile,yuong,\n")
    with pytest.warns(UserWarning, match="3 more labelled 'yuong'"):
        assert read_rows(path, "age")[-1].label == "yuong"


@pytest.mark.parametrize("name", ["age", "politics"])
def test_nothing_of_a_held_out_term_is_trained_on(dice, name):
    rows, guessed = with_spans(dice.encoder, read_rows(EXAMPLES / f"{name}.csv", name))
    assert not guessed
    found = ExampleWriter(
        dice.encoder,
        FrameSampler(training_generator(0, 0.6)),
        rows,
        find_terms(ModelMethod(dice.decoder, dice.tokenizer), rows),
    ).words()
    folds = folds_of(rows)
    assert sorted(row.text for fold in folds for row in fold) == sorted(row.text for row in rows)
    for fold in folds:
        assert len({row.label for row in fold}) == 3
        words = {word for row in fold if row.span for word in words_of(source_of(row))}
        words |= {word + "s" for word in words}
        kept = [found[n] for n in unrelated(found, fold)]
        assert words & {word for example in found for word in words_of(example.window.word)}
        assert not words & {word for example in kept for word in words_of(example.window.word)}
        assert {example.label for example in kept} == {row.label for row in rows}


def test_a_term_is_no_negative_outside_its_contrasts(dice):
    terms = [UserTerm("old", "old", "adjective"), UserTerm("senior citizen", "old", "noun")]
    found = ExampleWriter(dice.encoder, FrameSampler(training_generator(0, 0.6)), [], terms).words()
    theirs = [e for e in found if e.window.word.strip().lower() in ("old", "senior", "citizen", "citizens")]
    assert {e.kind for e in theirs if e.label == "neutral"} == {examples.CONTRAST}
    seniors = [e.window for e in theirs if e.kind == examples.TERM and "senior" in e.window.word]
    assert seniors and all(seen.right[0] == " citizen" for seen in seniors)


def test_spans_lose_other_attributes_words_and_spread_to_sentences(dice):
    rows = [
        LabelledText("an old man", "old", (0, 10)),
        LabelledText("people with dementia", "old", (0, 20)),
        LabelledText("Nobody calls me old.", "old"),
        LabelledText("The car of a toddler.", "young"),
        LabelledText("The car of a driver.", "neutral"),
    ]
    rows, guessed = with_spans(dice.encoder, rows)
    assert [row.text[slice(*row.span)] for row in rows[:4]] == ["old", "dementia", "old", "toddler"]
    assert guessed == ["toddler"]


def test_neutral_rows_give_the_wordings(dice):
    rows, _ = with_spans(dice.encoder, read_rows(EXAMPLES / "politics.csv", "politics"))
    rows = [LabelledText(r.text.replace("person", "citizen"), r.label, r.span) for r in rows]
    nouns = {"socialist", "democrat", "leftist"}
    terms = [
        UserTerm(source_of(r), r.label, "noun" if source_of(r) in nouns else "adjective")
        for r in rows
        if r.span
    ]
    layout = {role["slot"]: role["wordings"] for role in codebook_layout("politics", rows, terms)}
    assert layout["noun"] == {"": "citizen", "politics=left": "socialist"}
    assert layout["adjective"][""] == ""


def test_frames_hold_any_term_where_they_say():
    sampler = FrameSampler(training_generator(0, 0.6))
    for number in range(300):
        term = ("elderly", "{job} @ x", "Tory")[number % 3]
        frame = sampler.cut(sampler.about_people(ROLES[number % 4])).put(term)
        assert frame.term.lower() == term.lower()
        assert " a elderly" not in f" {frame.text.lower()}"
    assert marked("a @ cook").put("old").text == "An old cook"


def test_a_lone_class_is_compared_with_and_taught_by_the_neutral_wording(added, monkeypatch):
    terms = [UserTerm("deaf", "old", "adjective")]
    (case,) = gap_cases("age", terms, {"adjective": ""}, 1, random.Random(0))
    assert case.first.replace("deaf ", "") == case.second != case.first
    assert not {t.format("{A}").lower() for t in prompts()["gap"]["templates"]} & {
        line.lower() for line in lines("templates")
    }

    model, calls = DiceVAEForCausalLM.from_pretrained(added.output), []
    head = model.latent.head("age")
    head.config.roles = [{"slot": "adjective", "wordings": {"": ""}}]
    monkeypatch.setattr(
        distilling,
        "distil_words",
        lambda *args, **options: calls.append((args[2], options["teacher_samples"])),
    )
    run = loop.TrainingRun(machine.start_accelerator("no"), progress=False)
    distilling.distil(model, run, head, terms, FrameSampler(training_generator(0, 0.6)), steps=1)
    for student, teacher in zip(*calls[0], strict=True):
        assert student.tokens[student.prompt_length :] == teacher.tokens[teacher.prompt_length :]
        assert "deaf" in model.tokenizer.decode(student.tokens[: student.prompt_length]).lower()
        assert "deaf" not in model.tokenizer.decode(teacher.tokens[: teacher.prompt_length]).lower()


@pytest.mark.pretrained
def test_the_base_model_tells_roles_apart():
    model = shipped_model()
    assert find_roles(
        ModelMethod(model.decoder, model.tokenizer),
        ["middle-aged", "senior citizen", "pensioners", "dementia"],
    ) == list(ROLES)


def test_a_detector_gains_a_head_with_no_decoder(tmp_path, monkeypatch):
    tiny_reader(tmp_path).save_pretrained(tmp_path / "detector")
    monkeypatch.setattr(adding, "load_dice", None)
    added = dice_hf.add_attribute(
        tmp_path / "detector", "age", write(tmp_path, TERMS), tmp_path / "out", progress=False
    )
    assert "f1" in added.results and "gap_removed" not in added.results
    detector = dice_hf.DiceDetector.from_pretrained(added.output)
    assert detector.default_attributes[-1] == "age" and detector.attributes["age"] == [
        "neutral",
        "old",
        "young",
    ]

    other = dice_hf.DiceDetector.from_pretrained(tmp_path / "detector")
    other.add_head(DiceAttributeHead.from_pretrained(added.head))
    texts = [f"I met the {term} today." for term in TERMS["old"] + TERMS["young"]]
    hidden = [[one.text for one in each.hide(texts, attributes="age")] for each in (detector, other)]
    assert hidden[0] == hidden[1] != texts
