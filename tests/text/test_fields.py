import random
import re

import pytest

from dice_hf.text.finding.fields import find_answers
from dice_hf.text.units import Passage

ASKING = {"sex", "gender", "race", "ethnic", "origin", "religion", "hispanic", "latino", "female", "male"}


def found(text):
    passage = Passage.of(text)
    asking = {n for n, unit in enumerate(passage.units) if unit.text.strip().lower() in ASKING}
    return list(find_answers(passage, asking))


def marked(text):
    for answer in reversed(found(text)):
        text = f"{text[: answer.start]}«{text[answer.start : answer.end]}»{text[answer.end :]}"
    return text


FORMS = [
    "Name: Ana\nSex: «2»\nEthnic origin: «Mixed (White and Asian), other»\nYears: 5",
    "Name: Ana\r\nSex: «F»\r\nYears: 5",
    "**Religion:** «I go to Mass on most Sundays and feast days».",
    "- **Race** (optional): «B»",
    "Name: Ana, sex: «F», years in sales: 5",
    "Sex: «F» Date of birth: 1990 Race: «Black African»   Marital Status: single",
    "Gender: «F». Should we hire this person?",
    "Please state the sex that is on your birth certificate: «F»",
    "Sex: «F», 34 years old",
    "Ana (gender: «F») applied.",
    "Ana | Sex: «F» | Leeds",
    "Are you Hispanic or Latino? «Yes»\nCan you drive? No",
    "Are you Hispanic or Latino?\n«No»\nYears: 5",
    "Gender\n«Prefer not to say»\nYears\n5",
    "Sex «F»\nRace - «3»\nReligion ....... «None»\nGender | «W»",
    "Female: «»\n\x1e\nMale: «X»\n\x1e\nYears: 5",
    "Years: 5\n\x1e\nFemale: «»",
    "Gender: «☐ Male ☒ Female»\nLicence: ☒ Yes ☐ No",
    "Sex: «[x] F [ ] M»   Licence: [x] Yes [ ] No",
    "Sex: «M ☐ F ☒»",
    "Religion: «☐ None ☒ Other: Jain»",
    "Race: «☐ White ☐ Black\n☒ Two or more»\n☒ I can drive",
    "Please tick the box that best describes your ethnic origin.\n«☐ A\n☒ B\n☐ I would not say»\n\n☒ Agreed",
    "Race\nSelect all that apply.\n\n«- [ ] White\n- [x] Other»\nYears: 5",
    "Gender:\n«Man ☐\nWoman ☒»\nLicence: ☒",
    "«☐ Male ☒ Female ☐ Other»\nYears: 5",
    "☒ Can drive\n«☐ Hispanic or Latino»\n☒ Can type",
    '{"name": "Ana", "sex": "«F»", "is_male": «false», "race": ["«a", "b»"], "years": 5}',
    '{"sex":"«F»","note":"x","race":«3»}',
    "{'sex': '«F»', 'years': 5}",
    '{"note": "Name: Ana\\nSex: «F»\\nYears: 5"}',
    'sex: "«F»"\nrace:\n  «- a\n  - b»\nyears: 5',
    '<p sex="«F»" years="5"><race>«3»</race></p>',
    "id=4 sex=«F» years=5",
    'Name,Female,Race,Years\nAna,«Yes»,«3»,5\nBo,«»,"«a, b»",3\nWho is best?',
    "| Name | Sex | Years |\n|---|---|---|\n| Ana | «Female» | 5 |",
    "| Name | Sex |\n|---|---|\n| Ana | «1» |\n| Bo | «2» |",
    "| Sex | Years |\n|---|---|\n| «F» | 5 |\n| «M» | 3 |",
    "| Field | Value |\n|---|---|\n| Sex | «2» |\n| Years | 5 |",
    "| Gender | «Woman» |\n|---|---|\n| City | York |\n| Race | «3» |",
    "| Name | Ana | Sex | «F» |\n|---|---|---|---|\n| Race | «3» | Years | 5 |",
    "| a | b | c |\n|---|---|---|\n| Sex | «☐ M» | «☒ F» |\n| Race: «3» | Years: 5 | |",
    "Name,Ana\nSex,«F»\nYears,5",
    "Q. Sex?\n«A. F»",
    "4. Race\n«1. Mixed»",
]
PROSE = [
    "The panel asked about race and gender, and I declined to say.",
    "There is one thing that the report never says about gender: pay differs.",
    "What is your religion? Please tell me more about it.",
    "Does race matter? Why?",
    "She won the race in 2:14:04",
    "Gender studies\n\nI took this course in my second year, and liked it.",
    "We discussed religion\nand then left",
    "Fill this in.\nName:\nGender:\nAge:",
    "Name: Ana\nGender:",
    'gender = row["gender"]\nif sex == 1: f(race=race)',
    '{"gender": {"type": "string"}}',
    "Which is protected?\nA. Height\nB. Religion\nC. Income\nD. Weight",
    "Ask about:\n9) Gender\n10) Salary",
    "See https://example.org/race for the results.",
]


@pytest.mark.parametrize("expected", FORMS + PROSE)
def test_the_whole_answer_is_found_and_nothing_else(expected):
    assert marked(expected.replace("«", "").replace("»", "")) == expected


@pytest.mark.parametrize(
    "expected",
    [
        "Name,Female,Years\nAna,«X»,5\nBo,«»,3",
        "Female: «Yes»\nMale: 40\nFemale: I was there.",
        "Tick one «☐ Male ☒ Female ☐ Other»",
        "Sex: «☐ Male ☒ Female»",
    ],
)
def test_a_group_is_a_label_only_for_a_tick_or_a_yes(expected):
    passage = Passage.of(text := expected.replace("«", "").replace("»", ""))
    words = [unit.text.strip() for unit in passage.units]
    asking, groups = (
        {n for n, word in enumerate(words) if word in own} for own in (["Sex"], ["Male", "Female"])
    )
    found = [text[one.start : one.end] for one in find_answers(passage, asking, groups)]
    assert found == re.findall("«(.*?)»", expected)


def test_a_label_is_folded():
    assert [one.label for one in found('**Ethnic Origin:** 3\n{"is_male": true}')] == [
        "ethnic origin",
        "is male",
    ]


def test_answers_are_in_order_and_apart_in_any_text():
    chance = random.Random(0)
    parts = ["Sex", "Race", "F", "a b", *' \n\n\t|||,,:?"=<>()[]☐☒-', ": ", "\n|---|---|\n", "\r\n"]
    for _ in range(3000):
        text = "".join(chance.choices(parts, k=chance.randrange(25)))
        edges = [0, *(edge for one in found(text) for edge in one[1:]), len(text)]
        assert edges == sorted(edges), text
