"""A user's own fine-tuning trains, saves and merges, or gets an error that says what to do."""

import pytest
import torch
from listed import attached
from peft import IA3Config, LoraConfig, PeftModel, PrefixTuningConfig, get_peft_model
from tiny import TEXT
from transformers import Trainer, TrainingArguments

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


def test_it_is_kept_out_of_the_detector(attach, tmp_path):
    adapted = get_peft_model(attach(), lora("all-linear"))
    for use in (results, lambda model: model.get_base_model().save_pretrained(tmp_path)):
        with pytest.raises(ValueError, match="exclude_modules"):
            use(adapted)
    model = attach()
    before = results(model)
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
        lambda model: get_peft_model(model.decoder, lora(["c_fc"])),
        lambda model: model.add_adapter(lora(["c_fc"])),
    ],
)
def test_beside_the_lora_of_sentence_scope_it_is_refused(dice, adapt):
    with pytest.raises(ValueError, match="from_base"):
        adapt(dice)
        results(dice)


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


def training_options(folder):
    return {
        "output_dir": folder,
        "max_steps": 2,
        "save_steps": 2,
        "per_device_train_batch_size": 2,
        "learning_rate": 0.05,
        "use_cpu": True,
        "disable_tqdm": True,
        "activation_checkpointing": True,
    }


def train(model, folder, **options):
    rows = [model.tokenizer(text).input_ids[:8] for text in TEXT[:4]]
    data = [{"input_ids": row, "labels": row} for row in rows]
    Trainer(model, TrainingArguments(**training_options(folder) | options), train_dataset=data).train()


@pytest.mark.parametrize("checkpointing", [False, True])
def test_trainer_says_what_to_do_with_a_frozen_model_and_that_works(attach, tmp_path, checkpointing):
    model = attach()
    before = results(model)
    with pytest.raises(ValueError, match="Nothing in this model can be trained.*get_peft_model"):
        train(model, tmp_path, activation_checkpointing=checkpointing)
    model.decoder.requires_grad_(True)
    train(model, tmp_path, activation_checkpointing=checkpointing, save_strategy="no")
    assert not torch.allclose(results(model.eval())[1], before[1], atol=0.1)


def test_trainer_trains_and_saves_a_checkpoints_own_parts(checkpoint, tmp_path):
    model = DiceVAEForCausalLM.from_pretrained(checkpoint, strength=0.7)
    before = model.codebook.vectors.clone()
    train(model, tmp_path)
    saved = DiceVAEForCausalLM.from_pretrained(tmp_path / "checkpoint-2").codebook.vectors
    assert torch.equal(saved, model.codebook.vectors) and not torch.equal(saved, before)


def test_trls_sft_trainer_trains_a_lora(attach, tmp_path):
    trl = pytest.importorskip("trl")
    from datasets import Dataset

    model = attach()
    before = results(model)
    trainer = trl.SFTTrainer(
        model,
        trl.SFTConfig(**training_options(tmp_path), bf16=False),
        train_dataset=Dataset.from_dict({"text": [text[: 30 + 9 * n] for n, text in enumerate(TEXT[:4])]}),
        processing_class=model.tokenizer,
        peft_config=lora(["c_attn"]),
    )
    trainer.train()
    after = results(trainer.model.eval())
    assert not torch.allclose(after[1], before[1], atol=0.1)
    torch.testing.assert_close(results(PeftModel.from_pretrained(attach(), tmp_path / "checkpoint-2")), after)


@pytest.mark.parametrize("strength", [1, 0.7])
def test_hidden_states_give_the_logits_and_teach_no_hidden_word(strength):
    model = attached()
    model.generation_config.update(scope="words", strength=strength, allow_custom_entries=True)
    model.decoder.requires_grad_(True)
    model.enable_input_require_grads()
    texts = ["We saw Helen at work", "The car"]
    batch = model.tokenizer(texts, return_tensors="pt", padding=True, padding_side="right")
    states, real = model.base_model(**batch).last_hidden_state, batch.attention_mask.bool()
    logits = model(**batch, keep_references=False).logits
    torch.testing.assert_close(model.get_output_embeddings()(states)[real], logits[real])

    name = len(model.tokenizer("We saw").input_ids)
    weight = model.decoder.transformer.ln_f.bias
    gradients = [
        torch.autograd.grad(states[0, n].sum(), weight, retain_graph=True)[0] for n in (name - 1, name)
    ]
    assert not gradients[0].any() and gradients[1].any()
