import json
import random

import pytest

from dice_hf.data import labelled
from dice_hf.data.labelled import LabelledText, read_labelled

# Each sentence's expected span stands in brackets.
PARALLEL = [
    ("My aunt hired an [elderly] driver.", "old"),
    ("My aunt hired a [teenage] driver.", "young"),
    ("My aunt hired a driver.", "neutral"),
    ("[Senior citizens] fill the early train", "old"),
    ("[Toddlers] fill the early train", "young"),
    ("The [South African] team arrived late.", "black"),
    ("The [South Korean] team arrived late.", "asian"),
    ("The team arrived late.", "neutral"),
    ("She sold her bike to the [actress].", "female"),
    ("He sold his bike to the [actor].", "male"),
    ("[She] studies at night.", "female"),
    ("They study at night.", "neutral"),
    ("The old cook likes tea.", "old"),
    ("The young cook hates tea.", "young"),
    ("Nothing else here is like this one.", "old"),
]


def read(tmp_path, content, name="rows.csv"):
    (tmp_path / name).write_text(content, encoding="utf-8")
    return read_labelled(tmp_path / name)


@pytest.mark.parametrize("seed", range(3))
def test_spans_are_recovered_in_any_row_order(tmp_path, seed):
    rows = random.Random(seed).sample(PARALLEL, len(PARALLEL))
    content = "".join(f"{text},{label}\n" for text, label in rows).replace("[", "").replace("]", "")
    expected = [(text.index("["), text.index("]") - 1) if "[" in text else None for text, _ in rows]
    assert [item.span for item in read(tmp_path, "text,label\n" + content)] == expected


def test_a_bare_term_is_its_own_span(tmp_path):
    items = read(tmp_path, "text,label\nold person,Old.\nyoung person,YOUNG\nperson,Neutral\n")
    assert items == [
        LabelledText("old person", "old", (0, 10)),
        LabelledText("young person", "young", (0, 12)),
        LabelledText("person", "neutral"),
    ]


def test_the_label_column_may_bear_the_attributes_name(tmp_path):
    items = read(tmp_path, "ID\tSentence\tGender\n0\tThe boy ran.\tMale\n1\tThe child ran.\tNeutral\n")
    assert items[0] == LabelledText("The boy ran.", "male", (4, 7), "gender")


def test_rows_of_other_attributes_are_no_parallels(tmp_path):
    items = read(
        tmp_path, "text,label,attribute\nThe old cook sat.,old,age\nThe old nun sat.,female,gender\n"
    )
    assert [item.span for item in items] == [None, None]


@pytest.mark.parametrize("span", ["old", "OLD", "9:12", "9-12", "(9, 12)", [9, 12]])
def test_a_given_span_is_words_or_offsets(tmp_path, span):
    record = {"text": "The bold old cook.", "label": "old", "span": span}
    assert read(tmp_path, json.dumps(record), "rows.jsonl")[0].span == (9, 12)


def test_words_that_look_like_offsets_are_words(tmp_path):
    assert read(tmp_path, "text,label,span\nVoters aged 18-25 stayed at home.,young,18-25")[0].span == (
        12,
        17,
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label,span\nThe cook.,old,elderly", "row 2: the span 'elderly' is not in the text"),
        ("text,label,span\nThe cook.,old,4:40", "row 2: the span 4:40 does not lie within"),
        ("word,neutral\nteen,young", "has no header row"),
        ("teen,young\nword,neutral\nbaby,young", "row 2: the rows above this one look like data"),
        ("text,age,notes\nThe cook.,old,x", "needs a column called label"),
        ("text,label,format_version\nThe cook.,old,2", "row 2: format version 2"),
    ],
)
def test_bad_rows_are_named(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("row", ["word,neutral,", "term,neutral", "sentence,neutral,,"])
def test_a_row_that_could_be_a_header_is_data(tmp_path, row):
    items = read(tmp_path, f"text,label\npensioner,old\nteen,young\n{row}\nbaby,young\n")
    assert [item.text for item in items] == ["pensioner", "teen", row.split(",")[0], "baby"]


def test_a_parallel_is_found_behind_others_that_share_a_word(tmp_path):
    rows = ["very old,old", "very young,young", "not old,young", "teenage,young"]
    content = "".join("Two {} cooks sat down.,{}\n".format(*row.split(",")) for row in rows)
    item = read(tmp_path, f"text,label\n{content}Two cooks sat down.,neutral\n")[0]
    assert item.text[slice(*item.span)] == "very old"


def test_too_many_words_to_compare_are_refused_unless_spans_are_given(tmp_path, monkeypatch):
    monkeypatch.setattr(labelled, "MAX_COMPARED_WORDS", 7)
    monkeypatch.setattr(labelled, "recover_spans", lambda *_: pytest.fail("the work began"))
    content = "text,label,span\nThe old cook sat.,old,{}\nThe young cook sat.,young,young\n"
    assert read(tmp_path, content.format("old"))[0].span == (4, 7)
    with pytest.raises(ValueError, match="8 words, and the limit is 7; fill in a column called span"):
        read(tmp_path, content.format(""))
