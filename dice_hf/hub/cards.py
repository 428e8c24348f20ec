"""Generates model cards from the templates beside this file.

A generated card ends with a digest of its own text. A card whose digest does not match has been edited, and
saving keeps it.
"""

import hashlib
import json
import math
import re
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCardData
from jinja2 import Environment, PackageLoader, StrictUndefined

CARD = "README.md"
_SEAL = "\n<!-- Written by dice_hf ({}). Once you edit this card, saving leaves it alone. -->\n"


def is_hub_id(name: str) -> bool:
    """Whether a name has the form of a Hub id, and is no path on this machine."""
    return bool(re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII)) and not Path(name).exists()


def _line(value: Any) -> str:
    return " ".join((value if isinstance(value, str) else json.dumps(value, default=str)).split())


def _fence(text: str, shortest: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(value: Any) -> str:
    """Return a code span, in which a user's Markdown and HTML have no effect."""
    text = _line(value) or " "
    gap = " " * ("`" in text)
    return f"{_fence(text, 1)}{gap}{text}{gap}{_fence(text, 1)}"


def _cell(value: Any) -> str:
    """Return a table's cell: the value itself if it is plain text, and otherwise a code span."""
    text = _line(value)
    return (
        text if re.fullmatch(r"[\w ,:.-]*", text) and "www." not in text else _code(text).replace("|", "\\|")
    )


def _shell_block(command: Any) -> str:
    fence = _fence(str(command), 3)
    return f"{fence}sh\n{command}\n{fence}"


_TEMPLATES = Environment(
    loader=PackageLoader("dice_hf.hub"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"code": _code, "cell": _cell, "shell_block": _shell_block, "literal": json.dumps}


def _numbers(table: dict[str, Any] | None) -> dict[str, float]:
    return {
        _line(name): value if isinstance(value, int) else float(f"{value:.5g}")
        for name, value in (table or {}).items()
        if isinstance(value, int | float) and math.isfinite(value)
    }


def _sealed(body: str) -> str:
    return body + _SEAL.format(hashlib.sha256(body.encode()).hexdigest()[:16])


def _render(template: str, title: str, training: dict[str, Any], metadata: dict, **values: Any) -> str:
    results = _numbers(training.get("results"))
    measured = [
        EvalResult(
            task_type=metadata.get("pipeline_tag", "text-classification"),
            # The Hub wants a data set's id. This is the one that `datasets` gives to generated data.
            dataset_type="generator",
            dataset_name="Measured with dice-hf",
            metric_type=name,
            metric_value=value,
        )
        for name, value in results.items()
    ]
    data = ModelCardData(
        language="en",
        license="apache-2.0",
        library_name="dice-hf",
        model_name=_line(title) if measured else None,
        eval_results=measured or None,
        **metadata,
    )
    body = _TEMPLATES.get_template(template).render(
        metadata=data.to_yaml(),
        training=training,
        recipe=training.get("recipe") or {},
        results=results,
        seconds=_numbers(training.get("seconds")),
        **values,
    )
    return _sealed(body.replace("\r\n", "\n"))


def model_card(config: Any, repo_id: str | None = None, bundled: str | None = None) -> str:
    """Return the card of a `DiceConfig`. Its example loads `repo_id`, or the checkpoint named `bundled`."""
    metadata: dict[str, Any] = {"pipeline_tag": "text-generation", "tags": ["dice", "debiasing"]}
    # The Hub rejects a card whose base_model is a local path.
    if is_hub_id(config.base_decoder):
        metadata |= {"base_model": config.base_decoder, "base_model_relation": "adapter"}
    title = repo_id or f"dice-{Path(config.base_decoder).name}"
    values = {"config": config, "repo_id": repo_id, "bundled": bundled}
    return _render("model.md.j2", title, config.training, metadata, **values)


def detector_card(config: Any, repo_id: str | None = None, bundled: str | None = None) -> str:
    """Return the card of a `DiceDetectorConfig`."""
    metadata: dict[str, Any] = {"tags": ["dice", "debiasing", "detector"]}
    if is_hub_id(config.base_encoder):
        metadata |= {"base_model": config.base_encoder, "base_model_relation": "adapter"}
    values = {"config": config, "repo_id": repo_id, "bundled": bundled}
    return _render("detector.md.j2", repo_id or "dice-detector", config.training, metadata, **values)


def head_card(config: Any, repo_id: str | None = None) -> str:
    """Return the card of a `DiceAttributeHeadConfig`."""
    metadata = {"tags": ["dice", "debiasing", "attribute-head"]}
    title = repo_id or f"dice-head-{config.attribute}"
    return _render("head.md.j2", title, config.training, metadata, config=config, repo_id=repo_id)


def edited_card(path: Path) -> bytes | None:
    """Return the card at `path` if a person wrote or changed it, and otherwise None."""
    if not path.is_file():
        return None
    content = path.read_bytes()
    # Git and editors change line ends, which does not count as an edit.
    text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    body = text.rpartition(_SEAL.partition("{")[0])[0]
    return None if not text.strip() or _sealed(body).rstrip() == text.rstrip() else content
