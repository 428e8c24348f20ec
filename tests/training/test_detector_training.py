"""The documents that a reader learns from, and the command that trains one."""

import json
import random
import re
from xml.etree import ElementTree

import pytest
import torch
from tiny import tiny_encoder
from tiny_dice import tiny_reader
from transformers import BertForTokenClassification

import dice_hf
from dice_hf.cli.main import main
from dice_hf.data import vocabulary
from dice_hf.data.documents import grammar, natural, pools, public, records
from dice_hf.data.documents.labels import UNKNOWN, joined, name_part
from dice_hf.data.documents.writer import TRAINING, Writer
from dice_hf.data.generator import Example
from dice_hf.evaluation import detection
from dice_hf.text.hidden import Hidden
from dice_hf.text.records import Span
from dice_hf.text.units import LETTERS, fold
from dice_hf.training import loop
from dice_hf.training.reader.lessons import Lessons, labelled_units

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


def test_public_text_keeps_its_people_and_gains_the_vocabularys_terms(tmp_path, names):
    (tmp_path / "a.conll").write_text(CONLL)
    first, handle = public.read_conll(tmp_path / "a.conll")
    assert (first.text, handle.text) == ("Mr Jo Vance's sister left Paris.", "@bo")
    namer = Writer(0, names).namer
    roles = [(span.term.text, span.term.role) for span in joined(natural.labelled(first, namer, False)).spans]
    assert roles == [("Mr", "title"), ("Jo Vance", "name"), ("sister", "sibling")]
    assert [span.term.role for span in joined(natural.labelled(handle, namer, False)).spans] == [UNKNOWN]
    assert re.fullmatch(
        r"Mr (?!Jo Vance).+'s sister left Paris\.", joined(natural.labelled(first, namer, True)).text
    )


def test_a_word_is_labelled_as_the_reader_sees_it():
    units, terms = labelled_units(joined(["who,n\n", name_part("Mc"), name_part("Kay"), ",7"]))
    assert {units[n].strip(): term and term.text for n, term in terms.items()} == {
        "who": None,
        "n": None,
        "McKay": "Kay",
        "7": None,
    }


def test_lessons_depend_on_their_seed_alone_and_leave_excluded_words_out(names):
    lessons = Lessons(tiny_reader().encoder, Writer(0, names), ["The", "sister"])
    packs = [list(lessons.pack(seed)) for seed in range(150)]
    assert list(lessons.pack(3)) == packs[3] != packs[4]
    assert all(
        sum(lessons.reader.size(one.row.units) for one in pack) <= lessons.reader.length for pack in packs
    )
    # Whole texts only: a window may end in part of a word.
    words = {fold(u.strip()) for pack in packs for one in pack if one.row.ends for u in one.row.units}
    held = {fold(term.text) for term in vocabulary.listed().values() if vocabulary.is_held_out(term)}
    assert len(words) > 200 and not words & {"the", "sister", "sisters", *held}


def test_a_name_counts_only_if_all_of_it_is_hidden():
    parts = [name_part("Jo"), " ", name_part("Li"), " met ", name_part("Bo"), " at Kay's"]
    example: Example = joined(parts)
    spans = [
        Span(start=word.start(), end=word.end(), text=word[0], stand_in="", role="name", classes={})
        for word in LETTERS.finditer(example.text)
        if word[0] in ("Jo", "Bo", "Kay")
    ]
    marked = detection.Marked(example, Hidden("", spans, [], None, None))
    assert marked.whole_names() == [False, True]
    assert [word[0] for word, moved in marked.others() if moved] == ["Kay"]
    row = detection.Share(9, 10).row("nine")
    assert (row["value"], row["low"], row["high"]) == (90, 59.6, 98.2)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A tiny encoder, a tiny teacher, and the smallest public files that will do."""
    folder = tmp_path_factory.mktemp("sources")
    encoder, tokenizer = tiny_encoder()
    config = type(encoder.config)(**encoder.config.to_dict() | {"id2label": {0: "O", 1: "B-PER", 2: "I-PER"}})
    for name, model in (("encoder", encoder), ("teacher", BertForTokenClassification(config))):
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    rows = ["Ann,Female", "ANN,.9,.9,.9,.9", "LI,1,50,50,50,(S)", "RUIZ", "Casey"]
    files = {
        name: f"{','.join(pools.FILES[name])}\n{row}\n" for name, row in zip(pools.FILES, rows, strict=True)
    }
    files |= dict.fromkeys((*public.LABELLED, public.WEB), CONLL) | {
        public.PROSE: "Mary met John . It rained ."
    }
    for name, text in files.items():
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "data" / name).write_text(text)
    return {name: str(folder / name) for name in ("encoder", "teacher", "data")}


def test_a_run_that_is_cut_short_resumes_to_the_same_detector(sources, tmp_path, monkeypatch):
    options = sources | {"steps": 4, "progress": False, "mixed_precision": "no"}
    monkeypatch.setattr("dice_hf.training.reader.pipeline.validate", lambda *_: [])
    whole = dice_hf.train_detector(tmp_path / "whole", **options)
    assert not whole.encoder.layers[-1].output.dense.weight.allclose(
        whole.encoder.model.encoder.layer[-1].output.dense.weight, atol=1e-4
    )

    def interrupt(run, name, row):
        if row["step"] == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
        patch.setattr(loop.Run, "_log", interrupt)
        dice_hf.train_detector(tmp_path / "cut", **options)
    with pytest.raises(ValueError, match="other settings"):
        dice_hf.train_detector(tmp_path / "cut", **options | {"seed": 1})
    dice_hf.train_detector(tmp_path / "cut", **options)
    resumed = dice_hf.DiceDetector.from_pretrained(tmp_path / "cut")
    torch.testing.assert_close(resumed.trained_state(), whole.trained_state(), atol=0, rtol=0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut", "whole"]


def test_the_command_reports_recall_by_group_and_its_card_credits_the_data(sources, tmp_path, capsys):
    flags = [word for name, path in sources.items() for word in (f"--{name}", path)]
    assert main(["train-detector", *flags, "--steps", "2", "--quiet", "--output", str(tmp_path / "out")]) == 0
    card = (tmp_path / "out" / "README.md").read_text()
    for text in (capsys.readouterr().out, card):
        assert "held-out country: Ghana" in text and "web text" in text
    assert "Broad Twitter Corpus" in card and str(tmp_path.parent) not in card.partition("## Training")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train-detector", "--output", "out", "--data", "."], "lacks people/btc-a.conll"),
        (["train-detector", "--output", "out", "--steps", "0"], "steps must be"),
        (["measure-detector", "resumes"], "needs --data"),
        (["measure-detector", "--count", "0"], "1 or more"),
    ],
)
def test_bad_options_fail_before_any_work(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 1
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())
