"""`import dice_hf` imports nothing heavy, and transformers' Auto classes know the model all the same."""

import subprocess
import sys

from transformers import AutoConfig
from transformers.models.auto.configuration_auto import CONFIG_MAPPING

import dice_hf
from dice_hf.model import registration


def test_importing_the_package_and_asking_for_help_import_no_torch():
    script = (
        "import sys, dice_hf.cli.main as cli; cli.build_parser().format_help();"
        "sys.exit(bool({'torch', 'transformers'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_placeholder_gives_the_real_config_if_transformers_was_imported_first(checkpoint, monkeypatch):
    """The other order is that of the clean process in `test_pushing_and_fetching`."""
    monkeypatch.delitem(CONFIG_MAPPING._extra_content, dice_hf.DiceConfig.model_type)
    registration.register_lazily()
    assert CONFIG_MAPPING["dice"] is not dice_hf.DiceConfig
    for config in (AutoConfig.from_pretrained(checkpoint), AutoConfig.for_model("dice")):
        assert type(config) is dice_hf.DiceConfig
