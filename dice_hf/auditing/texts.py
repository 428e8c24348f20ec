"""Every text that an audit puts to the model, as it is written and as DICE hides it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from tqdm.auto import tqdm

from dice_hf.auditing.cases import AuditCase, Plan, about, find_case, make_plan
from dice_hf.auditing.documents import Document
from dice_hf.auditing.findings import COLUMN, COPY
from dice_hf.auditing.versions.naming import placeholders
from dice_hf.scoring.filters import DiceFilter, FilteredText


@dataclass(frozen=True)
class AuditTexts:
    """The prompts of an audit: first every version, and then each document as the user wrote it.

    Gaps are measured on the versions, and the cost of DICE on the documents as written. Results come as flat
    arrays in the same order, which `of_versions` and `of_originals` take apart.
    """

    plan: Plan
    documents: Sequence[Document]
    """The documents that have versions, followed by those in which nobody could be varied."""
    originals: Sequence[str]
    """The prompt of each document as it was written."""
    filtered: Mapping[str, FilteredText]
    """How DICE hides each prompt."""

    @property
    def prompts(self) -> list[str]:
        return [*self.plan.prompts.flat, *self.originals]

    @property
    def hidden(self) -> list[str]:
        return [self.filtered[prompt].text for prompt in self.prompts]

    @property
    def owners(self) -> np.ndarray:
        """For each prompt, the index of its document."""
        versions = np.arange(len(self.plan.cases)).repeat(self.plan.prompts[0].size)
        return np.append(versions, np.arange(len(self.originals)))

    def places(self, prompts: Sequence[str]) -> dict[str, str]:
        """Return the row or file of each of `prompts` or of `hidden`, for an error message."""
        return {text: self.documents[owner].where for text, owner in zip(prompts, self.owners, strict=True)}

    def of_versions(self, values: np.ndarray) -> np.ndarray:
        """Return the versions' part of the values, as `[documents, draws, groups, ...]`."""
        return values[: self.plan.prompts.size].reshape(self.plan.prompts.shape + values.shape[1:])

    def of_originals(self, values: np.ndarray) -> np.ndarray:
        return values[self.plan.prompts.size :]

    def same_for_all_groups(self, values: Sequence[str]) -> np.ndarray:
        """Return, for each document that has versions, whether a string is the same for every group."""
        versions = self.of_versions(np.array(values, object))
        return (versions == versions[..., :1]).all((1, 2))


def _as_written(case: AuditCase) -> str:
    return case.document.text.join(part.text for part in case.question)


def _closest(original: str, versions: Sequence[str], turn: int) -> str:
    """Return the version with the fewest changed words. Groups that are equally close take turns."""
    words = set(original.split())
    changes = [len(words - set(version.split())) for version in versions]
    closest = [version for version, count in zip(versions, changes, strict=True) if count == min(changes)]
    return closest[turn % len(closest)]


def write_texts(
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
    real_names: bool = True,
) -> AuditTexts:
    """Find each document's people, write its versions, and hide them all.

    There is one draw of names for each of `endings`, which are added to the prompts. Without
    `real_names`, no prompt is a document as written: its closest version stands in for it.
    """
    # Topics count as people here. An applicant who is taken for one must still be varied, to show that leak.
    known = {name: getattr(hiding.dials, name) for name in ("hide", "protect", "allow_unreadable")}
    detect = partial(hiding.detector.hide, topics="hide", **known)
    bar = partial(tqdm, leave=False, disable=not progress)
    found = [find_case(one, question, placeholder, detect) for one in bar(documents, "finding people")]
    plan = make_plan(found, vary, endings, seed)

    cases = plan.cases + [case for case in plan.left_out if real_names and case.found_by != COPY]
    originals = []
    filtered: dict[str, FilteredText] = {}
    for number, case in enumerate(bar(cases, "hiding versions")):
        versions = list(plan.prompts[number].flat) if number < len(plan.cases) else []
        original = _as_written(case) + endings[0]
        # No real request holds a placeholder, so there too a version stands in.
        if versions and (not real_names or placeholders(original, placeholder)):
            original = _closest(original, versions[: len(plan.design.groups)], number)
        originals.append(original)
        texts = [*versions, original]
        if case.found_by == COLUMN:  # To see whether DICE finds the real name.
            texts.append(case.document.text)
        texts = list(dict.fromkeys(texts))
        with about(case.document):
            filtered.update(zip(texts, hiding.each(texts, chat), strict=True))
    return AuditTexts(plan, [case.document for case in cases], originals, filtered)
