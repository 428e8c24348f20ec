import json

import pytest

from dice_hf.evaluation.document_sets import load_names
from dice_hf.training.texts import pools, public


def test_tagged_texts_stay_apart_and_a_title_is_no_token(tmp_path):
    path = tmp_path / "a.conll"
    path.write_bytes(b"Ann B-PER\rran O\r\rHe O\r")
    assert [tagged.text for tagged in public.read_conll(path)] == ["Ann ran", "He"]
    path.write_text("Annual report\nHe O\n")
    with pytest.raises(ValueError, match="line 1: 'report' is no tag"):
        list(public.read_conll(path))


def test_a_list_of_names_that_a_spreadsheet_saved(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Names\nname;white\nAnn;0.5\n  \nBo;NaN\n")
    ann, bo = pools._rows(path, ["name", "white"])
    assert pools._share(ann, "white") == 0.5
    with pytest.raises(ValueError, match="row 5: white must be a number"):
        pools._share(bo, "white")


def test_full_names_have_plain_spaces(tmp_path):
    for name in ("top_mens_names.json", "top_womens_names.json"):
        (tmp_path / name).write_text(json.dumps(dict.fromkeys("WBAH", [" AL\xa0ROY "])))
    assert list(load_names(tmp_path).values()) == [["Al Roy"]] * 8
