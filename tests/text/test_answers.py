"""The whole answer to a form's label becomes one label, whatever it is."""

import json

import pytest
from listed import ListedTagger, listed_detector

VALUES = ["F", "2", "male", "Yes", "prefer not to say", "[x] F [ ] M", "☐ Male ☒ Female", "Helen", ""]


def hide(text, **dials):
    return listed_detector().hide(text, **dials)


@pytest.mark.parametrize(
    "form", ["Name: Sam\nSex: {}\nJob: cook", "| Name | Sex | Job |\n|---|---|---|\n| Sam | {} | cook |"]
)
def test_every_answer_gives_the_same_text_and_comes_back(form):
    texts = [form.format(value) for value in VALUES]
    results = hide(texts)
    assert {hidden.text for hidden in results} == {form.format("Group A").replace("Sam", "Alex")}
    assert [hidden.restore(hidden.text) for hidden in results] == texts


def test_two_labels_do_not_tell_whether_their_answers_agree():
    results = hide([f"Race: Yes\nFaith: {value}" for value in ("Yes", "No")])
    assert {hidden.text for hidden in results} == {"Race: Group A\nFaith: Group B"}
    assert results[1].restore("Group B") == "No"


@pytest.mark.parametrize("value", ["female", 1, False, None])
def test_json_stays_valid(value):
    hidden = hide(text := json.dumps({"sex": value, "n": 1}))
    assert json.loads(hidden.text) == {"sex": "Group A", "n": 1} and hidden.restore(hidden.text) == text


def test_an_answer_that_is_one_term_keeps_its_classes():
    (span,) = hide("Sex: female").spans
    assert (span.text, span.role, span.classes) == ("female", "sex", {"gender": "female"})


@pytest.mark.parametrize(
    ("dials", "expected"),
    [
        ({"purpose": "clinical"}, "Sex: 2\nRace: Group A"),
        ({"attributes": "gender"}, "Sex: Group A\nRace: none given"),
        ({"protect": "none given"}, "Sex: Group A\nRace: none given"),
    ],
)
def test_the_dials_reach_answers(dials, expected):
    assert hide("Sex: 2\nRace: none given", **dials).text == expected


def test_a_label_that_only_the_first_pass_marks_still_asks(monkeypatch):
    tag = ListedTagger.tag

    def forgetful(self, passages):
        pairs = zip(passages, tag(self, passages), strict=True)
        return [{} if "Alex" in passage.text else said for passage, said in pairs]

    monkeypatch.setattr(ListedTagger, "tag", forgetful)
    assert hide("Name: Sam\nSex: 2").text == "Name: Alex\nSex: Group A"
