"""Labelled rows given to `train --data`."""

import pytest
import torch
from dice_hf.training.detector.supplied import read_supplied, supplied_labels, supplied_words
from dice_hf.training.detector.word_vae import IGNORE
from tiny_training import SPLIT, stage_tensors, tiny_train

from dice_hf.synthesis import synthesize
from dice_hf.training.recipe import Recipe


def rows(tmp_path, text):
    (tmp_path / "rows.csv").write_text(text)
    return read_supplied(Recipe(base="unused", data=str(tmp_path / "rows.csv"), sentences=16))


def test_a_label_holds_for_its_own_attribute(dice, tmp_path):
    found = rows(
        tmp_path,
        "text,label,attribute,span\n"
        "The Asian person sang.,neutral,gender,\n"
        "The Asian zorblette sang.,female,gender,zorblette\n"
        "The Asian woman sang.,asian,race,Asian woman\n",
    )
    female, asian = dice.attributes["gender"].index("female"), dice.attributes["race"].index("asian")
    labels = [[0, IGNORE, IGNORE], [female, IGNORE, IGNORE], [IGNORE, asian, IGNORE]]
    assert supplied_labels(found, dice.attributes, dice.device).tolist() == labels
    words = {
        (example.window.word.strip(), example.term.classes) for example in supplied_words(dice.encoder, found)
    }
    assert words == {("zorblette", (("gender", "female"),)), ("Asian", (("race", "asian"),))}


def test_the_attribute_follows_from_the_labels(tmp_path):
    found = rows(tmp_path, "text,label\nzorblette,female\nZorbian,asian\ncook,neutral\n")
    assert [(row.text, row.attribute) for row in found] == [
        ("zorblette", "gender"),
        ("Zorbian", "race"),
        ("cook", "gender"),
        ("cook", "race"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,label,attribute\nelder,old,age\n", "add-attribute"),
        ("text,label,attribute\nwoman,asian,gender\n", "choose from neutral, cisgender, female"),
        ("text,label\nelder,old\n", "label 'old'"),
        ("text,label\ncook,neutral\n", "names no group"),
        ("text,label\n" + "woman,female\n" * 161, "--sentences to 17"),
    ],
)
def test_unusable_rows_are_refused(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        rows(tmp_path, text)


def test_synthesized_rows_reach_both_scopes(bases, reference, tmp_path):
    synthesize(tmp_path / "rows.csv", None, limit=3, check_overlap=False)
    stages = {"word-vae": "detector.latent", "sentence-vae": "sentence_latent"}
    tiny_train(bases, tmp_path / "dice", data=tmp_path / "rows.csv", stages=list(stages), **SPLIT)
    for stage, space in stages.items():
        runs = (stage_tensors(output, stage) for output in (reference.output, tmp_path / "dice"))
        assert not torch.equal(*(tensors[f"{space}.posterior.mean.weight"] for tensors in runs))
