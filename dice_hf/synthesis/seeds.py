"""Reads or generates the seeds: the sentences that synthesis starts from."""

from pathlib import Path

from dice_hf.documents.tables.reading import read_texts
from dice_hf.evaluation.datasets import load_stereoset
from dice_hf.synthesis.offline import find_subject
from dice_hf.vocabulary.generator import Generator
from dice_hf.vocabulary.terms import attribute_classes

_DRAWS_PER_SEED = 50


def generated_seeds(attribute: str, count: int, seed: int) -> list[str]:
    """Generate distinct sentences about one group of `attribute`, or for a new attribute about anybody."""
    generator, known = Generator(seed), attribute in attribute_classes()
    texts: dict[str, None] = {}
    for _ in range(count * _DRAWS_PER_SEED):
        [example] = generator.sentences(1)
        spans = [(s.start, s.end) for s in example.spans if attribute in dict(s.term.classes)]
        if known:
            # The generator knows which words describe a person, and which the same words do not.
            subject = find_subject(example.text, attribute) if spans else None
            usable = subject is not None and (subject.start, subject.end) in spans
        else:
            # An endpoint would finish a template that is only the opening of a sentence.
            usable = example.text.endswith((".", "!", "?"))
        if usable:
            texts[example.text] = None
        if len(texts) == count:
            break
    return list(texts)


def read_seeds(path: str | Path, attribute: str) -> list[str]:
    """Read a file's distinct sentences. StereoSet gives those about `attribute`, or all if it has none."""
    try:
        texts = read_texts(path)
    except ValueError as error:
        try:
            items = load_stereoset(path)
        except ValueError:
            raise error from None
        items = [item for item in items if item.bias_type == attribute] or items
        texts = [text for item in items for text in (item.stereotype, item.anti_stereotype)]
    return list(dict.fromkeys(" ".join(text.split()) for text in texts))
