"""Joining the words that a reader finds into names. Here <Given> and [surname] mark the findings."""

import re

import pytest
from listed import listed_detector

from dice_hf.text import hiding
from dice_hf.text.finding import Tags
from dice_hf.text.units import Finding

CLASSES = {"<": {"gender": "female", "race": "black"}, "[": {"race": "black"}}


class Marked:
    """Finds the marked words in the text as it was written, and nothing in a later pass."""

    def __init__(self, marked):
        self.text, self.kinds = "", {}
        for plain, mark, word in re.findall(r"([^<[]*)(?:([<[])(\w+)[>\]])?", marked):
            self.kinds[len(self.text + plain)] = mark
            self.text += plain + word

    def is_ordinary(self, word):
        return word in ("van", "der", "de", "la", "al", "will", "senior", "the")

    def tag(self, passages):
        return [self._tags(passage) if passage.text == self.text else Tags({}, set()) for passage in passages]

    def _tags(self, passage):
        marks = {
            unit: self.kinds[start] for unit, (start, _) in enumerate(passage.places) if self.kinds.get(start)
        }
        return Tags(
            {n: Finding("name", "name", "Someone", CLASSES[mark], {}) for n, mark in marks.items()}, {*marks}
        )


def hide(marked):
    tagger = Marked(marked)
    return tagger.text, hiding.hide([tagger.text], hiding.Options(), tagger)[0]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("<Anke> [van] [der] [Meer] drove the van.", "Alex Parker drove the van."),
        ("<Ana> [de] [Ruiz] met De Gaulle.", "Alex Parker met De Gaulle."),
        ("<Ra>'id [Sayed]'s car", "Alex Parker's car"),
        ("<Ana> <Luz> [de] [la] [Peña]-[Ruiz] came", "Alex Parker came"),
        ("A name, e.<g>. <Omar> [Sayed]", "A name, e.g. Alex Parker"),
        ("<J>. <R>. [Mbeki] came", "Alex Parker came"),
        ("<Omar> [al]-[Sayed], [Jr]., came", "Alex Parker, came"),
        ("Name: <Omar> [Sayed] [Jr].\nCook", "Name: Alex Parker\nCook"),
        ("It was <Omar> [Sayed] [Jr]. They left.", "It was Alex Parker. They left."),
        ("Ask <Ana> [K]. about it", "Ask Alex Parker about it"),
        ("[Okafor], <Ngozi> came. Okafor left.", "Parker, Alex came. Parker left."),
        ("<Ana>, <Omar> and [Li], [Wu]", "Alex, Jamie and Sam, Casey"),
        ("<Ana> [Ruiz], <Omar> [Sayed]", "Alex Parker, Jamie Bennett"),
        ("<ana> [ruiz] here", "alex parker here"),
        ("<Ana> [Ruiz] Senior Engineer", "Alex Parker Senior Engineer"),
        ("<Ana> T. Lincoln came", "Alex Parker came"),
        ("<Ana> [T]. Lincoln Senior Engineer", "Alex Parker Senior Engineer"),
        ("We chose <Ana> [T]. The others left.", "We chose Alex Parker. The others left."),
        ("<Ana> Grace [Ruiz] came", "Alex Parker came"),
        ("<aruiz>@x.org is <Ana> [Ruiz]", "alexparker@x.org is Alex Parker"),
    ],
)
def test_a_name_of_any_shape_becomes_one_stand_in_and_comes_back(marked, expected):
    text, hidden = hide(marked)
    assert (hidden.text, hidden.restore(hidden.text)) == (expected, text)


@pytest.mark.parametrize("gap", [" ", "\n", ", "])
def test_a_name_does_not_run_into_the_address_after_it(gap):
    hidden = listed_detector().hide(f"Helen Cole{gap}h.cole@corp.example")
    assert hidden.text == f"Alex Parker{gap}alex.parker@corp.example"
    assert hidden.restore('{"to": "alex.parker@corp.example"}') == '{"to": "h.cole@corp.example"}'


def test_a_faith_before_a_lone_name_is_a_given_name():
    hidden = listed_detector().hide("Christian Oscar paid the Hindu clerk.")
    assert hidden.text == "Alex Parker paid the clerk." and hidden.restore("Alex") == "Christian"
