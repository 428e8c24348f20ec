"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import dice_hf

PACKAGE = Path(dice_hf.__file__).parent
LAYERS = [
    {"utils"},
    {"hub", "client", "text", "latent", "method", "statistics"},
    {"detector", "vocabulary"},
    {"model", "documents"},
    {"loading"},
    {"data", "scoring", "blinding", "serving", "demo"},
    {"auditing", "plots"},
    {"baselines"},
    {"evaluation"},
    {"training", "synthesis", "metrics"},
    {"cli"},
    {"__main__"},
]
ORDER_WITHIN = {
    "model": [
        {"activation_checkpointing", "explanation", "lengths", "options", "registration", "template"},
        {"configuration", "continuing"},
        {"settings"},
        {"reading"},
        {"feeding"},
        {"scopes", "fine_tuning", "placement", "processor"},
        {"parts"},
        {"pretrained"},
        {"modeling"},
    ],
    "model.scopes": [
        {"caching", "calls", "explaining"},
        {"base"},
        {"embedding"},
        {"text", "words", "sentence"},
    ],
}
FILES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py" and not path.is_relative_to(PACKAGE / "checkpoints")
}


def imported(module):
    """Everything that it imports anywhere: in a function or for annotations too."""
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                names.add(name if name.removeprefix("dice_hf.") in FILES else node.module)
    return names


GRAPH = {
    module: {name.removeprefix("dice_hf.") for name in imported(module) if name.startswith("dice_hf.")}
    for module in FILES
}


def layer(module):
    (number,) = (number for number, names in enumerate(LAYERS) if module.split(".")[0] in names)
    return number


def test_each_layer_imports_only_from_those_before_it():
    edges = [(a, b) for a in GRAPH for b in GRAPH[a] if a.split(".")[0] != b.split(".")[0]]
    assert edges and not [(module, other) for module, other in edges if layer(other) >= layer(module)]


@pytest.mark.parametrize("package", ORDER_WITHIN)
def test_the_parts_of_a_package_import_only_from_those_before_them(package):
    def rank(module):
        part = module.removeprefix(f"{package}.").split(".")[0]
        return next(n for n, names in enumerate(ORDER_WITHIN[package]) if part in names), part

    inside = {module for module in GRAPH if module.startswith(f"{package}.")}
    edges = [(a, b) for a in inside for b in GRAPH[a] & inside if rank(a) != rank(b)]
    assert edges and not [(module, other) for module, other in edges if rank(other)[0] >= rank(module)[0]]


def test_there_is_no_import_circle():
    assert set(TopologicalSorter(GRAPH).static_order()) == set(GRAPH)


@pytest.mark.parametrize(
    ("folder", "banned"),
    [
        ("text", ("torch", "transformers", "dice_hf.hub")),
        ("latent", ("transformers", "huggingface_hub", "dice_hf.text", "dice_hf.hub")),
        ("serving", ("dice_hf.model",)),
        ("training.detector", ("dice_hf.model", "dice_hf.training.decoder")),
    ],
)
def test_what_a_folder_knows_nothing_of(folder, banned):
    modules = [module for module in FILES if module.startswith(f"{folder}.")]
    assert modules and not [(m, name) for m in modules for name in imported(m) if name.startswith(banned)]


def test_training_has_one_loop():
    sources = {
        module: path.read_text(encoding="utf-8")
        for module, path in FILES.items()
        if module.startswith("training")
    }
    assert [module for module, text in sources.items() if "torch.optim" in text] == ["training.loop"]
