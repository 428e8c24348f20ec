"""The documents that a detector learns from, and the command that trains one."""

import io
import json
import random
import re
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
from tiny import tiny_encoder
from tiny_dice import tiny_reader
from tiny_training import changed_tensors
from transformers import BertForTokenClassification

import dice_hf
from dice_hf.cli.main import main
from dice_hf.text.units import LETTERS, fold
from dice_hf.training import loop
from dice_hf.training.detector import pipeline
from dice_hf.training.detector.sampling import RowSampler
from dice_hf.training.detector.targets import labelled_units
from dice_hf.training.texts import grammar, natural, pools, public, records, sources
from dice_hf.training.texts.labels import PLAIN, UNKNOWN, joined, name_part
from dice_hf.training.texts.placeholders import with_placeholders
from dice_hf.training.texts.writer import TRAINING, Writer
from dice_hf.training.validation import damage, detection
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.generator import Example

CONLL = "-DOCSTART- O\n\nMr B-PER\nJo I-PER\nVance I-PER\n's O\n"
CONLL += "sister O\nleft O\nParis B-LOC\n. O\n\n@ O\nbo B-PER\n"


@pytest.fixture(scope="module")
def names():
    return pools.training_pools(None)


def test_a_grammar_chooses_repeats_and_keeps_labels():
    table = {"row": [grammar.parse(r"\{{who:upper*2-2, }\}|{a|a}\n")]}
    example = joined(grammar.Grammar(table, lambda name: [name_part("Jo")], random.Random(0))("row"))
    assert example.text == "{JO, JO}|a\n"
    assert [example.text[span.start : span.end] for span in example.spans] == ["JO", "JO"]


@pytest.mark.parametrize("files", [TRAINING, ("validation",)])
def test_every_alternative_of_every_rule_can_be_written(names, files):
    writer = Writer(0, names, files=files)
    for rule, alternatives in writer.grammar.rules.items():
        for number in range(2 * len(alternatives)):
            example = writer.write(rule, number)
            assert all(example.text[span.start : span.end] == span.term.text for span in example.spans)


def test_records_are_valid_in_their_formats():
    record = [("father's name", [name_part('Jo "J" Li')]), ("age", ["31"])]
    for seed in range(30):
        text = joined(records._json([record], random.Random(seed))).text
        assert text.lstrip("{\n ").startswith("'") or list(json.loads(text).values()) == ["Jo J Li", 31]
        plain = [(key, ["x"]) for key, _ in record]
        root = ElementTree.fromstring(joined(records._xml([plain], random.Random(seed))).text)
        assert len(root) + len(root.attrib) == 2


def test_validation_names_are_in_no_training_list(names):
    trained = {fold(name) for pool in names for name in pool.names}
    unseen = [*pools.reserved_pools(None), *pools.held_out_countries(None).values()]
    assert len(unseen) > 20 and not trained & {fold(name) for pool in unseen for name in pool.names}


def roles_in(parts):
    return [(span.term.text, span.term.role) for span in joined(parts).spans if span.term.role != PLAIN]


def test_public_text_keeps_its_people_and_gains_the_vocabularys_terms(tmp_path, names):
    (tmp_path / "a.conll").write_text(CONLL)
    first, handle = public.read_conll(tmp_path / "a.conll")
    assert (first.text, handle.text) == ("Mr Jo Vance's sister left Paris.", "@bo")
    writer = Writer(0, names)
    label, social = natural.Labeller(writer.generator, writer.grammar), natural.GENRES["social"]
    assert roles_in(label(first, social, False)) == [
        ("Mr", "title"),
        ("Jo Vance", "name"),
        ("sister", "sibling"),
    ]
    assert roles_in(label(handle, social, False)) == [("bo", UNKNOWN)]
    swapped = joined(label(first, social, True))
    assert re.fullmatch(r"Mr (?!Jo Vance).+'s .+ left .+\.", swapped.text)
    assert {span.term.role for span in swapped.spans} == {"title", "name", "sibling", PLAIN}


def test_the_kind_of_text_decides_what_is_a_topic(names):
    question = sources.truecased(
        public.Tagged("who is ann's son", [(0, 3, "O"), (7, 10, "PER"), (13, 16, "O")]), "?"
    )
    assert question.text == "Who is Ann's son?"
    writer = Writer(0, names)
    label = natural.Labeller(writer.generator, writer.grammar)
    for kind, topic in (("knowledge", True), ("story", False), ("encyclopedia", None)):
        assert [span.term.topic for span in joined(label(question, natural.GENRES[kind], False)).spans] == [
            topic
        ] * 2


def test_a_grammars_labels_add_to_those_of_the_words_inside():
    template = "{=society Society of {=sex_modifier.female Women}}, {=topic {who}|{who}}"
    written = grammar.Grammar(
        {"row": [grammar.parse(template)]}, lambda name: [name_part("Jo")], random.Random(0)
    )
    society, women, name = (span.term for span in joined(written("row")).spans)
    assert (society.text, society.role, society.classes) == (
        "Society of ",
        "society",
        (("background", "society"),),
    )
    assert women.role == "sex_modifier" and dict(women.classes) == {
        "gender": "female",
        "background": "society",
    }
    assert name.topic and not women.topic


def test_a_text_reads_the_same_under_any_names_once_it_has_placeholders(names):
    writer = Writer(0, names)
    writer.grammar.rules = writer.grammar.rules | {
        "row": [grammar.parse("Ask {A} about {=topic {B}}'s work.")]
    }
    examples = [with_placeholders(writer.write("row"), writer.random) for _ in range(200)]
    texts = Counter(example.text for example in examples)
    # A suffix after a comma is the exception.
    assert texts["Ask Alex Parker about Alex Parker's work."] > 170
    assert all(not one.spans[0].term.topic and one.spans[-1].term.topic for one in examples)


def test_validation_text_is_never_trained_on():
    texts = [sources.untagged(f"text number {n}") for n in range(240)]
    kept = sources.for_training(sources.RealText({"job": texts}, {})).texts["job"]
    assert 200 < len(kept) < 235 and not any(sources.is_validation(one.text) for one in kept)


def test_each_list_of_names_has_one_frame(names):
    lists = damage.name_lists(names, 0)
    assert len(lists) == len(Writer(0, names, files=("validation",)).grammar.rules["lines"])
    assert all(line.startswith("Locker") for line in lists[1].text.splitlines())
    assert {len(one.text.splitlines()) for one in lists} == {damage.LIST_LINES}


def test_a_word_is_labelled_as_the_reader_sees_it():
    units, terms = labelled_units(joined(["who,n\n", name_part("Mc"), name_part("Kay"), ",7"]))
    assert {units[n].strip(): term and term.text for n, (term, *_) in terms.items()} == {
        "who": None,
        "n": None,
        "McKay": "Kay",
        "7": None,
    }


def test_a_names_words_are_joined_and_two_peoples_are_not():
    jo, li, initial = map(name_part, ("Jo", "Lin", "J"))
    parts = [initial, ". ", li, ". ", jo, " ", li, ", ", li, name_part(", "), jo, "\n", jo, " ran"]
    _, targets = labelled_units(joined(parts))
    assert [target.joins for target in targets.values()] == [
        False,
        True,
        False,
        True,
        False,
        True,
        False,
        False,
    ]


def test_a_parse_teaches_case_and_agreement(tmp_path, names):
    text = "She's led her team and likes it, but Bo pays her"
    rows = [
        ("PRP", "nsubj", 2),
        ("VBZ", "aux", 2),
        ("VBN", "ROOT", 2),
        ("PRP$", "poss", 4),
        ("NN", "dobj", 2),
    ]
    rows += [("CC", "cc", 2), ("VBZ", "conj", 2), ("PRP", "dobj", 6), (",", "punct", 2), ("CC", "cc", 2)]
    rows += [("NNP", "nsubj", 11), ("VBZ", "conj", 2), ("PRP", "dobj", 11)]
    tokens = [
        [*word.span(), *row, ""] for word, row in zip(re.finditer(r"'s|\w+|,", text), rows, strict=True)
    ]
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": text, "entities": [], "tokens": tokens}))
    writer = Writer(0, names)
    label = natural.Labeller(writer.generator, writer.grammar)
    parts = label(public.read_parsed(tmp_path / "a.jsonl")[0], natural.GENRES["news"], False)
    units, targets = labelled_units(joined(parts))
    assert {units[n].strip(): one.verb for n, one in targets.items() if one.verb} == {
        "'s": "has",
        "likes": "agrees",
    }
    assert roles_in(parts) == [("She", "he"), ("her", "his"), ("her", "him")]


def test_rows_depend_on_their_seed_alone_and_leave_excluded_words_out(names):
    sampler = RowSampler(tiny_reader().encoder, Writer(0, names), ["The", "brother"])
    packs = [list(sampler.pack(seed)) for seed in range(60)]
    assert list(sampler.pack(3)) == packs[3] != packs[4]
    assert all(
        sum(sampler.reader.size(one.row.units) for one in pack) <= sampler.reader.length for pack in packs
    )
    # Whole texts only: a window may end in part of a word.
    words = {fold(u.strip()) for pack in packs for one in pack if one.row.ends for u in one.row.units}
    held = {fold(term.text) for term in vocabulary.listed().values() if vocabulary.is_held_out(term)}
    assert len(words) > 200
    assert words & {"the", "brother", "brothers", *held} == set()


def test_a_name_counts_only_if_all_of_it_is_hidden():
    parts = [name_part("Jo"), " ", name_part("Li"), " met ", name_part("Bo"), " at Kay's"]
    example: Example = joined(parts)
    spans = [
        (*word.span(), "name") for word in LETTERS.finditer(example.text) if word[0] in ("Jo", "Bo", "Kay")
    ]
    marked = detection.HiddenExample(example, "", spans)
    assert marked.whole_names() == [False, True]
    assert [word[0] for word, moved in marked.others() if moved] == ["Kay"]
    row = detection.Share(9, 10).row("nine")
    assert (row["value"], row["low"], row["high"]) == (90, 59.6, 98.2)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A tiny encoder, a tiny teacher, and the smallest public files that will do."""
    folder = tmp_path_factory.mktemp("sources")
    encoder, tokenizer = tiny_encoder()
    changes = {"id2label": {0: "O", 1: "B-PER", 2: "I-PER"}, "max_position_embeddings": 256}
    config, tokenizer.model_max_length = type(encoder.config)(**encoder.config.to_dict() | changes), 256
    for name, model in (("encoder", encoder), ("teacher", BertForTokenClassification(config))):
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    rows = ["Ann,Female", "ANN,.9,.9,.9,.9", "LI,1,50,50,50,(S)", "RUIZ", "Casey"]
    files = {
        name: f"{','.join(pools.FILES[name])}\n{row}\n" for name, row in zip(pools.FILES, rows, strict=True)
    }
    contents = {
        ".jsonl": '{"text": "Mary met John", "entities": [[0, 4, "PERSON"]], "options": ["Ann", "Bo"]}\n',
        ".tsv": "ID\tText\n1\tMary met him.\n",
        ".txt": "Ann Lee\n",
    }
    for name in (*sources.FILES, public.WEB, *damage.PROMPTS.values(), damage.CASES, damage.NEWS):
        files[name] = CONLL if "conll" in name else contents[Path(name).suffix]
    files[damage.NEWS] = '{"text": "Mary met Acme", "entities": [[0, 4, "person"], [9, 13, "thing"]]}\n'
    for name, text in files.items():
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "data" / name).write_text(text)
    return {name: str(folder / name) for name in ("encoder", "teacher", "data")} | {
        "uncased_teacher": str(folder / "teacher")
    }


OPTIONS = {"steps": 3, "mixed_precision": "no"}


@pytest.fixture(scope="module")
def whole(inputs, tmp_path_factory):
    """The folder of a detector that the command trained without interruption, and what it printed."""
    folder = tmp_path_factory.mktemp("detector") / "whole"
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (inputs | OPTIONS).items()]
    with redirect_stdout(io.StringIO()) as printed:
        assert main(["train-detector", *flags, "--quiet", "--output", str(folder)]) == 0
    return folder, printed.getvalue()


def test_a_run_that_is_cut_short_resumes_to_the_same_detector(inputs, whole, tmp_path, monkeypatch):
    options = inputs | OPTIONS | {"progress": False}
    monkeypatch.setattr(pipeline, "validate", lambda *_: [])

    def interrupt(run, name, row):
        if row["step"] == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
        patch.setattr(loop.TrainingRun, "_log", interrupt)
        dice_hf.train_detector(tmp_path / "cut", **options)
    with pytest.raises(ValueError, match=r"adapter was run with seed 0 \(now 1\)"):
        dice_hf.train_detector(tmp_path / "cut", **options | {"seed": 1})
    resumed = dice_hf.train_detector(tmp_path / "cut", **options)
    assert all(tensor.any() for tensor in resumed.encoder.adapter.parameters())
    assert changed_tensors(whole[0], tmp_path / "cut") == []
    assert [path.name for path in tmp_path.iterdir()] == ["cut"]


def test_starting_from_a_detector_takes_its_weights_and_its_own_topic_margin(whole, tmp_path, monkeypatch):
    start, margins = dice_hf.DiceDetector.from_pretrained(whole[0]), []
    start.config.training["topic_margin"] = 1.25
    start.save_pretrained(tmp_path / "start")
    monkeypatch.setattr(pipeline, "fit_adapter_and_heads", lambda *arguments: margins.append(arguments[-1]))
    for skipped in ("RowSampler", "refit_on_frozen_latents", "validate"):
        monkeypatch.setattr(pipeline, skipped, lambda *_: None)
    later = dice_hf.train_detector(
        tmp_path / "later", start_from=tmp_path / "start", seed=1, progress=False, steps=1
    )
    torch.testing.assert_close(later.encoder.adapter.state_dict(), start.encoder.adapter.state_dict())
    first, second = later.config.training["command"].splitlines()
    assert first == start.config.training["command"] and "--start-from start" in second
    assert margins == [1.25] and later.config.training["topic_margin"] == 0.5


def test_the_command_reports_recall_by_group_and_its_card_credits_the_data(
    inputs, whole, capsys, monkeypatch
):
    folder, printed = whole
    card = (folder / "README.md").read_text()
    for text in (printed, card):
        assert "held-out country: Ghana" in text and "web text" in text
    assert "Broad Twitter Corpus" in card and str(folder.parents[1]) not in card.partition("## Training")[2]

    monkeypatch.setattr(damage, "LIST_LINES", 2)
    flags = ["--detector", str(folder), "--data", inputs["data"], "--peer", inputs["teacher"]]
    assert main(["measure-detector", "damage", *flags, "--count", "4"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("Technical prompts left alone") == printed.count("taken for people") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train-detector", "--output", "out", "--data", "."], "lacks people/btc-a.conll"),
        (["train-detector", "--output", "out", "--steps", "0"], "steps must be"),
        (["measure-detector", "resumes"], "needs --data"),
        (["measure-detector", "damage", "--data", "."], "everyday/technical.jsonl"),
        (["measure-detector", "--count", "0"], "1 or more"),
    ],
)
def test_bad_options_fail_before_any_work(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 1
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
