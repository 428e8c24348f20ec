"""The install is light, and says what it lacks."""

import re
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions

import pytest
from paths import ROOT
from test_layout import FILES, imported

import dice_hf
from dice_hf.utils.extras import needs_extra

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
distributions = cache(packages_distributions)
CORE = ("files", "storage", "hub", "text", "latent", "detector", "model", "loading")


def names(requirements):
    return {re.match(r"[\w-]+", line)[0].lower().replace("_", "-") for line in requirements}


def undeclared(modules, requirements):
    libraries = {name.partition(".")[0] for module in modules for name in imported(module)}
    return {
        library
        for library in libraries - sys.stdlib_module_names - {"dice_hf"}
        if names(distributions().get(library, [library])).isdisjoint(names(requirements))
    }


def test_hiding_and_generating_need_no_extra():
    core = [module for module in FILES if module.split(".")[0] in CORE]
    assert len(PROJECT["dependencies"]) <= 17
    assert "torch" in undeclared(core, []) and not undeclared(core, PROJECT["dependencies"])


def test_every_library_is_required_or_in_an_extra():
    extras = [
        line for name, lines in PROJECT["optional-dependencies"].items() if name != "test" for line in lines
    ]
    assert not undeclared(FILES, PROJECT["dependencies"] + extras)


def test_a_missing_library_names_its_extra_and_a_broken_import_of_ours_does_not():
    with pytest.raises(ImportError, match=r"needs no_such_library.*dice-hf\[train\]"), needs_extra("train"):
        __import__("no_such_library.part")
    with pytest.raises(ModuleNotFoundError, match="^No module named"), needs_extra("train"):
        __import__("dice_hf.no_such_module")


def test_the_changelog_starts_with_this_version():
    versions = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert versions[0] == dice_hf.__version__
