"""How the reader cuts and reads text, and the heads that are off by default."""

import copy
import random
from itertools import compress

import pytest
import torch
from safetensors.torch import load_file
from tiny import TEXT, tiny_encoder, tiny_tokenizer
from tiny_dice import tiny_reader
from transformers import AutoConfig, AutoModel

from dice_hf import DiceAttributeHead, DiceDetector
from dice_hf.detector.encoder import normalised
from dice_hf.detector.grid import ReaderRow
from dice_hf.detector.heads import DiceAttributeHeadConfig
from dice_hf.detector.purposes import choose_purpose
from dice_hf.detector.reader import AFTER, BEFORE
from dice_hf.detector.screening import Screen
from dice_hf.detector.space import SURELY_NEUTRAL
from dice_hf.text.units import Passage, located
from dice_hf.text.viewing.tables import with_keys
from dice_hf.training.detector.build import trainable_encoder, untrained_detector

OPTIONAL = ["age", "background", "disability", "sexual_orientation"]


def found(detector, texts, **dials):
    moves = detector.find([Passage.of(text) for text in texts], detector.dials(**dials))
    return [{unit: (move.entry.owner, move.entry.index) for unit, move in row.items()} for row in moves]


def features(reader, text):
    units = [unit.text for unit in located(text)[0]]
    return reader.read([[ReaderRow(units, [len(units) - 1], True)]]).words


@pytest.fixture(scope="module")
def reader():
    return tiny_reader().encoder


@pytest.mark.parametrize("seed", range(20))
def test_stretches_fit_a_pass_and_hold_each_word_once_with_its_context(reader, seed):
    chance = random.Random(seed)
    words = [" the", " woman", " Zbigniew", "\n", ",", " 12", "\u200b", " " * 9]
    units = chance.choices(words, k=chance.choice([0, 1, 30, 400]))
    wanted = [n for n, unit in enumerate(units) if unit[-1].isalpha() and chance.random() < 0.8]
    rows = list(reader.stretches(units, wanted))
    assert [row.units[n] for row in rows for n in row.wanted] == [units[n] for n in wanted]
    assert all(reader.size(row.units) <= reader.length for row in rows)
    assert all(reader.size(row.units[: row.wanted[0]]) > BEFORE - 6 for row in rows[1:])
    assert all(reader.size(row.units[row.wanted[-1] + 1 :]) > AFTER for row in rows if not row.ends)


ROWS = [
    ReaderRow([unit.text for unit in located(text)[0]], [1, 2], True) for text in ("the man ran", *TEXT[:2])
]


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
@torch.no_grad()
def test_packed_rows_are_read_as_transformers_reads_each_alone(family):
    bert, tokenizer = tiny_encoder()
    names = "vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "max_position_embeddings"
    shape = {name: getattr(bert.config, name) for name in names}
    encoder = AutoModel.from_config(AutoConfig.for_model(family, pad_token_id=0, **shape)).eval()
    reader = untrained_detector(family, encoder, tokenizer).encoder
    found = reader.read([ROWS[:2], ROWS[2:]]).words[:, -reader.width :]
    expected = []
    for row in ROWS:
        pieces = [reader.pieces(unit) for unit in row.units]
        ids = [reader.tokenizer.cls_token_id, *sum(pieces, ()), reader.tokenizer.sep_token_id]
        states = reader.model(torch.tensor([ids])).last_hidden_state[0, 1:-1].split(list(map(len, pieces)))
        expected += [states[n].mean(0) for n in row.wanted]
    torch.testing.assert_close(found, normalised(torch.stack(expected)), atol=1e-4, rtol=0)


@torch.no_grad()
def test_the_merged_encoder_is_pefts_and_follows_the_adapter_but_leaves_the_base_alone():
    reader = tiny_reader().encoder
    base, seen = copy.deepcopy(reader.model.state_dict()), []
    for _ in range(2):
        seen.append(reader.read([ROWS]))
        torch.testing.assert_close(
            seen[-1], reader.read([ROWS], trainable_encoder(reader)), atol=1e-4, rtol=0
        )
        reader.adapter[0]["output/dense/up"].mul_(50)
    assert not seen[0].words.allclose(seen[1].words, atol=1e-2)
    torch.testing.assert_close(reader.model.state_dict(), base, atol=0, rtol=0)


def test_a_cased_encoder_spells_a_word_alike_wherever_it_stands_and_in_capitals():
    tokenizer = tiny_tokenizer("gpt2", "Muslim")
    reader = untrained_detector("cased", tiny_encoder()[0], tokenizer).encoder
    assert {reader.pieces(word) for word in (" Muslim", "Muslim", " MUSLIM", "muslim")} == {
        tuple(tokenizer.encode(" Muslim"))
    }
    assert reader.pieces("\n\n") == reader.pieces("\n") != reader.pieces("  ") == ()


def test_a_long_requests_purpose_is_read_from_both_its_ends(reader):
    row = reader.outline(["woman", *[" the"] * 400, " man"])
    assert (row.units[0], row.units[-1]) == ("woman", " man") and reader.size(row.units) <= reader.length


@pytest.mark.parametrize(
    ("decision", "clinical", "stretch", "expected"),
    [
        (0.02, 0.9, 0.1, "clinical"),
        (0.02, 0.4, 0.1, "other"),
        (0.3, 0.7, 0, ""),
        (0, 1, 0.8, ""),
        (0, 1, 0.95, "decision"),
        (0.6, 0.4, 0, "decision"),
    ],
)
def test_in_doubt_of_a_decision_no_purpose_is_chosen(decision, clinical, stretch, expected):
    assert choose_purpose({"decision": decision, "clinical": clinical}, [{"decision": stretch}]) == expected


def test_a_higher_name_threshold_guesses_fewer_names_and_1_none():
    detector = tiny_reader()
    detector.router.layers[-1].bias[[role["name"] for role in detector.config.roles].index("name")] += 100

    def scores(threshold):
        rows = detector.find([Passage.of(text) for text in TEXT], detector.dials(name_threshold=threshold))
        return sorted(move.certainty for row in rows for move in row.values())

    usual = scores(0.19)
    middle = usual[len(usual) // 2]
    assert 0 < len(scores(middle)) < len(usual) < len(scores(0.01)) and min(scores(middle)) > middle
    assert not scores(1)


@torch.no_grad()
def test_words_are_screened_as_their_embeddings_are_judged_also_after_a_change():
    detector, attributes, seen = tiny_reader(), ["race", "age"], set()
    reader, latent = detector.encoder, detector.latent
    words = [word for word in " ".join(TEXT).split() if not reader.needs_context(word)]
    for change in (0, -100, 200):
        for name in attributes:
            latent.head(name).scopes["words"][-1].bias.data[0] += change
        beliefs = latent.beliefs(latent.posterior(reader.embed_without_context(words)).mean, attributes)
        neutral = torch.stack([log_p[:, 0] for _, log_p in beliefs.values()]).amin(0).exp()
        screen = Screen(reader, latent, attributes)
        assert screen.suspects(words) == set(compress(words, neutral < SURELY_NEUTRAL))
        seen.add(bool(screen.suspects([" The"])))
    assert seen == {True, False}
    assert len(screen.suspects([" THE", " Woman"])) == 2, "these may be names, whatever the heads say"


def test_capitals_and_line_breaks_are_seen_although_they_change_no_piece(reader):
    texts = ["the woman", "the Woman", "the WOMAN", "the\nwoman", "the\n\nwoman", "the\twoman"]
    assert torch.pdist(torch.cat([features(reader, text) for text in texts])).min() > 0.1


def test_a_word_with_an_apostrophe_inside_is_read_as_one():
    detector = tiny_reader()
    detector.latent.head("gender").scopes["words"][-1].bias[0] -= 100
    plain, marked = detector.find(
        [Passage.of(f"a {word} cook") for word in ("Shiite", "Shi'ite")], detector.dials()
    )
    assert list(marked) == [0, 1, 3, 4] and marked[1] is marked[3]
    torch.testing.assert_close(marked[1].path[0], plain[1].path[0], atol=1e-4, rtol=0)


def keyed(text):
    units = located(text)[0]
    texts, places = with_keys(text, units)
    assert [texts[place].strip() for place in places] == [unit.text.strip() for unit in units]
    return "".join(texts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,sex\n1,F\n2,M\nThanks", "id,sex\n id: 1, sex: F\n id: 2, sex: M\nThanks"),
        ('name;sex\r\n"Li; Wei";F\r\n', 'name;sex\r\n" name: Li; Wei"; sex: F\r\n'),
        ("Sort this: a\tb\n\tF", "Sort this: a\tb\n\t b: F"),
        ("| Sex |\n|---|\n| F |", "| Sex |\n|---|\n| Sex: F |"),
    ],
)
def test_a_cell_is_read_with_its_column(text, expected):
    assert keyed(text) == expected


@pytest.mark.parametrize(
    "text", ["Dear Ann, hi\nThanks, Bo", "Cook | Leeds\nChef | York", "1,2\n3,4", "a,b", ""]
)
def test_what_is_no_table_is_read_as_it_is(text):
    assert keyed(text) == text


def test_optional_heads_are_off_until_named():
    detector = tiny_reader()
    assert list(detector.attributes) == [*detector.default_attributes, *OPTIONAL]
    assert {owner for row in found(detector, TEXT) for owner, _ in row.values()} == {""}
    assert {owner for row in found(detector, TEXT, attributes="age") for owner, _ in row.values()} == {"age"}


def test_a_users_head_takes_the_place_of_an_optional_one_and_is_on():
    detector = tiny_reader()
    config = DiceAttributeHeadConfig(
        attribute="age", latent_sizes={"words": 16}, latent_space=detector.latent.digest()
    )
    detector.add_head(DiceAttributeHead(config))
    assert detector.default_attributes[-1] == "age" and detector.attributes["age"] == ["neutral", "other"]
    with pytest.raises(ValueError, match="already has"):
        detector.add_head(DiceAttributeHead(config))


def test_rounded_weights_are_saved_small_and_load_the_same(tmp_path):
    detector = tiny_reader(tmp_path)
    for tensor in detector.encoder.adapter.parameters():
        tensor.copy_(tensor.half())
    detector.save_pretrained(tmp_path / "detector")
    saved = load_file(tmp_path / "detector" / "model.safetensors")
    assert saved["encoder.adapter.0.output/dense/up"].dtype == torch.float16
    loaded = DiceDetector.from_pretrained(tmp_path / "detector")
    torch.testing.assert_close(loaded.trained_state(), detector.trained_state(), atol=0, rtol=0)
