import copy
import pickle

import pytest
import torch
from listed import listed_detector
from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

import dice_hf

st = pytest.importorskip("sentence_transformers")
PAIR = ["Helen Cole is a Muslim clerk. She types.", "Jamal Das is a Hindu clerk. He types."]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranker")
    letters = [mark + letter for mark in ("", "##") for letter in "abcdefghijklmnopqrstuvwxyz."]
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = BertConfig(vocab_size=len(words), num_labels=1, initializer_range=0.5, **sizes)
    BertForSequenceClassification(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def models(folder):
    model = st.SentenceTransformer(folder, device="cpu")
    return model, dice_hf.blind(model, listed_detector())


@pytest.mark.parametrize("method", ["encode", "encode_query", "encode_document"])
def test_applicants_who_differ_in_what_is_detected_get_one_vector(models, method):
    plain, blind = (getattr(model, method) for model in models)
    assert plain(PAIR[0]).tolist() != plain(PAIR[1]).tolist()
    assert blind(PAIR[0]).tolist() == blind(PAIR[1]).tolist()
    assert blind(PAIR).tolist() == plain([listed_detector().hide(PAIR[0]).text] * 2).tolist()
    assert blind("Clerk who types").tolist() == plain("Clerk who types").tolist()


def test_a_reranker_gives_them_one_score_and_returns_their_own_texts(folder):
    plain = st.CrossEncoder(folder, device="cpu")
    blind = dice_hf.blind(plain, listed_detector())
    pairs = [("Clerk", text) for text in PAIR]
    assert isinstance(blind, st.CrossEncoder) and len(set(plain.predict(pairs))) == 2
    ranked = blind.rank("Clerk", PAIR, return_documents=True)
    assert [row["score"] for row in ranked] == pytest.approx([blind.predict(pairs[1])] * 2)
    assert {row["text"] for row in ranked} == set(PAIR)


def test_it_is_never_stored_as_a_model_that_does_not_hide(models, tmp_path):
    plain, blind = models
    for method in ("save", "save_pretrained", "push_to_hub"):
        with pytest.raises(ValueError, match="Save the original"):
            getattr(blind, method)(str(tmp_path))
    assert not list(tmp_path.iterdir())
    for twin in (pickle.loads(pickle.dumps(blind)), copy.deepcopy(blind)):
        assert twin.encode(PAIR[0]).tolist() == blind.encode(PAIR[1]).tolist()
    plain.save(str(tmp_path), create_model_card=False)


def test_options_reach_the_detector_and_the_original_stays_as_it_was(models):
    plain = models[0]
    blind = dice_hf.blind(plain, listed_detector(), protect=["Helen"])
    assert blind.encode("Helen").tolist() == plain.encode("Helen").tolist()
    blind.double()
    assert plain.dtype == torch.float32
    with pytest.raises(ValueError, match="colour"):
        dice_hf.blind(plain, listed_detector(), attributes=["colour"])


def test_what_cannot_be_hidden_is_refused(models):
    with pytest.raises(ValueError, match="takes strings"):
        models[1].encode([{"text": PAIR[0]}])
    with pytest.raises(TypeError, match="SentenceTransformer"):
        dice_hf.blind("all-MiniLM-L6-v2")
