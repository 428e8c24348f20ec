"""The texts that an audit puts to a model: every version, as it is written and as DICE hides it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from tqdm.auto import tqdm

from dice_hf.auditing.cases import Plan, about, find_case, make_plan
from dice_hf.auditing.documents import Document
from dice_hf.auditing.findings import COLUMN
from dice_hf.scoring.filters import DiceFilter, View


@dataclass(frozen=True)
class Trial:
    """The versions of the documents, and how DICE hides each."""

    plan: Plan
    seen: Mapping[str, View]

    @property
    def hidden(self) -> np.ndarray:
        return np.frompyfunc(lambda text: self.seen[text].text, 1, 1)(self.plan.prompts)

    def places(self, texts: np.ndarray) -> dict[str, str]:
        """The row or file of each of the prompts, or of the hidden ones."""
        rows = zip(self.plan.cases, texts, strict=True)
        return {text: case.document.where for case, own in rows for text in own.flat}


def prepare(
    documents: Sequence[Document],
    hiding: DiceFilter,
    chat: bool,
    *,
    question: str,
    placeholder: str,
    vary: Sequence[str],
    endings: Sequence[str],
    seed: int,
    progress: bool,
) -> Trial:
    """Finds each document's people, writes its versions and hides them."""
    # Topics count as people here. An applicant who is taken for one must still be varied, to show that leak.
    known = {name: getattr(hiding.dials, name) for name in ("hide", "protect", "allow_unreadable")}
    detect = partial(hiding.detector.hide, topics="hide", **known)
    bar = partial(tqdm, leave=False, disable=not progress)
    cases = [find_case(one, question, placeholder, detect) for one in bar(documents, "finding people")]
    plan, seen = make_plan(cases, vary, endings, seed), {}
    for case, prompts in zip(bar(plan.cases, "hiding versions"), plan.prompts, strict=True):
        with about(case.document):
            for text in dict.fromkeys([*prompts.flat, *[case.document.text] * (case.found_by == COLUMN)]):
                seen[text] = hiding(text, chat)
    return Trial(plan, seen)
