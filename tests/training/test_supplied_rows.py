"""Labelled rows given to `train --data`."""

import pytest
import torch
from tiny_training import SPLIT, stage_tensors, tiny_train

from dice_hf.synthesis import synthesize
from dice_hf.training.classifying import IGNORE
from dice_hf.training.recipe import Recipe
from dice_hf.training.sentence.supplied import read_supplied, supplied_labels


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
    assert supplied_labels(found, dice.sentence_latent.classes(), dice.device).tolist() == labels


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


def test_synthesized_rows_teach_the_heads_of_sentence_scope(bases, reference, tmp_path):
    synthesize(tmp_path / "rows.csv", None, limit=3, check_overlap=False)
    stages = ["sentence-vae", "sentence-heads"]
    tiny_train(bases, tmp_path / "other", data=tmp_path / "rows.csv", stages=stages, **SPLIT)
    runs = (stage_tensors(output, "sentence-heads") for output in (reference.output, tmp_path / "other"))
    assert not torch.equal(*(run["sentence_latent.heads.gender.scopes.sentence.0.weight"] for run in runs))
