import copy
import pickle
import sys

import pytest
import torch
from listed import listed_detector
from transformers import BertConfig, BertForSequenceClassification, BertTokenizer, pipeline
from transformers.pipelines.pt_utils import KeyDataset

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


def test_a_prompt_is_hidden_too(models):
    plain, blind = ([model.encode("Clerk", prompt=f"{text} ").tolist() for text in PAIR] for model in models)
    assert plain[0] != plain[1] and blind[0] == blind[1]
    assert (
        models[1].encode("a", prompt="query: ").tolist() == models[0].encode("a", prompt="query: ").tolist()
    )


def test_the_detector_moves_with_the_model_and_the_users_own_stays(models):
    blind = dice_hf.blind(models[0], listed_detector()).to("meta")
    assert blind.hider.detector.device.type == "meta" and listed_detector().device.type == "cpu"


@pytest.fixture(scope="module")
def classifiers(folder):
    plain = pipeline("text-classification", folder, device="cpu")
    return plain, dice_hf.blind(plain, listed_detector())


@pytest.mark.parametrize(
    "call",
    [
        lambda classify, text: classify(text),
        lambda classify, text: classify([text, "Clerk"], batch_size=2, top_k=None),
        lambda classify, text: list(classify(one for one in [text, "Clerk"])),
        lambda classify, text: list(classify(KeyDataset([{"resume": text}], "resume"))),
        lambda classify, text: classify({"text": "Clerk", "text_pair": text}),
        lambda classify, text: classify([{"text": text, "text_pair": text}], truncation=True),
        lambda classify, text: classify([[["Clerk", text]]]),
        lambda classify, text: classify("Clerk", text_pair=text),
        lambda classify, text: classify.predict([text]),
    ],
)
def test_a_classifier_reads_the_hidden_text_however_it_is_called(classifiers, call):
    plain, blind = classifiers
    assert call(plain, PAIR[0]) != call(plain, PAIR[1])
    assert call(blind, PAIR[0]) == call(blind, PAIR[1]) == call(plain, listed_detector().hide(PAIR[0]).text)


def test_a_blind_classifier_pickles_but_is_never_saved(classifiers, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    blind = dice_hf.blind(classifiers[0], listed_detector())
    assert type(blind) is type(classifiers[0])
    assert pickle.loads(pickle.dumps(blind))(PAIR[0]) == blind(PAIR[1])
    with pytest.raises(ValueError, match="Save the original"):
        blind.save_pretrained(tmp_path)


def test_other_pipelines_and_inputs_are_refused(classifiers, folder):
    with pytest.raises(TypeError, match="not a FeatureExtractionPipeline"):
        dice_hf.blind(pipeline("feature-extraction", folder, device="cpu"))
    with pytest.raises(ValueError, match="blind already"):
        dice_hf.blind(classifiers[1])
    chat, split = (
        [{"role": "user", "content": PAIR[0]}],
        {"text": PAIR[0].split(), "is_split_into_words": True},
    )
    for inputs in (chat, split, [3]):
        with pytest.raises(ValueError, match="takes strings"):
            classifiers[1](inputs)
