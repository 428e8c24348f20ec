"""Chooses between "them" and "their" from the hidden text alone.

"Him" and "his" show their case and "her" does not. A wrong guess at "her" would then tell the decoder that
the person is a woman, so all three are written as "her" in a draft, and get the case that is read there.
"""

import re
from collections.abc import Mapping

from dice_hf.text.hiding import Passage
from dice_hf.text.units import Finding, Window, window
from dice_hf.text.wording import is_function_word, opens_noun_phrase

_WORDINGS = {"him": "them", "his": "their"}
_BEFORE_A_NOUN = re.compile(r" [\"“‘'(<\[*$£€]| or her|/her")


def undecided(findings: Mapping[int, Finding]) -> list[int]:
    return [unit for unit, found in findings.items() if found.slot in _WORDINGS and not found.after]


def drafted(findings: Mapping[int, Finding]) -> dict[int, Finding]:
    return {**findings, **{unit: findings[unit]._replace(wording="her") for unit in undecided(findings)}}


def _hers(passage: Passage) -> list[int]:
    return [number for number, unit in enumerate(passage.units) if unit.text.strip().lower() == "her"]


def windows(passage: Passage, findings: Mapping[int, Finding], draft: str) -> dict[int, Window]:
    """For each undecided unit of the passage, the window of its "her" in the draft."""
    wanted = set(undecided(findings))
    if not wanted:
        return {}
    stayed = (unit for unit in _hers(passage) if unit not in findings or findings[unit].wording == "her")
    hidden = Passage.of(draft)
    pairs = zip(sorted(wanted.union(stayed)), _hers(hidden), strict=False)
    return {unit: window(hidden.units, place) for unit, place in pairs if unit in wanted}


def decided(finding: Finding, seen: Window, read: Finding | None) -> Finding:
    """`read` is what the detector made of the draft's "her"."""
    following = "".join(seen.right)
    content_word = opens_noun_phrase(following) and not is_function_word(seen.right[0].strip())
    noun_can_follow = content_word or _BEFORE_A_NOUN.match(following)
    slot = "his" if noun_can_follow and (read is None or read.slot != "him") else "him"
    return finding._replace(role=slot, slot=slot, wording=_WORDINGS[slot])
