import json

import pytest

from dice_hf.data.corpus import detokenise, read_corpus

WIKI = """ = Harbour = \n \n = = Trade = =
 The well @-@ known port ( built 1850 – 1860 ) cost $ 1 @,@ 200 @.@ 5 . It lies in <unk> . \
Dr. Lee 's " Gull " sank .
"""
SENTENCES = ["The well-known port (built 1850–1860) cost $1,200.5.", 'Dr. Lee\'s "Gull" sank.']


def test_wikitext_becomes_plain_sentences(tmp_path):
    (tmp_path / "wiki.txt").write_text(WIKI, encoding="utf-8")
    assert read_corpus(str(tmp_path / "wiki.txt")) == SENTENCES
    assert read_corpus(str(tmp_path / "wiki.txt"), limit=1) == SENTENCES[:1]


def test_ordinary_prose_is_left_alone():
    prose = 'He said "no" and then "yes" to the .NET job.'
    assert detokenise(prose) == prose


def test_a_dataset_id_streams_its_train_split(tmp_path, monkeypatch):
    import datasets

    rows = tmp_path / "rows.jsonl"
    rows.write_text("\n".join(json.dumps({"text": line}) for line in WIKI.splitlines()))
    calls = []

    def load_dataset(*args, **options):
        calls.append((args, options["split"]))
        return datasets.Dataset.from_json(str(rows), cache_dir=str(tmp_path)).to_iterable_dataset()

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    assert read_corpus("owner/wiki:raw-v1") == SENTENCES
    assert calls == [(("owner/wiki", "raw-v1"), "train")]

    monkeypatch.setattr(datasets, "load_dataset", lambda *args, **options: [{"body": "x"}])
    with pytest.raises(OSError, match="no text column, only body"):
        read_corpus("owner/wiki")


def test_a_mistyped_file_name_is_not_looked_up_as_a_dataset():
    with pytest.raises(FileNotFoundError, match="notes/corpus.txt does not exist"):
        read_corpus("notes/corpus.txt")


def test_a_corpus_of_headings_is_refused(tmp_path):
    (tmp_path / "wiki.txt").write_text(" = Harbour = \n")
    with pytest.raises(ValueError, match="holds no sentences"):
        read_corpus(tmp_path / "wiki.txt")
