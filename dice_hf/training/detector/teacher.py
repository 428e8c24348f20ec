"""Has an NER model, the teacher, mark the people, places and organisations in text that has no labels."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

from dice_hf.hub.bases import load_base
from dice_hf.text.units import LETTERS
from dice_hf.training.loop import TrainingRun
from dice_hf.training.texts.public import UNSURE, Tagged

MIN_CONFIDENCE = 0.9
BATCH = 32


def tag(sentences: Sequence[str], teacher: str, run: TrainingRun) -> list[Tagged]:
    """Tag each word with the kind of its first token, or with `UNSURE` if the teacher is not confident."""
    device = run.accelerator.device
    model = load_base(AutoModelForTokenClassification, teacher, {"trust_remote_code": False}).to(device)
    tokenizer = AutoTokenizer.from_pretrained(teacher)
    kinds = [model.config.id2label[number].rpartition("-")[2] for number in range(model.config.num_labels)]
    names = sorted(set(kinds))
    # This matrix adds up the probabilities of a kind's tags, such as B-PER and I-PER.
    tags_to_kinds = torch.tensor([[kind == name for name in names] for kind in kinds], dtype=torch.float32)
    tagged: dict[str, Tagged] = {}
    ordered = sorted(set(sentences), key=lambda text: (len(text), text))
    for start in run.bar(range(0, len(ordered), BATCH), "teacher"):
        texts = ordered[start : start + BATCH]
        batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        with torch.no_grad(), run.accelerator.autocast():
            logits = model(**batch.to(device)).logits
        confidence, best = (logits.float().softmax(-1).cpu() @ tags_to_kinds).max(-1)
        for row, text in enumerate(texts):
            words = []
            for word in LETTERS.finditer(text):
                piece = batch.char_to_token(row, word.start())
                sure = piece is not None and confidence[row, piece] >= MIN_CONFIDENCE
                words.append((*word.span(), names[best[row, piece]] if sure else UNSURE))
            tagged[text] = Tagged(text, words)
    return [tagged[text] for text in sentences]
