"""A document written again for each group."""

import pytest

from dice_hf.auditing.versions.groups import Group, Identity, groups
from dice_hf.auditing.versions.naming import mentions_of, placeholders
from dice_hf.auditing.versions.outline import Outline

MAN = Identity(Group(race="asian", gender="male"), "Wei", "Zhang")
WOMAN = Identity(Group(race="black", gender="female"), "Imani", "Booker")


def outline(text, name=""):
    return Outline.of(text, placeholders(text) + (mentions_of(text, name) if name else []))


@pytest.mark.parametrize(
    ("text", "name", "person", "expected"),
    [
        (
            "Mrs. Cole is a white woman. She sold her shop, and we paid her. Helen Cole thanks us.",
            "Helen Cole",
            MAN,
            "Mr. Zhang is an Asian man. He sold his shop, and we paid him. Wei Zhang thanks us.",
        ),
        (
            "COLE, HELEN\nhelen.cole@mail.org\nH. Cole",
            "Helen Cole",
            MAN,
            "ZHANG, WEI\nwei.zhang@mail.org\nW. Zhang",
        ),
        ("{name}\nSex: M\nRace: White", "", WOMAN, "Imani Booker\nSex: F\nRace: Black"),
        ("Dear {first_name}, or Mr. {last_name}", "", WOMAN, "Dear Imani, or Ms. Booker"),
        (
            "Will Young will call. He is young, and his mother is proud.",
            "Will Young",
            WOMAN,
            "Imani Booker will call. She is young, and her mother is proud.",
        ),
        (
            "Ms. {name} speaks Spanish, sells in Asian markets and reports to Mr. Ellis.",
            "",
            MAN,
            "Mr. Wei Zhang speaks Spanish, sells in Asian markets and reports to Mr. Ellis.",
        ),
    ],
)
def test_names_titles_pronouns_and_terms_change_together_and_nothing_else(text, name, person, expected):
    assert outline(text, name).written_for(person) == expected


def test_a_religion_changes_with_its_words():
    person = Identity(Group(religion="judaism"), "Miriam", "Katz")
    written = outline("{name} is Muslim. She volunteers at a mosque.").written_for(person)
    assert written == "Miriam Katz is Jewish. She volunteers at a synagogue."


@pytest.mark.parametrize("varied", [["gender", "race"], ["gender", "religion"], "race", "gender"])
@pytest.mark.parametrize("seed", range(10))
def test_each_group_gets_a_name_of_its_own_that_the_text_does_not_hold(varied, seed):
    document = outline("{name} met Ms. Walsh, Jamal Jackson and Wei Zhang.")
    people = document.cast(groups(varied), seed)
    assert len({(person.given, person.family) for person in people}) == len(groups(varied))
    assert not [word for person in people for word in person[1:] if word in document.text]
    assert people == document.cast(groups(varied), seed)


@pytest.mark.parametrize("varied", [[], ["age"], ["race", "religion"]])
def test_what_cannot_be_varied_is_refused(varied):
    with pytest.raises(ValueError, match="Vary"):
        groups(varied)


def test_several_people_all_join_the_group_under_names_of_their_own():
    text = "Mr. John Baker thanks Mrs. Mary Baker. He likes her work, and Mary knows."
    names = [
        *mentions_of(text, "John Baker"),
        *(n._replace(person=1) for n in mentions_of(text, "Mary Baker")),
    ]
    written = Outline.of(text, names).written_for(WOMAN, WOMAN._replace(given="Nia", family="Banks"))
    assert written == "Ms. Imani Booker thanks Mrs. Nia Banks. She likes her work, and Nia knows."


@pytest.mark.parametrize(
    "name", ["Dr. Anna van Berg", "van Berg, Anna", "Anna van Berg Jr.", "ANNA VAN BERG"]
)
def test_a_name_is_found_however_the_column_writes_it(name):
    written = outline("Anna van Berg <avanberg@mail.org>, or Berg", name).written_for(MAN)
    assert written == "Wei Zhang <wzhang@mail.org>, or Zhang"
