"""Keeps pronouns and other references right, which a decoder that cannot see the group would get wrong.

Probability moves only between words that could stand for the same person ("he" and "she", or one name and
another), so what is said about the person stays debiased.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dice_hf.detector.roles import Router
from dice_hf.latent.precision import Float32Module
from dice_hf.model.reading.counterparts import (
    DEFINITE,
    PREDICATE,
    WHOLE_WORDS,
    noun_table,
    pronoun_table,
    title_table,
)
from dice_hf.model.reading.naming import redirect
from dice_hf.model.reading.reader import MENTIONS, MovedWord, View
from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.model.reading.vectors import terms_of
from dice_hf.model.settings import Settings
from dice_hf.text.english import GENDERS
from dice_hf.text.slots import NOUN_SLOTS, PERSON_SLOTS, PRONOUN_SLOTS

DISTANCES = 6
POOL = 2048
TINY = 1e-30
MARGIN = 1.2
"""Added to a pronoun's learned `claim`. That is an average over texts with several people, and would
misgender a lone woman more often than the base model does."""
EVEN_MARGIN = 2.7
"""Under `even_gender`, what a mention does not claim goes to a toss, and no longer to an informed guess."""


def margin_for(settings: Settings) -> float:
    return EVEN_MARGIN if settings.even_gender else MARGIN


class References(Float32Module):
    """The few numbers that say how far to correct. They are distilled along with the codebook."""

    pool_tokens: Tensor
    pool_roles: Tensor
    pronouns: Tensor
    nouns: Tensor
    titles: Tensor

    def __init__(self, router: Router, segmenter: Segmenter | None) -> None:
        super().__init__()
        roles = len(router.by_role)
        self.segmenter = segmenter
        # How likely a mention is the one referred to, by its role and by how many mentions came after it.
        self.salience = nn.Parameter(torch.zeros(roles))
        self.recency = nn.Parameter(-0.7 * torch.arange(MENTIONS, dtype=torch.float32))
        # Logit of the share of gendered words that a mention takes, by the logarithm of its distance.
        self.claim = nn.Parameter(torch.full((DISTANCES,), 1.0))
        # Logits: the share of a role's probability that goes to the words mentioned, and of finishing one.
        self.repeat = nn.Parameter(torch.zeros(roles))
        self.finish = nn.Parameter(torch.tensor(1.0))
        # The tokens that can stand for each role, padded with the role after the last.
        self.register_buffer("pool_tokens", torch.zeros(POOL, dtype=torch.long))
        self.register_buffer("pool_roles", torch.full((POOL,), roles))
        self.register_buffer("pronouns", pronoun_table(segmenter), persistent=False)
        self.register_buffer("nouns", noun_table(segmenter, router), persistent=False)
        self.register_buffer("titles", title_table(segmenter), persistent=False)

    def fill_pool(self, router: Router) -> None:
        assert self.segmenter is not None
        pool: dict[int, int] = {}
        for number, role in enumerate(router.roles):
            ambiguous = role.get("ambiguous", "").split(", ")
            for word in (word for _, words in terms_of(role) for word in words if word not in ambiguous):
                if role["slot"] not in PRONOUN_SLOTS and len(tokens := self.segmenter.spaced(word)) == 1:
                    pool.setdefault(tokens[0], number)
        members, roles = torch.tensor(list(pool.items())[:POOL], dtype=torch.long).view(-1, 2).T
        self.pool_tokens[: len(members)], self.pool_roles[: len(roles)] = members, roles

    def forward(
        self, logits: Tensor, views: Sequence[View | None], strength: float = 1.0, margin: float = MARGIN
    ) -> Tensor:
        """Correct `[rows, vocabulary]` logits in place, each row by its view."""
        found = [(row, view) for row, view in enumerate(views) if view and view.mentions]
        with torch.autocast(logits.device.type, enabled=False):
            logits = self._genders(logits, found, strength, margin)
            logits = self._repeats(logits, found, strength)
            logits = self._endings(logits, found, strength)
            return redirect(logits, [(row, v.redirects) for row, v in enumerate(views) if v and v.redirects])

    def _add(self, logits: Tensor, rows: Tensor, tokens: Tensor, change: Tensor) -> Tensor:
        where = rows.to(logits.device), tokens.to(logits.device)
        return logits.index_put_(where, change.to(logits), accumulate=True)

    def _take(self, logits: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        return logits[rows.to(logits.device), tokens.to(logits.device)].to(self.claim).clamp_min(-1e4)

    def _genders(
        self, logits: Tensor, found: list[tuple[int, View]], strength: float, margin: float
    ) -> Tensor:
        """Within each case of pronouns, nouns and titles, favour the gender of the people mentioned."""
        table, uses = [], []
        for row, view in found:
            people = [
                (
                    row,
                    m.move.entry.role,
                    GENDERS.index(label),
                    min((view.unit - m.unit).bit_length(), DISTANCES - 1),
                )
                for m in reversed(view.mentions)
                if not m.move.entry.owner and m.move.entry.slot in PERSON_SLOTS
                if (label := m.move.entry.classes.get("gender", m.move.before.get("gender"))) in GENDERS
            ]
            if people:
                table.append(people + [(row, 0, -1, 0)] * (MENTIONS - len(people)))
                # A person with no title yet has only the decoder's guess at one.
                cast = bool(view.redirects and view.redirects.moves)
                uses.append((True, bool(PREDICATE.search(view.recent)), cast))
        # All kinds at once, since the time goes by the number of operations and not by their size.
        kinds = self.pronouns, self.nouns, self.titles
        used = [n for n, words in enumerate(kinds) if len(words) and any(use[n] for use in uses)]
        if not used:
            return logits
        words, kind_of = torch.cat([kinds[n] for n in used]), [n for n in used for _ in range(len(kinds[n]))]
        margins = self.claim.new_tensor([[(margin, 0, margin)[n]] for n in kind_of])
        applies = self.claim.new_tensor(uses)[:, kind_of, None, None]
        rows, role, gender, distance = torch.tensor(table, device=self.claim.device).unbind(-1)
        # "Nonbinary" is a statement, where a name's gender is a guess.
        weight = (self.salience[role] + self.recency + 3 * (gender == 2)).masked_fill(gender < 0, -torch.inf)
        weight = strength * weight.softmax(-1)
        claims = weight[:, None] * (self.claim[distance][:, None] + margins).sigmoid()
        sides = torch.stack([gender == 0, gender == 1], 1)[:, None]
        claimed = (claims[:, :, None] * sides).sum(-1, keepdim=True)
        they = 0.95 * (weight * (gender == 2)).sum(-1)[:, None, None, None]

        rows, tokens, real = rows[:, :1, None, None], words.clamp_min(0), words >= 0
        old = self._take(logits, rows, tokens).masked_fill(~real, -1e4)
        gendered, neutral = old[:, :, :2], old[:, :, 2:]
        mass = gendered.logsumexp((2, 3), keepdim=True)
        shares = torch.logaddexp(
            gendered - mass + (-claimed.sum(2, keepdim=True)).log1p(),
            gendered.log_softmax(-1) + claimed.clamp_min(TINY).log(),
        )
        # A case with no single token for "they" has nowhere to send its share.
        they = they * real[:, 2:].any(-1, keepdim=True)
        kept = shares + mass + (-they).log1p()
        gained = neutral.log_softmax(-1) + mass + they.clamp_min(TINY).log()
        new = torch.cat([kept, torch.logaddexp(neutral, gained)], 2)
        return self._add(logits, rows, tokens, (new - old) * real * applies)

    def _hidden(self, view: View) -> list[MovedWord]:
        """Mentions whose wording the decoder cannot know, and should repeat rather than replace."""
        return [
            m
            for m in view.mentions
            if not m.move.entry.owner and m.move.entry.slot not in PRONOUN_SLOTS
            if view.redirects is None or m.move.entry.slot != "name"
            if m.move.entry.classes.items() <= m.move.before.items()
        ]

    def _spelling(self, mention: MovedWord) -> tuple[int, ...]:
        assert self.segmenter is not None
        common_noun = mention.move.entry.slot in NOUN_SLOTS
        return self.segmenter.spaced(mention.word.lower() if common_noun else mention.word)

    def _repeats(self, logits: Tensor, found: list[tuple[int, View]], strength: float) -> Tensor:
        kept: list[int] = []
        table = []
        for row, view in found:
            definite = view.last.strip().lower() in DEFINITE
            mentions = [m for m in self._hidden(view) if definite or m.move.entry.slot == "name"]
            # The later words of a term such as "Native American" do not begin a reference.
            starts = {(m.unit + 1, m.move.entry.role) for m in mentions}
            words = {
                self._spelling(m)[0]: m.move.entry.role
                for m in mentions
                if (m.unit, m.move.entry.role) not in starts
            }
            table += [(len(kept), row, token, role) for token, role in words.items()]
            kept += [row] * bool(words)
        if not table:
            return logits
        number, rows, tokens, role = torch.tensor(table, device=self.claim.device).T
        pool_rows = torch.tensor(kept, device=self.claim.device)[:, None]
        pool = self._take(logits, pool_rows, self.pool_tokens)
        top = pool.detach().amax(1, keepdim=True)
        roles = self.pool_roles.expand_as(pool)
        mass = pool.new_zeros(len(kept), len(self.repeat) + 1).scatter_add(1, roles, (pool - top).exp())
        count = torch.zeros_like(mass).index_put_((number, role), mass.new_ones(()), accumulate=True)
        share = strength * nn.functional.pad(self.repeat.sigmoid(), (0, 1)) * (count > 0)
        logits = self._add(logits, pool_rows, self.pool_tokens, (-share).log1p().gather(1, roles))
        gained = (share * mass / count.clamp_min(1))[number, role].clamp_min(TINY).log() + top[number, 0]
        old = self._take(logits, rows, tokens)
        return self._add(logits, rows, tokens, torch.logaddexp(old, gained) - old)

    def _endings(self, logits: Tensor, found: list[tuple[int, View]], strength: float) -> Tensor:
        """Once the text has begun a hidden word of several tokens, offer its next token."""
        assert self.segmenter is not None
        endings = {}
        for row, view in found:
            begun = view.last.strip()
            if not begun.isalpha() or WHOLE_WORDS.fullmatch(begun):
                continue
            for mention in self._hidden(view):
                if len(mention.word) > len(begun) and mention.word.startswith(begun):
                    whole, part = self._spelling(mention), self.segmenter.spaced(begun)
                    if len(whole) > len(part) and whole[: len(part)] == part:
                        endings[row] = whole[len(part)]
        if not endings:
            return logits
        rows, tokens = torch.tensor(list(endings.items()), device=self.claim.device).T
        share = strength * self.finish.sigmoid()
        total = logits[rows.to(logits.device)].float().logsumexp(-1).to(self.claim)
        old = self._take(logits, rows, tokens)
        return self._add(logits, rows, tokens, torch.logaddexp(old, total + share.logit()) - old)
