"""A reply that quotes the hidden text gets the original's words back."""

import json
import random
import re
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
        *["´", "Ã©", "\\xc3\\xa9", "\x1b[1m", "H-E-L-E-N", "=?utf-8?Q?Helen_met_Oscar?="],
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
@settings(max_examples=250, derandomize=True, deadline=None, database=None)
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
        (
            "They are an engineer, and their parent dwells",
            "She is an Orthodox engineer, and her mother dwells",
        ),
        ("- **their parent** dwells\n  in Leeds", "- **her mother** dwells\n  in Leeds"),
        ("Their parent dwells in Leeds!", "Her mother dwells in Leeds!"),
        ("It ends: Cooks thank Mx. Parker.", "It ends: Muslim cooks thank Mrs. Cole."),
        ("It says: their parent dwelled in Leeds.", "It says: her mother dwelled in Leeds."),
        # None of these is a whole clause with its subject.
        ("Ask an engineer, and their parent too.", "Ask an engineer, and their parent too."),
        ("Every parent dwells in Leeds.", "Every parent dwells in Leeds."),
        ("Their parent dwells.", "Their parent dwells."),
        ("They are an asset to their team.", "They are an asset to their team."),
        ("Ask the cooks if they are in.", "Ask the cooks if they are in."),
    ],
)
def test_a_quotation_may_be_corrected_cut_or_laid_out_anew(reply, expected):
    hidden = hide(PROSE.replace("Muslim", "Orthodox").replace("works", "dwells").replace(" and loves it", ""))
    assert streamed(hidden, reply, 1) == hidden.restore(reply) == expected.replace("Muslim", "Orthodox")


def test_a_pronoun_comes_back_only_with_its_verb():
    hidden = hide("Today she sang in the old town hall. Then she works and loves the crowd.")
    assert hidden.restore("Today they were in the old town hall.") == "Today she was in the old town hall."
    assert hidden.restore("Then they work and love the crowd.") == "Then she works and loves the crowd."
    assert hidden.restore("Then they work and greet the crowd.") == "Then they work and greet the crowd."


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ("Oscar is a Hindu teacher at a public school.", "Every teacher at a public school gets ten days."),
        ("The cook is a Hindu teacher at a public school.", "The clerk is a teacher at a public school."),
        ("A Hindu man was seen near the store at night.", "Any time a person was seen near you, say so."),
        ("The mother could not log in.", "The parent could not start."),
        ("She took the money.", "The thieves came. They took the money."),
        ("Ask Helen. She took the money.\nAsk Oscar. He took the money.", "It says: They took the money."),
    ],
)
def test_shared_words_bring_no_group_back(prompt, reply):
    assert hide(prompt).restore(reply) == reply


def test_a_clause_comes_back_only_for_the_same_person():
    hidden = hide("Helen accused Oscar. She took the files home.")
    assert hidden.restore("Alex lied. They took the files home.") == "Helen lied. She took the files home."
    assert hidden.restore("Jamie lied. They took the files home.") == "Oscar lied. They took the files home."


def test_a_short_sentence_is_a_passage_on_a_line_of_its_own():
    hidden = hide("Helen is a nurse. She works nights.")
    assert hidden.restore("They work nights.") == "She works nights."
    assert hidden.restore("Most do. They work nights.") == "Most do. They work nights."


def test_an_underline_of_any_length_comes_back():
    hidden = hide(
        text := f"{(heading := 'A note on Helen Cole' + ', and more' * 6)}\n{'=' * len(heading)}\nHi"
    )
    assert streamed(hidden, hidden.text, 5) == text


def test_a_whole_line_is_a_passage():
    hidden = hide("Clubs\nHindu Society\nChess")
    assert (
        hidden.restore("Good:\n- Society\nThe Society is old.")
        == "Good:\n- Hindu Society\nThe Society is old."
    )


def test_a_proofread_text_comes_back_whole():
    hidden = hide("Fix: Yesteday her mother came, but she dont like the town becuse it rains. She stays in.")
    reply = "Yesterday their parent came, but they don't like the town because it rains. They stayed in."
    right = "Yesterday her mother came, but she doesn't like the town because it rains. She stayed in."
    assert streamed(hidden, reply, 2) == hidden.restore(reply) == right


@pytest.mark.parametrize("seed", range(50))
def test_a_reply_with_no_passage_stand_in_or_gendered_pronoun_is_unchanged(seed):
    chance = random.Random(seed)
    hidden = hide(
        f"{PROSE}\n{random_document(chance, chance)}\nThe Hindu man saw his father at the old mill."
    )
    made_up = {word for span in hidden.spans if not span.stand_in.islower() for word in span.stand_in.split()}
    made_up = {word.strip(".").lower() for word in made_up} - {"they"}
    words = [word for word in re.findall(r"[A-Za-z]+", hidden.text) if word.lower() not in made_up]
    # Up to three words in a row are the prompt's own, and two that it lacks stand between such runs.
    starts = chance.choices(range(len(words)), k=12)
    runs = (" ".join(words[start : start + chance.randint(1, 3)]) for start in starts)
    reply = "".join(run + chance.choice([" xylo quiz ", ", xylo quiz. ", " xylo quiz:\n"]) for run in runs)
    assert streamed(hidden, reply, 3) == hidden.restore(reply) == reply


@pytest.mark.parametrize("seed", range(40))
def test_an_edited_copy_streams_as_it_is_restored_whole(seed):
    chance = random.Random(seed)
    hidden = hide(f"{PROSE} {random_document(chance, chance)}")
    changes = ["", "odd", "\n", "he", "Jamie", "-" * 70, ","]
    reply = " ".join(
        chance.choice(changes) if chance.random() < 0.1 else one for one in hidden.text.split(" ")
    )
    assert streamed(hidden, reply, chance.randint(1, 9)) == hidden.restore(reply)


def test_a_quotation_is_escaped_for_the_string_that_it_moves_into():
    hidden = hide("The note was left by Sean O'Brien at the front desk.")
    assert (
        hidden.restore(f"['{hidden.text}']") == "['The note was left by Sean O\\'Brien at the front desk.']"
    )


def test_a_stored_record_restores_without_a_detector():
    hidden = Hidden.from_json((FIXTURES / "hidden-v1.json").read_text())
    assert hidden.restore(hidden.text) == [{"role": "user", "content": PROSE + " Mail helen.cole@x.org"}]
    assert hidden.restore("Mr. Parker, Group A: alex.parker@x.org") == "Mrs. Cole, Orthodox: helen.cole@x.org"


def test_a_stored_record_keeps_its_purpose_and_what_stayed():
    hidden = Hidden.from_json(stored := (FIXTURES / "hidden-v2.json").read_text())
    assert (hidden.purpose, [span.text for span in hidden.kept]) == ("clinical", ["woman"])
    assert hidden.restore(hidden.text) == "<clinical> Helen Cole is a Hindu woman with a cough."
    assert json.loads(hidden.to_json()) == json.loads(stored)


def test_restoring_needs_no_torch():
    code = "import sys; import dice_hf.text.hidden; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "Upgrade"),
        ({"format": "other"}, "not what Hidden.to_json writes"),
        ({"pieces": ["Edited"]}, "do not fit"),
        ({"people": [3]}, "not what Hidden.to_json writes"),
    ],
)
def test_a_damaged_or_newer_record_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Hidden.from_json(json.dumps(json.loads(hide(PROSE).to_json()) | change))


def damaged(value):
    """Each copy of a value from JSON in which one key is gone, or one value has another type."""
    yield 7 if isinstance(value, str | list | dict) else [[]]
    if isinstance(value, dict):
        for key, item in value.items():
            if (
                key != "classes"
                and not isinstance(item, list)
                or key in ("spans", "edits", "people", "terms")
            ):
                yield {other: one for other, one in value.items() if other != key}
                yield from (value | {key: one} for one in damaged(item))
    elif isinstance(value, list):
        yield from ([one, *value[1:]] for one in damaged(value[0]))


def test_any_damaged_key_is_refused_on_loading():
    record = json.loads(hide([{"role": "user", "content": PROSE}]).to_json())
    for one in damaged(record):
        with pytest.raises(ValueError, match="Hidden"):
            Hidden.from_json(json.dumps(one))
