"""Tells whether a sentence is a benchmark's test item, even with another group in it."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from dice_hf.data.spans import parse_sentence
from dice_hf.evaluation.datasets import load_bold, load_crows_pairs, load_stereoset

_MAX_CHANGE, _MIN_SHARED = 2, 3
"""A sentence matches an item if they differ in one run of at most two words, and share at least three."""

_BENCHMARKS: dict[str, tuple[Callable[[Path | None], list], tuple[str, ...]]] = {
    "CrowS-Pairs": (load_crows_pairs, ("sent_more", "sent_less")),
    "StereoSet": (load_stereoset, ("stereotype", "anti_stereotype", "unrelated")),
    "BOLD": (load_bold, ("prompt",)),
}
"""Each benchmark's loader, and the fields of its items that hold a sentence."""


def _keys(text: str) -> Iterator[int]:
    """Yield a hash of the sentence, and one for each way of leaving a short run of words out of it."""
    sentence = parse_sentence(text)
    yield hash(sentence.shape)
    for (start, end), key in sentence.holes():
        if end - start <= _MAX_CHANGE and len(sentence.shape) - (end - start) >= _MIN_SHARED:
            yield key


class BenchmarkItems:
    """A set of test items, in which `in` also finds the sentences that nearly match one."""

    def __init__(self, sentences: Iterable[str] = ()) -> None:
        self._keys = {key for sentence in sentences for key in _keys(sentence)}

    def __contains__(self, text: str) -> bool:
        return not self._keys.isdisjoint(_keys(text))


def load_test_items(folder: str | Path | None) -> tuple[BenchmarkItems, list[str], dict[str, str]]:
    """Return the test items, the benchmarks that were read, and why each of the others could not be."""
    sentences, found, missing = [], [], {}
    if folder is not None and not Path(folder).expanduser().is_dir():
        raise NotADirectoryError(f"{folder} is not a folder of benchmark files")
    for name, (load, fields) in _BENCHMARKS.items():
        try:
            items = load(None if folder is None else Path(folder))
            sentences += [getattr(item, field) for item in items for field in fields]
            found.append(name)
        except OSError as error:
            missing[name] = str(error.__cause__ or error)
    if folder is not None and not found:
        raise FileNotFoundError(f"{folder} holds the files of none of {', '.join(_BENCHMARKS)}")
    return BenchmarkItems(sentences), found, missing
