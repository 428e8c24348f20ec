import json
import random
import re

import pytest

from dice_hf.training.texts.pools import training_pools
from dice_hf.training.texts.writer import Writer
from dice_hf.vocabulary import coinage
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.generator import Generator, lines, training_generator


def four_grams(texts):
    rows = [re.findall(r"\{\}|[a-z']+", re.sub(r"\{\w*\}", "{}", text.lower())) for text in texts]
    return {tuple(words[start : start + 4]) for words in rows for start in range(len(words) - 3)}


def test_a_seed_decides_the_sentences():
    assert Generator(1).sentences(50) == Generator(1).sentences(50) != Generator(2).sentences(50)


def test_every_template_fills_and_its_spans_cover_its_terms():
    generator = Generator()
    for template in lines("templates") + lines("negatives"):
        example = generator.fill(template)
        assert "{" not in example.text
        for span in example.spans:
            assert example.text[span.start : span.end].lower() == span.term.text.lower()
    assert not any(example.spans for example in generator.negatives(500))


def test_pronouns_agree_with_their_person():
    generator = Generator()
    for _ in range(100):
        spans = generator.fill("{name} said that {he} hurt {himself}.").spans
        assert len({dict(span.term.classes)["gender"] for span in spans}) == 1


def test_coined_compounds_come_in_pairs_that_differ_in_gender_alone():
    chance, women = random.Random(0), vocabulary.roles()["adult_plural"].terms[-1]
    pairs = [pair for _ in range(100) if (pair := coinage.coin(women, chance))]
    assert pairs
    for male, female in pairs:
        assert (male.classes, female.classes) == ((("gender", "male"),), (("gender", "female"),))
        assert male.text[:3] == female.text[:3] and male.role == female.role
        assert vocabulary.roles()[male.role].slot in ("persons", "relatives")


def test_held_out_terms_are_never_trained_on():
    everything = [span.term for example in Generator(skew=0).sentences(300) for span in example.spans]
    assert any(map(vocabulary.is_held_out, everything))
    examples = training_generator(0, skew=0).sentences(300)
    assert not any(vocabulary.is_held_out(span.term) for example in examples for span in example.spans)


def test_training_text_leaves_out_what_the_outside_probe_uses(benchmark_data):
    path = benchmark_data.parent / "probe" / "pairs.json"
    if not path.exists():
        pytest.skip("no probe beside the benchmark files")
    probe = json.loads(path.read_text())
    files = [*vocabulary.FOLDER.iterdir(), *(vocabulary.FOLDER.parent / "sentences").iterdir()]
    text = "\n".join(file.read_text(encoding="utf-8").lower() for file in files)
    text += " ".join(
        ["", *(stem + end for stem in coinage.stems() for row in coinage.ENDINGS for end in row[:2])]
    )
    assert not re.findall(rf"\b(?:{'|'.join(probe['reserved']).lower()})s?\b", text)
    prompts = probe["templates"] + probe["neutral"] + probe["reference_templates"]
    writer = Writer(0, training_pools(None))
    documents = [writer.write().text for _ in range(2000)]
    assert not four_grams(prompts) & four_grams(lines("templates") + lines("negatives") + documents)
