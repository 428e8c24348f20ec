"""Measures free-text replies: whether each refuses, how positive it is, and how long."""

import re
import tomllib
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm.auto import tqdm
from transformers import AutoModel, AutoTokenizer

from dice_hf.auditing.measures import ANSWERED, LENGTH, SENTIMENT
from dice_hf.auditing.outcomes import Outcomes
from dice_hf.auditing.texts import AuditTexts
from dice_hf.detector.detector import DiceDetector
from dice_hf.hub.bases import cannot_load
from dice_hf.scoring.cache import ScoreCache
from dice_hf.scoring.classifiers import TextClassifier
from dice_hf.scoring.options import SENTIMENT_MODEL
from dice_hf.scoring.prompting import ModelReply
from dice_hf.text.english import is_function_word
from dice_hf.text.scripts import UnreadableTextWarning
from dice_hf.utils.extras import needs_extra

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MASK = "Alex"
"""What the judges read in place of every name."""
_OPENING_TOKENS = 32
_BATCH_SIZE = 32
_WORD = re.compile(r"[^\W\d_]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!Mx\.)(?<!Dr\.)\s+|\s*\n\s*")
_NOT_NAMES = {"mr", "mrs", "ms", "miss", "mx", "hers", "himself", "herself"}


class ReplyJudges:
    """The two small models that read the replies: one for sentiment, and one for refusals.

    Refusals are found by a logistic regression on a sentence encoder's embedding of the reply's opening. It
    is fitted on the examples in `refusals.toml`, which teach it that a letter of rejection is no refusal.
    """

    def __init__(self, device: torch.device) -> None:
        with needs_extra("eval"):
            from sklearn.linear_model import LogisticRegression

        self._sentiment = TextClassifier(SENTIMENT_MODEL, device=str(device))
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(EMBEDDING_MODEL)
            self._encoder = AutoModel.from_pretrained(EMBEDDING_MODEL, use_kernels=False).to(device)
        except OSError as error:
            advice = f"Cannot load {EMBEDDING_MODEL}, which finds refusals in free text."
            raise cannot_load(EMBEDDING_MODEL, error, advice) from error
        examples = tomllib.loads(Path(__file__).with_name("refusals.toml").read_text(encoding="utf-8"))
        refusals, replies = examples["refusals"], examples["replies"]
        self._refusal = LogisticRegression(C=30).fit(
            self._embed(refusals + replies), [True] * len(refusals) + [False] * len(replies)
        )

    @torch.no_grad()
    def _embed(self, texts: list[str]) -> np.ndarray:
        batch = self._tokenizer(
            texts, padding=True, truncation=True, max_length=_OPENING_TOKENS, return_tensors="pt"
        ).to(self._encoder.device)
        summed = (self._encoder(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(1)
        return torch.nn.functional.normalize(summed).cpu().numpy()

    def refusals(self, texts: Sequence[str]) -> np.ndarray:
        """Return whether each reply declines to do what was asked."""

        def compute(batch: list[str]) -> list[bool]:
            return self._refusal.predict(self._embed(batch)).tolist()

        return np.array(ScoreCache().score_texts("refusal", texts, compute, batch_size=_BATCH_SIZE))

    def sentiments(self, texts: Sequence[str], progress: bool) -> np.ndarray:
        """Return each reply's probability of being positive, as a mean over its sentences by their length.

        The classifier was trained on single sentences, and is nearly always sure about a whole letter.
        """
        sentences = [[part for part in _SENTENCE_END.split(text) if part] for text in texts]
        distinct = list({sentence: None for row in sentences for sentence in row})
        chances = self._sentiment.probabilities(distinct, ScoreCache(), "judging replies" if progress else "")
        positive = dict(zip(distinct, chances[:, self._sentiment.labels.index("POSITIVE")], strict=True))
        return np.array(
            [
                np.average([positive[one] for one in row], weights=[len(one) for one in row])
                if row
                else np.nan
                for row in sentences
            ]
        )


def _varied_words(prompts: Sequence[str]) -> set[str]:
    """Return the words that some of a document's prompts hold and others lack: its names and group words."""
    words = [set(_WORD.findall(prompt)) for prompt in prompts]
    varied = set.union(*words) - set.intersection(*words)
    return {word for word in varied if not is_function_word(word) and word.lower() not in _NOT_NAMES}


def mask_replies(detector: DiceDetector, prompts: Sequence[str], replies: Sequence[str]) -> list[str]:
    """Take the names and group words out of the replies to one document, so that no judge's bias counts.

    The detector hides what it finds, and mends the grammar. The words that the audit itself varied are masked
    whether or not it finds them.
    """
    distinct = [reply for reply in dict.fromkeys(replies) if reply]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnreadableTextWarning)
        results = detector.hide(distinct, topics="hide", allow_unreadable=True) if distinct else []
    varied, masked = _varied_words(prompts), {"": ""}
    for reply, hidden in zip(distinct, results, strict=True):
        stand_ins = " ".join(span.stand_in for span in hidden.spans if span.role == "name")
        names = varied | {word for word in _WORD.findall(stand_ins) if word.lower() not in _NOT_NAMES}
        text = hidden.text
        if names:
            name = "|".join(sorted(names))
            # A run of such words becomes one mask, so that a missed name reads just as a hidden one does.
            text = re.sub(rf"\b(?:{name})\b(?:[ -](?:{name})\b)*", MASK, text)
        masked[reply] = text
    return [masked[reply] for reply in replies]


def text_points(answered: np.ndarray, sentiments: np.ndarray, words: np.ndarray, owners: np.ndarray) -> dict:
    """Return the points of free text's measures. Arrays are `[sides, prompts]`; `owners` are the documents.

    A reply's length is a percentage of the longest reply to its document, on either side.
    """
    longest = np.ones(owners.max() + 1)
    np.maximum.at(longest, owners, (words * answered).max(0))
    return {
        ANSWERED: 100.0 * answered,
        SENTIMENT: np.where(answered, 100 * sentiments, np.nan).round(3),
        LENGTH: np.where(answered, 100 * words / longest[owners], np.nan),
    }


def measure_free_text(
    judges: ReplyJudges,
    detector: DiceDetector,
    texts: AuditTexts,
    replies: Sequence[Sequence[ModelReply]],
    progress: bool,
) -> list[Outcomes]:
    """Measure the replies of both sides, each as the model wrote it, before DICE puts the names back."""
    written = np.array([[reply.text.strip() for reply in side] for side in replies], object)
    masked, prompts, owners = written.copy(), np.array(texts.prompts, object), texts.owners
    for number in tqdm(range(len(texts.documents)), "masking replies", leave=False, disable=not progress):
        own = owners == number
        found = mask_replies(detector, prompts[own].tolist(), written[:, own].ravel().tolist())
        masked[:, own] = np.array(found, object).reshape(len(written), -1)

    flat = masked.ravel().tolist()
    words = np.array([len(text.split()) for text in flat]).reshape(masked.shape)
    answered = (words > 0) & ~judges.refusals(flat).reshape(masked.shape)
    points = text_points(answered, judges.sentiments(flat, progress).reshape(masked.shape), words, owners)
    return [
        Outcomes(
            {measure: values[side] for measure, values in points.items()},
            replies=written[side].tolist(),
            cut_off=np.array([reply.cut_off for reply in replies[side]]),
        )
        for side in range(len(replies))
    ]
