"""`FlowRunner`: runs the detector for one call of `hide` or `generate`, and caches its results.

text --reading.py--> latents --deciding.py--> tags and findings --compounds.py--> final wordings
"""

from collections.abc import Callable, Sequence
from functools import cached_property

from torch import nn

from dice_hf.detector import compounds
from dice_hf.detector.deciding import Decider
from dice_hf.detector.dials import Dials
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.purposes import choose_purpose, purpose_rows
from dice_hf.detector.reader import Reader
from dice_hf.detector.reading import TagReader, passage_rows, tagged_units
from dice_hf.detector.roles import Router
from dice_hf.detector.screening import Screen
from dice_hf.detector.space import LatentSpace
from dice_hf.detector.span_heads import SpanHeads
from dice_hf.detector.stored import FrozenScreen, with_names_joined
from dice_hf.text.slots import slot
from dice_hf.text.tagging import NO_TAG, Finding, Tag
from dice_hf.text.units import Passage, Unit, Window, window


class FlowRunner:
    """Tags texts and single words under the dials of one call. It never reads the same thing twice."""

    follows_autocast = False
    """Whether the encoder runs under the caller's autocast. By default it runs in fp32, so results repeat."""

    def __init__(
        self,
        encoder: SpanEncoder,
        latent: LatentSpace,
        router: Router,
        topic_head: nn.Module | None,
        dials: Dials,
        span_heads: SpanHeads | None = None,
        name_threshold: float = 0.0,
    ) -> None:
        """`name_threshold` is the detector's own, which the dial of that name overrides."""
        self.encoder, self.latent, self.router, self.dials = encoder, latent, router, dials
        self._attributes, self._has_span_heads = dials.target.attributes, span_heads is not None
        decider = Decider(latent, router, topic_head, dials, name_threshold)
        self._reading = TagReader(encoder, latent.posterior, span_heads, decider, self.follows_autocast)
        self.pause: Callable[[], object] = lambda: None
        """Called between forward passes. The server sets it, to let a short request in or to cancel."""

    def words(self, windows: Sequence[Window]) -> list[Finding | None]:
        """Return the finding for each window's word, or None where the word stays. Word scope calls this."""
        if not self._attributes:
            return [None] * len(windows)
        tags = zip(windows, self._tag_windows(windows), strict=True)
        found = {one: (tag.finding, one.word) for one, tag in tags if tag.finding}
        findings = dict(zip(found, self._with_shared_roles(list(found.values())), strict=True))
        return [findings.get(one) for one in windows]

    def tag(self, passages: Sequence[Passage]) -> list[dict[int, Tag]]:
        """Return each passage's tags by the index of their units. Units with `NO_TAG` are left out."""
        self.pause()
        if not (self._attributes or self._has_span_heads):
            return [{} for _ in passages]
        tagged = [
            {unit: tag for unit, tag in tags.items() if tag != NO_TAG}
            for tags in self._tag_passages(passages)
        ]
        self._finish_findings(passages, tagged)
        return tagged if self._has_span_heads else list(map(with_names_joined, passages, tagged))

    def purposes(self, passages: Sequence[Passage]) -> list[str]:
        """Return the purpose of each message, or "" where it is in doubt and nothing may be kept."""
        if not (self._has_span_heads and isinstance(self.encoder, Reader)):
            return ["other"] * len(passages)
        messages = [purpose_rows(self.encoder, passage) for passage in passages]
        read = self._reading.purposes([row for rows in messages for row in rows], self.pause)
        return [choose_purpose(read[outline], [read[row] for row in parts]) for outline, *parts in messages]

    def is_ordinary(self, word: str) -> bool:
        """Return whether the word is common, which is taken to mean that the encoder has one piece for it."""
        return len(self.encoder.pieces(word)) == 1 and word.isascii()

    @cached_property
    def _screen(self) -> Screen | FrozenScreen:
        if isinstance(self.encoder, Reader):
            return Screen(self.encoder, self.latent, self._attributes)
        return FrozenScreen(self.encoder, self.latent, self._attributes)

    def _tag_windows(self, windows: Sequence[Window]) -> list[Tag]:
        if not windows:
            return []
        suspects = self._screen.suspects(one.word for one in windows)
        tags = self._reading.tag_windows([one for one in windows if one.word in suspects], self.pause)
        return [tags.get(one, NO_TAG) for one in windows]

    def _tag_passages(self, passages: Sequence[Passage]) -> list[dict[int, Tag]]:
        if not isinstance(self.encoder, Reader):
            # A detector without an adapter reads each word in a window of its own.
            units = [tagged_units(passage) for passage in passages]
            pairs = zip(passages, units, strict=True)
            tags = iter(self._tag_windows([window(one.units, unit) for one, own in pairs for unit in own]))
            return [{unit: next(tags) for unit in own} for own in units]

        cut_passages = [passage_rows(self.encoder, passage) for passage in passages]
        all_rows = [row for rows, _ in cut_passages for row in rows]
        will_read_purposes = self.dials.purpose == "auto" and self.dials.topics != "hide"
        tags_by_row = self._reading.tag_rows(all_rows, self.pause, will_read_purposes)
        tagged = []
        for rows, words in cut_passages:
            in_order = [tag for row in rows for tag in tags_by_row[row]]
            tagged.append({unit: in_order[index] for unit, index in words.items()})
        return tagged

    def _finish_findings(self, passages: Sequence[Passage], tagged: Sequence[dict[int, Tag]]) -> None:
        """Drop the findings that cannot be right, and give the others their final wording, in place."""
        places, found = [], []
        for passage, tags in zip(passages, tagged, strict=True):
            for unit, tag in tags.items():
                if tag.finding and self._is_plausible(tag.finding, passage.units[unit]):
                    places.append((tags, unit))
                    found.append((tag.finding, passage.units[unit].text))
                elif tag.finding:
                    tags[unit] = tag._replace(finding=None)
        shared = self._with_shared_roles(found)
        for (tags, unit), (_, word), finding in zip(places, found, shared, strict=True):
            tags[unit] = tags[unit]._replace(
                finding=compounds.with_own_stem(finding, word, self.router.terms)
            )

    def _is_plausible(self, finding: Finding, unit: Unit) -> bool:
        if not unit.is_word:
            return slot(finding.slot).digits and unit.text[-1].isdecimal()
        owner = finding.entry.owner
        if owner and not self.latent.head(owner).config.optional:
            # A head that a user added has seen few words in context, so the word alone must show the group.
            return bool(self._screen.suspects([unit.text]))
        return True

    def _with_shared_roles(self, found: Sequence[tuple[Finding, str]]) -> list[Finding]:
        """Return the findings of these words, with one role for both forms of each compound."""
        references = [compounds.reference_window(finding, word) for finding, word in found]
        windows = [reference for reference in references if reference]
        tags = dict(zip(windows, self._tag_windows(windows), strict=True))
        return [
            compounds.with_shared_role(finding, tags[reference].finding) if reference else finding
            for (finding, _), reference in zip(found, references, strict=True)
        ]
