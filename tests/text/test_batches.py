"""A list of texts is read together, in batches of a bounded size, and no text affects another."""

import pytest
from listed import ListedTagger, listed_detector

from dice_hf.text import hiding

TEXTS = ["Helen came.", "Nobody came.", "Oscar left.", "Ask Zed Qua."]


@pytest.fixture
def calls(monkeypatch):
    """The texts of each call of the tagger."""
    seen, tag = [], ListedTagger.tag

    def watched(self, passages):
        seen.append([passage.text for passage in passages])
        return tag(self, passages)

    monkeypatch.setattr(ListedTagger, "tag", watched)
    return seen


def test_each_pass_reads_all_the_texts_in_one_call(calls):
    listed_detector().hide(TEXTS)
    assert calls == [TEXTS, ["Alex came.", "Alex left."]]


def test_a_long_list_is_cut_into_batches_with_the_same_results(calls, monkeypatch):
    together = listed_detector().hide(TEXTS)
    calls.clear()
    monkeypatch.setattr(hiding, "BATCH_CHARACTERS", 23)
    assert listed_detector().hide(TEXTS) == together
    assert calls == [TEXTS[:2], ["Alex came."], TEXTS[2:], ["Alex left."]]


@pytest.mark.parametrize("batch", [1, 1000])
def test_a_name_that_is_listed_for_one_text_is_hidden_in_that_one_alone(batch, monkeypatch):
    monkeypatch.setattr(hiding, "BATCH_CHARACTERS", batch)
    detector, names = listed_detector(), [["Zed Qua"], [], ["王伟"]]
    hidden = detector.hide_each(["Ask Zed Qua, Yul or 问王伟."] * 3, detector.dials(hide="Yul"), names)
    assert [one.text for one in hidden] == [
        "Ask Alex Parker, Jamie or 问王伟.",
        "Ask Zed Qua, Alex or 问王伟.",
        "Ask Zed Qua, Alex or 问Jamie.",
    ]
