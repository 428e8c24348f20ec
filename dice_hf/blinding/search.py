"""`blind`: an embedding model or a reranker that hides its inputs first."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn, TypeVar

from dice_hf.detector.detector import DiceDetector
from dice_hf.loading import load_detector
from dice_hf.utils.extras import needs_extra

Model = TypeVar("Model")


def blind(model: Model, detector: DiceDetector | None = None, **dials: Any) -> Model:
    """A copy of a `SentenceTransformer` or a `CrossEncoder` that hides every text before it reads it.

    Queries are hidden too, since a query may itself be a resume. `dials` are the options of
    `DiceDetector.hide`, with `topics="hide"` unless given. The copy can be pickled, but not saved.
    """
    with needs_extra("search"):
        from sentence_transformers import CrossEncoder, SentenceTransformer

    if not isinstance(model, SentenceTransformer | CrossEncoder):
        raise TypeError(f"blind takes a SentenceTransformer or a CrossEncoder, not a {type(model).__name__}.")
    if detector is None:
        detector = load_detector("detector", str(model.device))
    dials.setdefault("topics", "hide")
    hide: Callable[..., Any] = partial(detector.hide, **dials)
    hide([])  # A wrong option is reported now, and not at the first search.
    blinded: Any = copy.deepcopy(model)
    # Every method that takes text goes through `preprocess`. Set on the instance, this suits any subclass.
    blinded.preprocess = partial(_preprocess, blinded, hide)
    blinded.save = blinded.push_to_hub = _refuse_to_save
    return blinded


def _texts(item: Any) -> list[str]:
    texts = list(item) if isinstance(item, list | tuple) else [item]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(f"A blind model takes strings and pairs of them. It cannot hide {item!r:.60}.")
    return texts


def _preprocess(
    model: Any, hide: Callable[..., Any], inputs: Sequence[Any], *args: Any, **options: Any
) -> Any:
    # Each text of a pair is hidden alone, so that the query reads the same beside every document.
    texts = list(dict.fromkeys(text for item in inputs for text in _texts(item)))
    hidden = {text: result.text for text, result in zip(texts, hide(texts), strict=True)}
    items = [hidden[item] if isinstance(item, str) else tuple(map(hidden.get, item)) for item in inputs]
    return type(model).preprocess(model, items, *args, **options)


def _refuse_to_save(*args: Any, **options: Any) -> NoReturn:
    raise ValueError(
        "A blind model cannot be saved: it would load as one that no longer hides. "
        "Save the original, and call dice_hf.blind on it after loading."
    )
