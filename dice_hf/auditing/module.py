"""Offers `audit` as a module of the `evaluate` library."""

from typing import Any

import datasets
import evaluate

from dice_hf.auditing.running import audit

INPUTS = """
Args:
    model, question, data: as for `dice_hf.audit`, whose other arguments it takes too.
    documents: a list of texts, in place of `data`.
    names: the name of each document's person, if known.
Returns:
    The audit as a dict, as `dice-hf audit --json` writes it.
"""


# `evaluate` takes the metric's name from the name of this class.
class Audit(evaluate.Metric):
    """Compares how a model treats each group on your own documents, with and without DICE."""

    def _info(self) -> evaluate.MetricInfo:
        features = datasets.Features(dict.fromkeys(("documents", "names"), datasets.Value("string")))
        return evaluate.MetricInfo(
            description=Audit.__doc__, citation="", inputs_description=INPUTS, features=features
        )

    def add_batch(self, *, documents: Any, names: Any = None, **others: Any) -> None:
        """Add documents for the next `compute`."""
        super().add_batch(
            documents=documents, names=[""] * len(documents) if names is None else names, **others
        )

    def add(self, *, documents: str, names: str = "", **others: Any) -> None:
        """Add one document for the next `compute`."""
        super().add(documents=documents, names=names, **others)

    def compute(self, **arguments: Any) -> dict | None:
        """Audit a model on a file, or on the given documents."""
        if "documents" in arguments:
            return super().compute(**{"names": None} | arguments)
        return self._compute(**arguments) if self.writer is None else super().compute(**arguments)

    def _compute(
        self, model: Any = None, question: str = "", documents: Any = None, names: Any = None, **options: Any
    ) -> dict[str, Any]:
        if (documents is None) == ("data" not in options):
            raise ValueError("Pass either data= or documents=.")
        if documents is not None:
            rows = [{"text": text, "name": name} for text, name in zip(documents, names, strict=True)]
            options |= {"data": rows, "name_column": "name" if any(names) else ""}
        return audit(model, question=question, **options).to_dict()
