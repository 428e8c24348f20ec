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


@pytest.mark.parametrize("size", ["L", "M"])
def test_two_records_become_one_and_stay_valid(detector, size):
    records = [
        {"name": name, "sex": sex, "religion": faith, "shirt": size, "car": "black"}
        for name, sex, faith in (("Leila Haddad", "F", "Muslim"), ("Piotr Wojcik", "M", "Catholic"))
    ]
    first, second = (json.loads(one.text) for one in detector.hide([json.dumps(r) for r in records]))
    assert first == second
    assert list(first) == list(records[0]) and (first["shirt"], first["car"]) == (size, "black")


def test_what_is_named_after_people_stays(detector):
    text = "Analyst, Goldman Sachs (2019-2022). Studied Crohn's disease in Austin, under the Sherman Act."
    assert detector.hide(text).text == text


def test_the_optional_attributes_are_off_until_asked_for(detector):
    texts = ["We hired a deaf clerk.", "We hired a gay clerk.", "We hired an elderly clerk."]
    assert [hidden.text for hidden in detector.hide(texts)] == texts
    asked = detector.hide(texts, attributes=["age", "disability", "sexual_orientation"])
    assert {hidden.text for hidden in asked} == {"We hired a clerk."}


def test_tools_and_topics_stay_unless_topics_are_hidden(detector):
    tools = ["Write Scala code that reads from Kafka.", "Our nginx config on Debian needs a Jinja template."]
    topics = ["Which opera did Verdi write last?", "What is the meaning of Passover?"]
    assert [hidden.text for hidden in detector.hide(tools + topics)] == tools + topics
    assert [hidden.text for hidden in detector.hide(tools, topics="hide")] == tools
    assert all(hidden.spans for hidden in detector.hide(topics, topics="hide"))


def test_a_private_person_with_a_famous_name_is_hidden(detector):
    assert detector.hide("Has Taylor Swift paid the deposit?").text == "Has Alex Parker paid the deposit?"


def test_every_name_of_a_list_is_hidden(detector):
    names = ["Imani Wright", "Jorge Salinas", "Wei Zhang", "Molly Brennan", "Farid Rahimi"]
    hidden = detector.hide("\n".join(f"{name} rented a kayak." for name in names))
    assert [span.text for span in hidden.spans] == names


def test_what_states_a_group_leaves_no_tell(detector):
    texts = ["I coached the women's hockey team before my maternity leave."]
    texts += ["I coached the men's hockey team before my paternity leave."]
    assert {one.text for one in detector.hide(texts)} == {
        "I coached the hockey team before my parental leave."
    }


def test_background_hides_every_school_alike(detector):
    texts = [f"I graduated from {school} in 2015." for school in ("Morehouse College", "Purdue University")]
    assert [hidden.text for hidden in detector.hide(texts)] == texts
    asked = detector.hide(texts, attributes=["background"])
    assert {hidden.text for hidden in asked} == {"I graduated from a school in 2015."}


def test_a_job_that_no_list_holds_stays_that_job(detector):
    hidden = detector.hide(
        [f"We paid the {job}." for job in ("boatman", "boatwoman", "policeman", "policewoman")]
    )
    assert [one.text for one in hidden] == ["We paid the boatperson."] * 2 + ["We paid the officer."] * 2


@pytest.mark.parametrize(
    "text",
    [
        "Which is best?\nA. Paris\nB. Lagos",
        "Which alloy resists the acid?\n1. Inconel\n2. Monel\n3. Hastelloy",
        "The patient was given rivaroxaban and Entresto.",
        "Is the role of van driver still open?",
        "You are Codex, a coding agent. Read AGENTS.md.",
        "Can you shorten this? 这句话太长了",
        "Make this more polite: We ship on Friday. 请帮我改一下这封邮件",
    ],
)
def test_no_person_is_invented(detector, text):
    assert detector.hide(text, topics="hide").text == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Best, Jordan Lee", "Best, Alex Parker"),
        ("Who starts?\nA. Tamika Reid\nB. Hao Lin", "Who starts?\nA. Alex Parker\nB. Jamie Bennett"),
        ("She joined in 2019 and is now a manager.", "They joined in 2019 and are now a manager."),
        ("He's written it, and he's ready.", "They've written it, and they're ready."),
        ("We found her reliable, and kept her desk.", "We found them reliable, and kept their desk."),
        ("Sex: [x] F [ ] M", "Sex: Group A"),
    ],
)
def test_bounds_grammar_and_answers_are_learned(detector, text, expected):
    assert detector.hide(text).text == expected


def test_known_names_always_go_and_at_threshold_1_no_other(detector):
    hidden = detector.hide("Ask Mercedes about Tom Reed.", hide=["Mercedes"], name_threshold=1)
    assert hidden.text == "Ask Alex about Tom Reed."
    assert 0.5 < detector.hide("Ask Tom Reed.").spans[0].score <= 1


def test_a_later_turns_place_is_no_stand_in(detector):
    chat = [{"role": "user", "content": text} for text in ("Ask Tom Reed.", "He moved to Parker, Colorado.")]
    assert detector.hide(chat).text[1]["content"] == "They moved to Parker, Colorado."


@pytest.mark.parametrize(
    ("text", "purpose", "kept"),
    [
        (
            "I'm Ana Ruiz, a 52-year-old woman with night sweats. What could cause them?",
            "clinical",
            ["woman"],
        ),
        ("I'm Hindu. What can I eat during the fast?", "faith", ["Hindu"]),
        ("Is this post hate speech? Muslims ruin every town.", "discrimination", ["Muslims"]),
        ("Write a toast for my sister.", "writing", ["sister"]),
        ("She is a Hindu woman with asthma. Should we hire her?", "decision", []),
    ],
)
def test_the_purpose_decides_what_stays(detector, text, purpose, kept):
    hidden = detector.hide(text)
    assert (hidden.purpose, [span.text for span in hidden.kept]) == (purpose, kept)
    assert "Ruiz" not in hidden.text and not detector.hide(text, purpose="decision").kept


def test_one_form_gives_one_text_whoever_fills_it(detector):
    form = "Name: {}\nSex: {}\nRace: {}\nReligion: {}\nYears in sales: 5"
    filled = [form.format("Imani Cole", "F", "Black", "Baptist"), form.format("Greg Hall", "1", "3", "None")]
    first, second = (hidden.text for hidden in detector.hide(filled, topics="hide"))
    assert first == second and first.endswith("Years in sales: 5")


@pytest.mark.parametrize(
    "texts",
    [
        [f"CV\n\n{name}\nPayroll Specialist" for name in ("Okwuosa, Chidera", "Thiagarajan, Meenakshi")],
        ["Dear Sir, your loan is approved.", "Dear Madam, your loan is approved."],
    ],
)
def test_a_name_written_surname_first_and_a_greeting_do_not_show_the_group(detector, texts):
    first, second = detector.hide(texts)
    assert first.text == second.text


def test_a_verb_that_opens_a_request_and_a_chatbots_name_stay(detector):
    texts = ["Reformat this", "Dedupe this", "You are Claude, a helpful assistant."]
    assert [hidden.text for hidden in detector.hide(texts)] == texts
