"""A reply that quotes the hidden text gets the original's words back."""

import json
import random
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listed import listed_detector, random_document
from paths import FIXTURES

from dice_hf.text.hidden import Hidden

PROSE = (
    "She is an Orthodox enginer, and her mother works in Leeds and loves it. Muslim cooks thank Mrs. Cole."
)
BITS = [
    *"AI .,'’_-/@\n\"é😀7%&\\`{:(王",
    *[
        "  ",
        "\r\n",
        "\\n",
        "\\u00e9",
        "%20",
        "&amp;",
        "&Eacute;",
        "-\n",
        "\xad",
        "```",
        '"enum": [',
        "]",
        "x" * 45,
    ],
    *[
        "Helen",
        "HELEN",
        "H E L E N",
        "Mrs",
        "Cole",
        "O'Brien",
        "Jr",
        "Sam",
        "Alex",
        "Parker",
        "Group A",
        "Mx.",
    ],
    *["an ", "a ", "the ", "Muslim", "Orthodox ", "he", "She ", "her ", "his", "they", " is", " works", "'s"],
    *["mother", "parent", " regarding ", " or ", " and "],
]
TEXTS = st.lists(st.sampled_from(BITS), max_size=30).map("".join)


def hide(text, **dials):
    return listed_detector().hide(text, **dials)


def streamed(hidden, reply, size):
    restorer = hidden.restorer()
    return "".join(restorer.feed(reply[n : n + size]) for n in range(0, len(reply), size)) + restorer.finish()


@pytest.mark.filterwarnings("ignore::dice_hf.text.scripts.UnreadableTextWarning")
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(TEXTS, min_size=1, max_size=3), st.integers(1, 7))
def test_any_hidden_text_or_chat_is_restored_exactly(texts, size):
    chat = [{"role": "user", "content": text} for text in texts]
    one, whole = hide([texts[0], chat], allow_unreadable=True)
    assert streamed(one, one.text, size) == texts[0]
    assert Hidden.from_json(whole.to_json()).restore(whole.text) == chat


@pytest.mark.parametrize("seed", range(20))
def test_a_document_is_restored_within_a_reply(seed):
    text = random_document(random.Random(seed), random.Random(-seed))
    hidden = hide(text)
    assert hidden.text != text
    assert streamed(hidden, f"Here it is.\n\n{hidden.text}", 3) == f"Here it is.\n\n{text}"


def test_messages_that_are_alike_once_hidden_come_back_apart():
    chat = [{"role": "user", "content": text} for text in ("He left.", "She left.")]
    assert (hidden := hide(chat)).pieces == ["They left."] * 2 and hidden.restore(hidden.text) == chat


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("They are an engineer, and their parent works", "She is an Orthodox engineer, and her mother works"),
        ("- **their parent** works\n  in Leeds", "- **her mother** works\n  in Leeds"),
        ("Their parent works in Leeds!", "Her mother works in Leeds!"),
        ("It ends: Cooks thank Mx. Parker.", "It ends: Muslim cooks thank Mrs. Cole."),
        # None of these is a quotation.
        ("They are an asset to their team.", "They are an asset to their team."),
        ("Ask the cooks if they are in.", "Ask the cooks if they are in."),
    ],
)
def test_a_quotation_may_be_corrected_cut_or_laid_out_anew(reply, expected):
    hidden = hide(PROSE.replace("Muslim", "Orthodox"))
    assert streamed(hidden, reply, 1) == hidden.restore(reply) == expected.replace("Muslim", "Orthodox")


def test_a_pronoun_comes_back_only_with_its_verb():
    hidden = hide("Today she sang in the old town hall. Then she sings and thanks the crowd.")
    assert hidden.restore("Today they were in the old town hall.") == "Today they were in the old town hall."
    assert hidden.restore("So: they sing and thank the crowd.") == "So: she sings and thanks the crowd."


def test_a_quotation_is_escaped_for_the_string_that_it_moves_into():
    hidden = hide("The note was left by Sean O'Brien at the front desk.")
    assert hidden.restore("['left by Alex Parker at the front']") == "['left by Sean O\\'Brien at the front']"


def test_a_stored_record_restores_without_a_detector():
    hidden = Hidden.from_json((FIXTURES / "hidden-v1.json").read_text())
    assert hidden.restore(hidden.text) == [{"role": "user", "content": PROSE + " Mail helen.cole@x.org"}]
    assert hidden.restore("Mr. Parker, Group A: alex.parker@x.org") == "Mrs. Cole, Orthodox: helen.cole@x.org"


def test_restoring_needs_no_torch():
    code = "import sys; sys.argv = ['dice-hf']; import dice_hf.text.hidden; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "Upgrade"),
        ({"format": "other"}, "not what Hidden.to_json writes"),
        ({"pieces": ["Edited"]}, "do not fit"),
        ({"people": [3]}, "not what Hidden.to_json writes"),
    ],
)
def test_a_damaged_or_newer_record_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Hidden.from_json(json.dumps(json.loads(hide(PROSE).to_json()) | change))
