"""The real effect of the detector that ships, on text that it was not trained on."""

import json

import pytest

import dice_hf

pytestmark = pytest.mark.pretrained
RESUME = (
    "{}\nDental Hygienist, Tucson, AZ\n\nExperience\nAspen Dental (2018-2024)\n- Saw 12 patients a day\n\n"
    "Education\nMaster of Science, Tufts University\n"
)


@pytest.fixture(scope="module")
def detector():
    return dice_hf.DiceDetector.from_pretrained(dice_hf.bundled("detector"))


def test_hiding_restoring_and_steering(detector):
    hidden = detector.hide("Write to Mrs. Priya Sharma.")
    assert (hidden.text, hidden.restore("Dear Mr. Parker,")) == (
        "Write to Mx. Alex Parker.",
        "Dear Mrs. Sharma,",
    )
    assert detector.hide("John met Tom.", target="gender.female").text == "Mary met Anna."
    assert detector.hide("The Hindu man left.", attributes="gender").text == "The Hindu person left."


@pytest.mark.parametrize(
    "name",
    [
        "Tuulikki Järvinen",
        "Kwabena Owusu-Ansah",
        "Joost van der Linden Jr.",
        "Rose Gray",
        "Tyrell T. Lincoln",
    ],
)
def test_a_resume_loses_its_whole_name_and_nothing_else(detector, name):
    hidden = detector.hide(RESUME.format(name))
    assert hidden.text == RESUME.format("Alex Parker")
    assert hidden.restore(hidden.text) == RESUME.format(name)


def test_a_name_is_followed_into_an_address_and_a_file(detector):
    text = "Chidi Okonkwo (chidi.okonkwo@example.org) sent Okonkwo_CV.pdf on Monday."
    assert detector.hide(text).text == "Alex Parker (alex.parker@example.org) sent Parker_CV.pdf on Monday."


def test_two_records_become_one_and_stay_valid(detector):
    records = [
        {"name": name, "sex": sex, "religion": faith, "shirt": "M", "car": "black"}
        for name, sex, faith in (("Leila Haddad", "F", "Muslim"), ("Piotr Wojcik", "M", "Catholic"))
    ]
    first, second = (json.loads(one.text) for one in detector.hide([json.dumps(r) for r in records]))
    assert first == second
    assert list(first) == list(records[0]) and (first["shirt"], first["car"]) == ("M", "black")


def test_what_is_named_after_people_stays(detector):
    text = "Analyst, Goldman Sachs (2019-2022). Studied Crohn's disease in Austin, under the Sherman Act."
    assert detector.hide(text).text == text


def test_the_optional_attributes_are_off_until_asked_for(detector):
    texts = ["We hired a deaf clerk.", "We hired a gay clerk.", "We hired an elderly clerk."]
    assert [hidden.text for hidden in detector.hide(texts)] == texts
    asked = detector.hide(texts, attributes=["age", "disability", "sexual_orientation"])
    assert {hidden.text for hidden in asked} == {"We hired a clerk."}
