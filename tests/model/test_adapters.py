"""A user's own peft adapter trains, saves and merges, or is refused with nothing changed."""

import pytest
import torch
from peft import IA3Config, LoraConfig, PeftModel, PrefixTuningConfig, get_peft_model
from tiny import TEXT

from dice_hf import DiceVAEForCausalLM

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


@pytest.fixture
def attach(checkpoint):
    usual = checkpoint.with_name("decoder")
    return lambda base=usual: DiceVAEForCausalLM.from_base(base, detector=checkpoint)


def lora(targets, **options):
    return LoraConfig(target_modules=targets, task_type="CAUSAL_LM", **options)


def results(model, scopes=("words",)):
    ids = model.tokenizer(TEXT[0], return_tensors="pt").input_ids
    written = model.generate(input_ids=ids, max_new_tokens=4, scope="text")
    return written, *(model(input_ids=ids, scope=scope, logits_to_keep=1).logits for scope in scopes)


def test_on_an_attached_model_it_trains_saves_loads_and_merges(attach, tmp_path):
    model = attach()
    before, adapted = results(model), get_peft_model(model, lora(["c_attn"]))
    torch.testing.assert_close(results(adapted), before)
    ids = model.tokenizer(TEXT[0], return_tensors="pt").input_ids
    adapted(input_ids=ids, labels=ids).loss.backward()
    torch.optim.SGD([p for p in adapted.parameters() if p.requires_grad], lr=1).step()
    after = results(adapted)
    assert not torch.allclose(after[1], before[1], atol=0.1)

    adapted.save_pretrained(tmp_path / "adapter")
    torch.testing.assert_close(results(PeftModel.from_pretrained(attach(), tmp_path / "adapter")), after)
    with pytest.raises(ValueError, match="would lose the decoder's adapter"):
        model.save_pretrained(tmp_path / "dice")

    merged = adapted.merge_and_unload()
    with pytest.raises(ValueError, match="model.decoder.save_pretrained"):
        merged.save_pretrained(tmp_path / "dice")
    assert not (tmp_path / "dice").exists()
    for part in (merged.decoder, merged.tokenizer):
        part.save_pretrained(tmp_path / "merged")
    attach(tmp_path / "merged").save_pretrained(tmp_path / "dice")
    loaded = DiceVAEForCausalLM.from_pretrained(tmp_path / "dice")
    torch.testing.assert_close(results(loaded), after, atol=1e-3, rtol=0)


def test_it_is_kept_out_of_the_detector(attach):
    model = attach()
    before, names = results(model), model.state_dict().keys()
    with pytest.raises(ValueError, match="exclude_modules"):
        get_peft_model(model, lora("all-linear", init_lora_weights=False))
    assert model.state_dict().keys() == names
    torch.testing.assert_close(results(model), before)
    adapted = get_peft_model(
        model, lora("all-linear", exclude_modules=r"(?!decoder\.).*", init_lora_weights=False)
    )
    assert not torch.allclose(results(adapted)[1], before[1], atol=0.1)


@pytest.mark.parametrize(
    "adapt",
    [
        lambda model: get_peft_model(model, lora(["c_attn"], init_lora_weights=False)),
        lambda model: get_peft_model(model, lora(["c_fc"], init_lora_weights=False)),
        lambda model: get_peft_model(model, lora(["c_attn"]), adapter_name="mine"),
        lambda model: get_peft_model(model, IA3Config(target_modules=["c_fc"], feedforward_modules=[])),
        lambda model: get_peft_model(model.decoder, lora(["c_attn"])),
        lambda model: model.add_adapter(lora(["c_fc"])),
    ],
)
def test_beside_the_lora_of_sentence_scope_it_is_refused(dice, adapt):
    before, names = results(dice, ("words", "sentence")), dice.state_dict().keys()
    with pytest.raises(ValueError, match="from_base"):
        adapt(dice)
    assert dice.state_dict().keys() == names
    torch.testing.assert_close(results(dice, ("words", "sentence")), before)


def test_a_learned_prompt_is_not_skipped(attach):
    shape = {"num_layers": 2, "token_dim": 32, "num_attention_heads": 4}
    adapted = get_peft_model(
        attach(), PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2, **shape)
    )
    with pytest.raises(ValueError, match="must be on the base model"):
        results(adapted)


def test_a_change_to_the_decoder_is_not_lost_but_a_change_of_dtype_saves(checkpoint, tmp_path):
    model = DiceVAEForCausalLM.from_pretrained(checkpoint).to(torch.bfloat16)
    model.save_pretrained(tmp_path)
    model.decoder.transformer.h[0].mlp.c_fc.weight.data *= 1.1
    with pytest.raises(ValueError, match="no longer those of"):
        model.save_pretrained(tmp_path)
