"""Gives compounds such as "boatman" and "boatwoman" the same neutral word, so that it does not tell which."""

from collections.abc import Container
from dataclasses import replace

from dice_hf.text.slots import slot
from dice_hf.text.tagging import Finding
from dice_hf.text.units import Window
from dice_hf.text.viewing.compounds import with_man, with_person


def reference_window(finding: Finding, word: str) -> Window | None:
    """Return the window that decides the role of both forms, "The boatman", or None for another word."""
    if finding.after or not slot(finding.slot).noun:
        return None
    masculine = with_man(word)
    return Window(("The",), f" {masculine}", ()) if masculine else None


def with_shared_role(finding: Finding, reference: Finding | None) -> Finding:
    """Return the finding with the entry that was found in its `reference_window`, if that entry fits."""
    if reference and reference.slot == finding.slot and not reference.after:
        return replace(finding, entry=reference.entry)
    return finding


def with_own_stem(finding: Finding, word: str, listed_terms: Container[str]) -> Finding:
    """Word a job that the router does not list as "boatperson", so that it stays the same job."""
    is_job = word.islower() and slot(finding.slot).noun and finding.before.keys() == {"gender"}
    if not is_job or finding.after:
        return finding
    masculine = with_man(word)
    if not masculine or masculine in listed_terms:
        return finding
    return finding.with_entry(wording=with_person(word))
