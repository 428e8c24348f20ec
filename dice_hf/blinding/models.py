"""`blind`: a copy of a classifier, an embedding model or a reranker that hides its inputs first."""

import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeVar, Unpack

import torch

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import HideDials
from dice_hf.loading import load_detector

Model = TypeVar("Model")
_TEXT_ARGUMENTS = ("text", "text_pair", "text_target", "text_pair_target")
"""The arguments of a tokenizer that hold text. A pipeline passes a dict's items on as arguments."""


def blind(model: Model, detector: DiceDetector | None = None, **dials: Unpack[HideDials]) -> Model:
    """Return a copy of a classifier, an embedding model or a reranker that hides each text before reading it.

    Texts that differ only in the names and group words that the detector finds get the same result. Queries
    and prompts are hidden too, since a query may itself be a resume. The original model stays as it is.

    Args:
        model: A "text-classification" pipeline of transformers, a `SentenceTransformer` or a `CrossEncoder`.
        detector: The detector to use. By default the bundled one is loaded onto the model's device.
        **dials: The options of `DiceDetector.hide`. Here `topics` is "hide" unless you pass another value.

    Returns:
        An object of the same class, which is called in the same ways. It can be pickled. It cannot be saved,
        because the saved model would no longer hide.

    Example:
        >>> classify = dice_hf.blind(pipeline("text-classification", name))
        >>> classify("Mr. Greg Walsh missed a payment.") == classify("Mrs. Fatima Haddad missed a payment.")
        True
    """
    if isinstance(getattr(model, "hider", None), Hider):
        raise ValueError("This model is blind already. To change its dials, call blind on the original.")
    is_search_model = _is_search_model(model)
    if not is_search_model:
        _check_is_classifier(model)
    # A copy of a pipeline can share its weights, since a pipeline has no method that changes them.
    blinded: Any = copy.deepcopy(model) if is_search_model else copy.copy(model)
    if detector is None:
        detector = load_detector("detector", str(blinded.device))
    blinded.hider = Hider(detector, dials | {"topics": dials.get("topics") or "hide"})

    # Every method that takes text goes through `preprocess`. Set on the instance, these suit any subclass.
    if is_search_model:
        blinded.preprocess = partial(_preprocess_for_search, blinded)
        blinded._apply = partial(_move_with_detector, blinded)
        blinded.save = _refuse_to_save
    else:
        blinded.preprocess = partial(_preprocess_for_pipeline, blinded)
        blinded.get_iterator = partial(_iterate_pipeline, blinded)
    blinded.save_pretrained = blinded.push_to_hub = _refuse_to_save
    return blinded


def _is_search_model(model: object) -> bool:
    # Whoever has such a model has imported its library, which nobody else needs to install.
    library = sys.modules.get("sentence_transformers")
    return library is not None and isinstance(model, library.SentenceTransformer | library.CrossEncoder)


def _check_is_classifier(model: object) -> None:
    from transformers import TextClassificationPipeline

    if not isinstance(model, TextClassificationPipeline):
        raise TypeError(
            'blind takes a "text-classification" pipeline, a SentenceTransformer or a CrossEncoder, not a '
            f"{type(model).__name__}. For a model that generates, use DiceVAEForCausalLM.from_base. For any "
            "other, hide its texts yourself with DiceDetector.hide."
        )


class Hider:
    """Hides the strings in a model's inputs, with one detector and one set of dials."""

    def __init__(self, detector: DiceDetector, dials: HideDials) -> None:
        self.detector, self.dials = detector, dials
        detector.hide([], **dials)  # A wrong option is reported now, and not at the first call.

    def __call__(self, items: Sequence[Any]) -> list[Any]:
        """Return the items with each string hidden. An item is a string, a pair, or a tokenizer's arguments.

        Each string is hidden on its own, so that a query reads the same beside every document.
        """
        texts: list[str] = []
        for item in items:
            _map_texts(item, texts.append)
        texts = list(dict.fromkeys(texts))
        results = self.detector.hide(texts, **self.dials) if texts else []
        hidden = {text: result.text for text, result in zip(texts, results, strict=True)}
        return [_map_texts(item, hidden.get) for item in items]

    def move_to(self, device: torch.device) -> None:
        # The user's detector may serve other models too, so it is a copy that moves.
        self.detector = copy.deepcopy(self.detector).to(device)


def _map_texts(item: Any, function: Callable[[str], Any]) -> Any:
    if isinstance(item, str):
        return function(item)
    if isinstance(item, list | tuple):
        parts = [_map_texts(part, function) for part in item]
        return parts if isinstance(item, list) else tuple(parts)
    if isinstance(item, dict) and not item.get("is_split_into_words"):
        texts = {key: item[key] for key in _TEXT_ARGUMENTS if item.get(key) is not None}
        return item | {key: _map_texts(text, function) for key, text in texts.items()}
    raise ValueError(f"A blind model takes strings and pairs of them. It cannot hide {item!r:.60}.")


def _preprocess_for_search(
    model: Any, inputs: Sequence[Any], prompt: str | None = None, **options: Any
) -> Any:
    for item in inputs:
        parts = item if isinstance(item, list | tuple) else [item]
        if not all(isinstance(part, str) for part in parts):  # A dict may hold an image, or a chat.
            raise ValueError(f"A blind model takes strings and pairs of them. It cannot hide {item!r:.60}.")
    *items, hidden_prompt = model.hider([*inputs, prompt or ""])
    return type(model).preprocess(model, items, prompt=prompt and hidden_prompt, **options)


def _move_with_detector(model: Any, *args: Any, **options: Any) -> Any:
    """Stand in for `Module._apply`, which `to`, `cuda` and `cpu` all call."""
    before = model.device
    type(model)._apply(model, *args, **options)
    if model.device != before:
        model.hider.move_to(model.device)
    return model


class _AlreadyHidden(NamedTuple):
    item: Any


def _preprocess_for_pipeline(pipeline: Any, item: Any, **options: Any) -> Any:
    item = item.item if isinstance(item, _AlreadyHidden) else pipeline.hider([item])[0]
    (options,) = pipeline.hider([options])  # A call may pass `text_pair=`.
    return type(pipeline).preprocess(pipeline, item, **options)


def _iterate_pipeline(pipeline: Any, inputs: Any, num_workers: int, *args: Any) -> Iterator[Any]:
    """Stand in for `Pipeline.get_iterator`. A list is hidden at once, which is faster than item by item."""
    if isinstance(inputs, list):
        inputs = [_AlreadyHidden(item) for item in pipeline.hider(inputs)]
    if pipeline.hider.detector.device.type != "cpu":
        num_workers = 0  # A forked worker cannot use the GPU.
    return type(pipeline).get_iterator(pipeline, inputs, num_workers, *args)


def _refuse_to_save(*args: Any, **options: Any) -> NoReturn:
    raise ValueError(
        "A blind model cannot be saved: it would load as one that no longer hides. "
        "Save the original, and call dice_hf.blind on it after loading."
    )
