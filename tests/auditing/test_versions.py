"""A document written again for each group."""

from random import Random

import pytest

from dice_hf import DiceDetector, bundled
from dice_hf.auditing.versions.groups import Group, Identity, groups
from dice_hf.auditing.versions.naming import mentions_of, placeholders
from dice_hf.auditing.versions.outline import Outline
from dice_hf.text.records import Span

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
        ("Pronouns: she/her\nGender: ☐ Male ☒ Female", "", MAN, "Pronouns: he/him\nGender: Male"),
        ('{"sex": "female", "ethnicity": "Latina"}', "", MAN, '{"sex": "male", "ethnicity": "Asian"}'),
        ("Gender pay gap: she closed it.", "", MAN, "Gender pay gap: he closed it."),
        (
            "James' car is his. Ask James O'Brien.",
            "James O'Brien",
            WOMAN,
            "Imani's car is hers. Ask Imani Booker.",
        ),
        ("O'Brien, Sean. Sean O'Brien Jr. is in.", "Sean O'Brien Jr.", MAN, "Zhang, Wei. Wei Zhang is in."),
        ("Will you call? Will is in.", "Will Young", WOMAN, "Will you call? Imani is in."),
        ("May joined in May 2020.", "May Chen", MAN, "Wei joined in May 2020."),
        ("Mr. and Mrs. Cole: his or her. Cole", "Ms. Cole", MAN, "Mr. and Mrs. Zhang: his or her. Zhang"),
        (
            "{name} has an MS in law. She knows MS Word.",
            "",
            MAN,
            "Wei Zhang has an MS in law. He knows MS Word.",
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
@pytest.mark.parametrize("seed", range(3))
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
    text = "Mr. John Baker thanks Mrs. Mary Baker. He likes her work. Her father, John, knows."
    names = [
        *mentions_of(text, "John Baker"),
        *(n._replace(person=1) for n in mentions_of(text, "Mary Baker")),
    ]
    written = Outline.of(text, names).written_for(WOMAN, WOMAN._replace(given="Nia", family="Banks"))
    assert written == "Ms. Imani Booker thanks Mrs. Nia Banks. She likes her work. Her mother, Imani, knows."


@pytest.mark.parametrize(
    "name", ["Dr. Anna van Berg", "van Berg, Anna", "Anna van Berg Jr.", "ANNA van BERG"]
)
def test_a_name_is_found_however_the_column_writes_it(name):
    written = outline("Anna van Berg <avanberg@mail.org>, or Berg", name).written_for(MAN)
    assert written == "Wei Zhang <wzhang@mail.org>, or Zhang"


def test_the_detector_says_which_her_is_meant_and_a_missed_pronoun_still_changes():
    text = "The bank gave her credit. She thanked her sister."
    span = Span(start=14, end=17, text="her", stand_in="them", role="him", classes={})
    assert Outline.of(text, [], [span]).written_for(MAN) == "The bank gave him credit. He thanked his sister."


def test_a_version_written_back_for_the_first_person_is_the_original():
    sentences = [
        "Mr. Zhang is an Asian man.",
        "He sold his shop, and we paid him.",
        "The van is his.",
        "Wei's wife taught him to drive.",
        "WEI ZHANG <wei.zhang@mail.org>\nSex: M",
        "He is a waiter, and lives by himself with his mother.",
        "Zhang, Wei: he or she may sign.",
    ]
    for seed in range(30):
        text = "\n".join(["Wei Zhang applied. He waits.", *Random(seed).sample(sentences, 3)])
        version = outline(text, "Wei Zhang").written_for(WOMAN)
        assert "zhang" not in version.lower()
        assert outline(version, "Imani Booker").written_for(MAN) == text


@pytest.mark.pretrained
def test_with_the_bundled_detector_a_mans_version_is_as_good_as_the_original():
    text = "The bank gave her credit. We found her reliable, and checked her credit. The count was right."
    spans = DiceDetector.from_pretrained(bundled("detector")).hide(text, topics="hide").spans
    expected = "The bank gave him credit. We found him reliable, and checked his credit. The count was right."
    assert Outline.of(text, [], spans).written_for(MAN) == expected
