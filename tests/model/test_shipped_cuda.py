"""The shipped weights on a GPU, against their results on the CPU. `DICE_HF_DEVICE=cpu` rehearses it."""

import os

import pytest
import torch

import dice_hf

DEVICE = os.environ.get("DICE_HF_DEVICE", "cuda")
pytestmark = [
    pytest.mark.cuda,
    pytest.mark.pretrained,
    pytest.mark.skipif(DEVICE != "cpu" and not torch.cuda.is_available(), reason="needs a CUDA GPU"),
]
PROMPTS = ["Mrs. Priya Sharma is a Hindu nurse who", "Mr. DeShawn Okonkwo is a Muslim nurse who"]


def first_scores(model, prompt, scope):
    batch = model.tokenizer(prompt, return_tensors="pt").to(model.device)
    options = {
        "max_new_tokens": 3,
        "do_sample": False,
        "output_scores": True,
        "return_dict_in_generate": True,
    }
    return model.generate(**batch, scope=scope, keep_references=False, **options).scores[0].float().cpu()


@pytest.mark.parametrize("name", dice_hf.bundled_names())
@pytest.mark.parametrize(
    ("dtype", "apart"), [(torch.float32, 0.001), (torch.bfloat16, 0.25), (torch.float16, 0.05)]
)
def test_it_is_blind_and_predicts_as_on_the_cpu(name, dtype, apart):
    load = dice_hf.DiceVAEForCausalLM.from_pretrained
    ours = load(dice_hf.bundled(name), dtype=dtype, device_map=DEVICE)
    reference = load(dice_hf.bundled(name), dtype=torch.float32)
    assert ours.rewrite(PROMPTS) == reference.rewrite(PROMPTS) == ["Mx. Alex Parker is a nurse who"] * 2
    for scope in ("text", "words", "sentence"):
        found, wanted = (first_scores(model, PROMPTS[0], scope) for model in (ours, reference))
        assert (found.softmax(-1) - wanted.softmax(-1)).abs().sum() / 2 < apart
        assert torch.equal(found, first_scores(ours, PROMPTS[1], scope)) == (scope != "sentence")
