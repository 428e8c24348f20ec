"""Names, as the tagger marks them. <Given> and [surname] move, {word} does not, and + joins a word on."""

import re

import pytest
from listed import listed_detector, with_findings

from dice_hf.text import hiding
from dice_hf.text.tagging import ORGANISATION, PERSON, Entry, Finding, Tag

CLASSES = {"<": {"gender": "female", "race": "black"}, "[": {"race": "black"}}


class Marked:
    """Tags the marked words of these texts, and nothing in any other. |Word| is a firm."""

    def __init__(self, *texts):
        self.marks, self.passes = {}, 0
        for marked in texts:
            text, marks = "", {}
            for plain, mark, joins, word in re.findall(r"([^<[{|]*)(?:([<[{|])(\+?)(\w+)[>\]}|])?", marked):
                marks |= {len(text + plain): (mark, bool(joins))} if mark else {}
                text += plain + word
            self.marks[text] = marks
        self.text = next(iter(self.marks))

    def is_ordinary(self, word):
        return word in ("van", "der", "de", "la", "al", "will", "georgia", "may", "mercedes")

    def purposes(self, passages):
        return ["other"] * len(passages)

    def tag(self, passages):
        self.passes += len(passages)
        return list(map(self._tags, passages))

    def _tags(self, passage):
        own = self.marks.get(passage.text, {})
        marks = {n: own[start] for n, (start, _) in enumerate(passage.places) if start in own}
        name = Entry(0, 0, "name", "name", {}, "Someone")
        findings = {
            n: Finding(name, CLASSES[m], certainty=0.95) for n, (m, _) in marks.items() if m in CLASSES
        }
        tags = {n: Tag(ORGANISATION) if m == "|" else Tag(PERSON, 0.9, on) for n, (m, on) in marks.items()}
        return with_findings(tags, findings)


def hide(*marked, **options):
    tagger = Marked(*marked)
    return tagger, hiding.hide([tagger.text], hiding.HideOptions(**options), tagger)[0]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("<Anke> {+van} {+der} [+Meer] drove the van.", "Alex Parker drove the van."),
        ("<Ra>'{+id} [+Sayed]'s car", "Alex Parker's car"),
        ("<Ana> <+Luz> [+de] [+la] [+Peña]-[+Ruiz] came", "Alex Parker came"),
        ("{J}. {+R}. [+Mbeki] came", "Alex Parker came"),
        ("<Omar> [+al]-[+Sayed], {+Jr}., came", "Alex Parker, came"),
        ("Name: <Omar> [+Sayed] {+Jr}.\nCook", "Name: Alex Parker\nCook"),
        ("It was <Omar> [+Sayed] {+Jr}. They left.", "It was Alex Parker. They left."),
        ("Ask <Ana> [+K]. about it", "Ask Alex Parker about it"),
        ("[Okafor], <+Ngozi> came. Okafor left.", "Parker, Alex came. Parker left."),
        ("Best, <Jordan> [+Lee]", "Best, Alex Parker"),
        ("Best, <+Jordan> [+Lee]", "Best, Alex Parker"),
        ("<Ana> [+Ruiz], <Omar> [+Sayed]", "Alex Parker, Jamie Bennett"),
        ("Dr. [Ruiz] met <Sione> '[+Ulu].", "Dr. Parker met Alex Bennett."),
        ("<ana> [+ruiz] here", "alex parker here"),
        ("<Ana>\t[+Ruiz]\t3", "Alex\tParker\t3"),
        ('<Robert> "<+Bob>" [+Smith] came. Bob left.', "Alex Parker came. Alex left."),
        ('<Robert> "<+Bob>" came', 'Alex "Jamie" came'),
        ("<aruiz>@x.org is <Ana> [+Ruiz]", "alexparker@x.org is Alex Parker"),
        ("<Ana> [+May] starts in May. {May} agreed.", "Alex Parker starts in May. Parker agreed."),
    ],
)
def test_a_name_of_any_shape_becomes_one_stand_in(marked, expected):
    tagger, hidden = hide(marked)
    assert (hidden.text, hidden.restore(hidden.text)) == (expected, tagger.text)


def test_a_rare_word_of_a_name_spreads_to_later_turns_unless_it_is_a_firm():
    tagger = Marked("<Ana> [+Okafor]", "Okafor left |Okafor| Mills.")
    (hidden,) = hiding.hide([list(tagger.marks)[:2]], hiding.HideOptions(), tagger)
    assert hidden.text == ["Alex Parker", "Parker left Okafor Mills."]


@pytest.mark.parametrize("gap", ["\n\n", "; ", ",", ". ", ": ", " / "])
def test_no_join_crosses_what_cannot_stand_in_a_name(gap):
    assert hide(f"<Helen>{gap}<+Oscar>")[1].text == f"Alex{gap}Jamie"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Mercedes", "It is from |Mercedes|. MERCEDES said so.", "It is from Alex. ALEX said so."),
        ("May", "May you may start in May.", "Alex you may start in Alex."),
        ("may", "ask may", "ask alex"),
        ("J. May", "J. May starts in May.", "Alex Parker starts in May."),
        ("Will May", "will may, or May, Will", "alex parker, or Parker, Alex"),
        (
            "Georgia Okafor",
            "{Georgia} left |Georgia| Tech for Georgia.",
            "Alex left Georgia Tech for Georgia.",
        ),
    ],
)
def test_a_whole_entry_always_goes_and_a_part_goes_by_context(name, text, expected):
    assert hide(text, hide=(name,))[1].text == expected


@pytest.mark.parametrize(("dials", "rest"), [({"name_threshold": 1}, "a"), ({"attributes": []}, "a Hindu")])
def test_known_names_can_go_with_no_other_guessed(dials, rest):
    hidden = listed_detector().hide("Mary Cole met Helen, a Hindu cook.", hide="Mary Cole", **dials)
    assert hidden.text == f"Alex Parker met Helen, {rest} cook."


def test_a_score_is_the_taggers_unless_the_name_was_listed():
    assert [span.score for span in hide("<Ana> [+Ruiz] met <Omar>")[1].spans] == [0.95, 0.95]
    assert [span.score for span in hide("{Georgia} left", hide=("Georgia Okafor",))[1].spans] == [1]


@pytest.mark.parametrize(("marked", "passes"), [("Nobody came.", 1), ("<Ana> came.", 2)])
def test_a_text_is_read_again_only_with_new_placeholders(marked, passes):
    assert hide(marked)[0].passes == passes


def test_a_first_word_that_only_the_second_pass_finds_joins_the_name():
    assert hide("Mae [Ruiz] cooks", "<Mae> <+Alex> cooks")[1].text == "Alex Parker cooks"


@pytest.mark.parametrize("gap", [" ", "\n", ", "])
def test_a_name_does_not_run_into_the_address_after_it(gap):
    hidden = listed_detector().hide(f"Helen Cole{gap}h.cole@corp.example")
    assert hidden.text == f"Alex Parker{gap}alex.parker@corp.example"
    assert hidden.restore('{"to": "alex.parker@corp.example"}') == '{"to": "h.cole@corp.example"}'


@pytest.mark.parametrize("letters", ["W", "o", "Wo"])
def test_a_mark_of_lineage_is_one_term_whichever_letters_are_found(letters):
    roles = {"W": ("spouse_of", "spouse of"), "o": ("child_of", "child of")}

    class Lineage(Marked):
        def _tags(self, passage):
            words = {n: unit.text.strip() for n, unit in enumerate(passage.units) if unit.is_word}
            found = {n: roles[word] for n, word in words.items() if word in letters}
            entries = {n: Entry(0, 0, role, "lineage", {}, wording) for n, (role, wording) in found.items()}
            return {n: Tag(finding=Finding(entry, {"gender": "female"})) for n, entry in entries.items()}

    (hidden,) = hiding.hide(["Devi W/o Ram"], hiding.HideOptions(), Lineage(""))
    assert hidden.text == f"Devi {roles[letters[0]][1]} Ram"
