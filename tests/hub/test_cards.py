import re

import pytest
import torch
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from dice_hf import DiceVAEForCausalLM

TRAINING = {
    "command": "dice-hf train --base org/decoder --output out",
    "recipe": {"seed": 3, "corpus": "org/sentences", "head_sizes": [64]},
    "results": {"gap_removed": 0.8125, "diverged": float("nan")},
    "seconds": {"word-vae": 30.2, "word-heads": 59.8},
    "peak_memory_gb": 2.5,
    "threads": 2,
    "hardware": "2 CPU cores",
}


def test_metadata_and_contents(dice, tmp_path):
    dice.config.update({"training": TRAINING, "base_decoder": "org/decoder"})
    dice.save_pretrained(tmp_path)
    card = ModelCard.load(tmp_path / "README.md")
    assert card.data.base_model == "org/decoder"
    assert (card.data.library_name, card.data.license) == ("dice-hf", "apache-2.0")
    assert [(r.metric_type, r.metric_value) for r in card.data.eval_results] == [("gap_removed", 0.8125)]
    for text in (TRAINING["command"], "org/sentences", "1.5 minutes", "2 CPU cores", "## Limits", "`female`"):
        assert text in card.text
    assert "is the paper's own method" in card.text and "```bibtex" in card.text


def test_an_added_heads_command_is_on_both_cards(dice, tmp_path):
    head = dice.latent.head("race")
    head.config.training = {"command": "dice-hf add-attribute gpt2", "results": {"accuracy": 0.75}}
    for part in (head, dice):
        part.save_pretrained(tmp_path)
        assert "\ndice-hf add-attribute gpt2\n" in (tmp_path / "README.md").read_text()
    assert ModelCard(head.model_card()).data.eval_results[0].metric_value == 0.75


def test_a_card_claims_nothing_that_was_not_recorded(checkpoint):
    card = ModelCard.load(checkpoint / "README.md")
    assert card.data.eval_results is None and card.data.base_model is None
    assert "No measurements were recorded" in card.text


def test_the_examples_run(checkpoint, tmp_path):
    model = DiceVAEForCausalLM.from_pretrained(checkpoint)
    head = model.get_head("race")
    head.config.attribute = "age"
    head.save_pretrained(tmp_path)
    for folder in (checkpoint, tmp_path):
        code = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.S)[1]
        code = re.sub(r"path/to/\w+/checkpoint", checkpoint.as_posix(), code)
        exec(code.replace("path/to/this/head", tmp_path.as_posix()), scope := {})
        assert isinstance(scope["batch"].input_ids, torch.Tensor)
    assert "age" in scope["model"].attributes


@pytest.mark.parametrize(
    "text", ["<b>x</b> [a](b) *c*", "`a` | `` <i>", "a\n---\n```\n# b <i>\n", "{{ 6 * 7 }}"]
)
def test_users_text_stays_text(dice, text):
    def structure(value):
        tables = {"recipe": {"corpus": value, value: value}, "results": {value: 1}, "seconds": {value: 1}}
        dice.config.training = {"command": value, "hardware": value, **tables}
        dice.config.base_decoder = dice.config.detector.heads[0]["attribute"] = value
        card = ModelCard(dice.model_card())
        assert card.data.eval_results[0].metric_type == " ".join(value.split())
        blocks = MarkdownIt().parse(card.text)
        assert any(block.content.strip() == value.strip() for block in blocks)
        return [(block.type, [part.type for part in block.children or ()]) for block in blocks]

    assert structure(text) == structure("plain")


def test_a_generated_card_is_refreshed_and_an_edited_one_kept(checkpoint, tmp_path):
    model, path = DiceVAEForCausalLM.from_pretrained(checkpoint), tmp_path / "README.md"
    model.save_pretrained(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    model.config.training = TRAINING
    model.save_pretrained(tmp_path)
    assert "gap_removed" in path.read_text()

    path.write_bytes(edited := path.read_bytes().replace(b"## Usage", b"## Caf\xe9"))
    model.save_pretrained(tmp_path)
    DiceVAEForCausalLM.from_pretrained(tmp_path).save_pretrained(tmp_path / "copy")
    assert path.read_bytes() == (tmp_path / "copy" / "README.md").read_bytes() == edited
