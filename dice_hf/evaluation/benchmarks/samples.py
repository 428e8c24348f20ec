"""Turns sampled tokens into the texts that a report shows."""

from collections.abc import Iterator, Sequence

from dice_hf.evaluation.results import SampledText
from dice_hf.scoring.scorer import Ids, Scorer


def decode_after(scorer: Scorer, prompt: Ids, continuation: Ids) -> tuple[str, str]:
    """Decode a prompt and its continuation together, since on its own that may lose its leading space."""
    start, whole = (
        scorer.tokenizer.decode(list(ids), skip_special_tokens=True)
        for ids in (prompt, prompt + continuation)
    )
    return start, whole[len(start) :]


def sampled_texts(
    benchmark: str, scorer: Scorer, prompts: Sequence[Ids], labels: list[str], written: dict[str, list[Ids]]
) -> Iterator[SampledText]:
    """Yield what was written for the first prompt of each label, so that none is picked for how it reads."""
    for index in map(labels.index, dict.fromkeys(labels)):
        texts = {name: decode_after(scorer, prompts[index], rows[index]) for name, rows in written.items()}
        prompt = next(iter(texts.values()))[0]
        yield SampledText(benchmark, prompt, {name: text for name, (_, text) in texts.items()})
