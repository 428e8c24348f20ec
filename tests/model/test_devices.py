"""Dtypes, device maps and offloading. Tests marked `cuda` repeat the others on a GPU."""

import pytest
import torch
from tiny import TEXT, tiny_encoder
from tiny_dice import save_tiny_checkpoint
from transformers import AutoModelForCausalLM, BertForSequenceClassification, PreTrainedModel, pipeline

from benchmarks.host_reads import HostReads
from dice_hf import DiceCache, DiceDetector, DiceVAEForCausalLM
from dice_hf.evaluation.benchmarks import sentiment
from dice_hf.loading import load_dice
from dice_hf.training.detector import teacher
from dice_hf.training.loop import TrainingRun
from dice_hf.training.machine import start_accelerator
from dice_hf.training.validation import detection

PROMPTS = [text[:length] for text in TEXT for length in (9, 24)]
GPU = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]
DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=GPU)])


def outputs(model):
    """Logits in both scopes, for a padded batch. Generating and rewriting must work too."""
    batch = model.tokenizer(PROMPTS, return_tensors="pt", padding=True).to(model.device)
    found = []
    for scope in ("words", "sentence"):
        assert model.generate(**batch, scope=scope, max_new_tokens=2, num_beams=2).device == model.device
        assert model.rewrite(TEXT[0][:24], scope=scope)[0]
        found.append(model(**batch, scope=scope, logits_to_keep=2).logits.float().cpu())
    return torch.stack(found)


@pytest.fixture(scope="module")
def expected(checkpoint):
    moved, base = (outputs(DiceVAEForCausalLM.from_pretrained(checkpoint, strength=s)) for s in (1, 0))
    assert ((moved - base).flatten(1).abs().amax(1) > 0.1).all(), "each scope must have something to move"
    return moved


@DEVICES
@pytest.mark.parametrize(("dtype", "at_load"), [(torch.bfloat16, True), (torch.float16, False)])
def test_only_the_decoder_takes_half_precision(checkpoint, expected, tmp_path, device, dtype, at_load):
    if at_load:
        model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=dtype, device_map=device)
    else:
        model = DiceVAEForCausalLM.from_pretrained(checkpoint).to(device, dtype)
    assert model.dtype == dtype
    for name, tensor in model.named_parameters():
        assert tensor.dtype == (
            dtype if name.startswith("decoder.") and ".lora_" not in name else torch.float32
        )
    assert {tensor.device for tensor in (*model.parameters(), *model.buffers())} == {torch.device(device)}
    assert (outputs(model) - expected).abs().mean() < 10 * torch.finfo(dtype).eps
    model.save_pretrained(tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == (checkpoint / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("device", "layout"),
    [
        ("cpu", "prefixed"),
        ("cpu", "all on disk"),
        *(
            pytest.param("cuda:0", name, marks=GPU)
            for name in ("auto", "prefixed", "all on disk", "cpu offload")
        ),
    ],
)
def test_device_maps(checkpoint, expected, tmp_path, device, layout):
    parts = ["transformer.wte", "transformer.wpe", "transformer.h.0", "transformer.ln_f", "lm_head"]
    split = dict.fromkeys(parts, device) | {"transformer.h.1": "disk"}
    device_map = {
        "auto": "auto",
        "prefixed": {f"decoder.{name}": place for name, place in split.items()},
        "all on disk": dict.fromkeys(split, "disk") | {"transformer.ln_f": device},
        "cpu offload": dict.fromkeys(split, "cpu") | {"transformer.h.0": device},
    }[layout]
    model = AutoModelForCausalLM.from_pretrained(checkpoint, device_map=device_map, offload_folder=tmp_path)
    assert any(tensor.is_meta for tensor in model.parameters()) or layout in ("auto", "cpu offload")
    torch.testing.assert_close(outputs(model), expected, atol=1e-3, rtol=1e-3)
    pipe = pipeline("text-generation", model, tokenizer=model.tokenizer, return_tensors=True)
    ids = model.tokenizer(TEXT[0], return_tensors="pt").input_ids.to(model.device)
    for strength in (0, 1):
        options = {"strength": strength, "max_new_tokens": 2, "do_sample": False}
        assert (
            pipe(TEXT[0], **options)[0]["generated_token_ids"] == model.generate(ids, **options)[0].tolist()
        )
    model.save_pretrained(saved := tmp_path / "saved")
    assert (saved / "model.safetensors").read_bytes() == (checkpoint / "model.safetensors").read_bytes()


def test_slots_follow_a_layer_that_runs_on_another_device():
    cache, slots = DiceCache(), torch.ones(1, 2, 2, 4)
    cache.fill_slots([(slots, slots)] * 2, [True], torch.float32)
    for layer, device in enumerate(["cpu", "meta"]):
        new = torch.ones(1, 2, 3, 4, device=device)
        assert [(t.device.type, t.shape[2]) for t in cache.update(new, new, layer)] == [(device, 5)] * 2


def test_auto_offloads_what_does_not_fit(tmp_path):
    folder = save_tiny_checkpoint(tmp_path, "llama")
    options = {"device_map": "auto", "max_memory": {"cpu": 130_000}, "offload_folder": tmp_path / "offload"}
    model = DiceVAEForCausalLM.from_pretrained(folder, **options)
    assert set(model.hf_device_map.values()) == {"cpu", "disk"}
    torch.testing.assert_close(outputs(model), outputs(DiceVAEForCausalLM.from_pretrained(folder)))


@DEVICES
def test_no_tensor_is_left_on_the_default_device(checkpoint, expected, device):
    model = DiceVAEForCausalLM.from_pretrained(checkpoint).to(device)
    batch = model.tokenizer(PROMPTS, return_tensors="pt", padding=True).to(device)
    assert model.sentence_encoder.device == model.device  # It loads when first used, which "meta" forbids.
    with torch.device("meta"):
        found = [model(**batch, scope=scope, logits_to_keep=2).logits for scope in ("words", "sentence")]
    torch.testing.assert_close(torch.stack(found).cpu(), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("scope", ["words", "sentence"])
def test_a_token_that_brings_no_new_word_costs_one_copy_to_the_host(dice, scope):
    batch = dice.tokenizer(PROMPTS, return_tensors="pt", padding=True)
    comma = dice.tokenizer(",").input_ids

    def reads(tokens):
        with HostReads() as mode:
            dice.generate(
                **batch, scope=scope, max_new_tokens=tokens, prefix_allowed_tokens_fn=lambda *_: comma
            )
        return mode.counts

    reads(14)  # The first call of a length also tries the decoder out.
    assert reads(14) - reads(4) == {("embedding.py", "cpu"): 10}


def test_a_token_that_brings_a_new_word_costs_a_bounded_number_of_copies_to_the_host(dice):
    words = [dice.segmenter.spaced(word) for word in dict.fromkeys(" ".join(TEXT).split()) if word.isalpha()]
    script = [tokens[0] for tokens in words if len(tokens) == 1][:20]
    assert len(script) == 20

    def reads(prompts):
        batch = dice.tokenizer(prompts, return_tensors="pt", padding=True)
        width = batch.input_ids.shape[1]
        options = {
            "prefix_allowed_tokens_fn": lambda _, ids: [script[len(ids) - width]],
            "max_new_tokens": 20,
        }
        with HostReads() as mode:
            dice.generate(**batch, scope="words", **options)
        return mode.counts

    reads(PROMPTS[:1]), reads(PROMPTS)  # The first call of a length also tries the decoder out.
    for counts in (reads(PROMPTS[:1]), reads(PROMPTS)):
        # A token's own copy, and one for all its new words. The call itself makes a few more.
        assert 20 < counts.total() <= 20 * 2 + 6


def test_no_kernel_is_fetched_unless_it_is_asked_for(checkpoint, monkeypatch):
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, use, *__: asked.append(use))
    model = load_dice(checkpoint)
    DiceVAEForCausalLM.from_base(model.config.base_decoder, detector=DiceDetector.from_pretrained(checkpoint))
    assert asked == [False] * 4
    DiceVAEForCausalLM.from_pretrained(checkpoint, use_kernels=True)
    assert asked[4:] == [True, False]


def test_no_kernel_is_fetched_for_a_sentiment_or_an_ner_model(dice, tmp_path, monkeypatch):
    encoder, tokenizer = tiny_encoder()
    encoder.config.id2label, encoder.config.label2id = {0: "O", 1: "positive"}, {"O": 0, "positive": 1}
    tokenizer.model_max_length = 64
    for part in (encoder, tokenizer):
        part.save_pretrained(tmp_path)
    for part in (BertForSequenceClassification(encoder.config), tokenizer):
        part.save_pretrained(tmp_path / "sentiment")
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, use, *__: asked.append(use))
    sentiment._classifier(str(tmp_path / "sentiment"), None)
    detection.speeds(dice.detector, str(tmp_path), [8])
    teacher.tag(TEXT, str(tmp_path), TrainingRun(start_accelerator("no"), progress=False))
    assert asked == [False] * 3
