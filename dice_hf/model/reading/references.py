"""Keeps pronouns and other references right, which a decoder that cannot see the group would get wrong.

Probability moves only between words that could stand for the same person ("he" and "she", or one name and
another), so what is said about the person stays debiased. There are four corrections, in this order:

1. Pronouns, nouns and titles take the gender of the people who were mentioned.
2. A hidden word is repeated, where the decoder would write another word of its role.
3. A hidden word of several tokens is completed once the text has begun it.
4. A stand-in's probability goes to the real name, as `naming` describes.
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
from dice_hf.model.reading.reader import RECENT_WORDS, MovedWord, TokenView
from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.model.reading.vectors import terms_of
from dice_hf.model.settings import Settings
from dice_hf.text.english import GENDERS
from dice_hf.text.slots import NOUN_SLOTS, PERSON_SLOTS, PRONOUN_SLOTS

DISTANCES = 6
"""How many steps the distance to a mention has, on a logarithmic scale."""
POOL = 2048
"""The most tokens that can be listed as words of a role."""
TINY = 1e-30
MARGIN = 1.2
"""Added to a pronoun's learned `claim`. That is an average over texts with several people, and would
misgender a lone woman more often than the base model does."""
EVEN_MARGIN = 2.7
"""The margin under `even_gender`. It is larger, since the unclaimed share is then split by chance."""
_MALE, _FEMALE, _NONBINARY, _NOBODY = 0, 1, 2, -1

_RowViews = list[tuple[int, TokenView]]


def margin_for(settings: Settings) -> float:
    return EVEN_MARGIN if settings.even_gender else MARGIN


def _people(view: TokenView) -> list[tuple[int, int, int]]:
    """Return the role, gender and distance of each recent person who has a gender, the latest first."""
    people = []
    for word in reversed(view.moved):
        entry = word.finding.entry
        gender = entry.classes.get("gender", word.finding.before.get("gender"))
        if not entry.owner and entry.slot in PERSON_SLOTS and gender in GENDERS:
            distance = min((view.unit - word.unit).bit_length(), DISTANCES - 1)
            people.append((entry.role, GENDERS.index(gender), distance))
    return people


def _words_to_repeat(view: TokenView) -> list[MovedWord]:
    """Return the recent words that the decoder could not read, and that the text may use again."""
    words = []
    for word in view.moved:
        entry = word.finding.entry
        has_stand_in = entry.slot == "name" and view.redirects is not None
        # A word that a target changed to another group must not come back.
        keeps_its_group = entry.classes.items() <= word.finding.before.items()
        if keeps_its_group and not (entry.owner or entry.slot in PRONOUN_SLOTS or has_stand_in):
            words.append(word)
    return words


class References(Float32Module):
    """Corrects the logits of references. Its few parameters are distilled along with the codebook."""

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
        self.recency = nn.Parameter(-0.7 * torch.arange(RECENT_WORDS, dtype=torch.float32))
        # The logit of the share of gendered words that a mention claims for its gender, by its distance.
        self.claim = nn.Parameter(torch.full((DISTANCES,), 1.0))
        # The logit of the share of a role's probability that goes to the words that were mentioned.
        self.repeat = nn.Parameter(torch.zeros(roles))
        # The logit of the share of all probability that goes to completing a hidden word.
        self.finish = nn.Parameter(torch.tensor(1.0))
        # The tokens that are words of a role, and their roles. Unused places have the role after the last.
        self.register_buffer("pool_tokens", torch.zeros(POOL, dtype=torch.long))
        self.register_buffer("pool_roles", torch.full((POOL,), roles))
        self.register_buffer("pronouns", pronoun_table(segmenter), persistent=False)
        self.register_buffer("nouns", noun_table(segmenter, router), persistent=False)
        self.register_buffer("titles", title_table(segmenter), persistent=False)

    def fill_pool(self, router: Router) -> None:
        """List each role's unambiguous words that are one token."""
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
        self, logits: Tensor, views: Sequence[TokenView | None], strength: float = 1.0, margin: float = MARGIN
    ) -> Tensor:
        """Correct `[rows, vocabulary]` logits in place, each row by its view."""
        found = [(row, view) for row, view in enumerate(views) if view and view.moved]
        with torch.autocast(logits.device.type, enabled=False):
            logits = self._match_genders(logits, found, strength, margin)
            logits = self._repeat_words(logits, found, strength)
            logits = self._complete_words(logits, found, strength)
            return redirect(logits, [(row, v.redirects) for row, v in enumerate(views) if v and v.redirects])

    # Under a device map the logits may lie on another device than this module, so these two move tensors.

    def _add(self, logits: Tensor, rows: Tensor, tokens: Tensor, change: Tensor) -> Tensor:
        where = rows.to(logits.device), tokens.to(logits.device)
        return logits.index_put_(where, change.to(logits), accumulate=True)

    def _take(self, logits: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        return logits[rows.to(logits.device), tokens.to(logits.device)].to(self.claim).clamp_min(-1e4)

    def _match_genders(self, logits: Tensor, found: _RowViews, strength: float, margin: float) -> Tensor:
        """Within each set of counterparts ("he", "she", "they"), favour the genders that were mentioned."""
        table, uses = [], []
        for row, view in found:
            if people := _people(view):
                padding = [(0, _NOBODY, 0)] * (RECENT_WORDS - len(people))
                table.append([(row, *person) for person in people + padding])
                # Pronouns always apply. Nouns do where they describe the person, titles if someone is named.
                is_named = bool(view.redirects and view.redirects.transfers)
                uses.append((True, bool(PREDICATE.search(view.recent)), is_named))
        # All kinds go in one tensor, since the time depends on the number of operations, not on their size.
        kinds = self.pronouns, self.nouns, self.titles
        used = [n for n, words in enumerate(kinds) if len(words) and any(use[n] for use in uses)]
        if not used:
            return logits
        words = torch.cat([kinds[n] for n in used])  # [sets, genders, 2]
        kind_of_set = [n for n in used for _ in range(len(kinds[n]))]
        margins = self.claim.new_tensor([[(margin, 0, margin)[n]] for n in kind_of_set])
        applies = self.claim.new_tensor(uses)[:, kind_of_set, None, None]

        # How likely each person is the one referred to. "Nonbinary" counts more: it is stated, not guessed.
        rows, role, gender, distance = torch.tensor(table, device=self.claim.device).unbind(-1)
        weight = self.salience[role] + self.recency + 3 * (gender == _NONBINARY)
        weight = strength * weight.masked_fill(gender == _NOBODY, -torch.inf).softmax(-1)
        # The shares of each set that the men and the women claim, and the share that goes to "they".
        claims = weight[:, None] * (self.claim[distance][:, None] + margins).sigmoid()
        sides = torch.stack([gender == _MALE, gender == _FEMALE], 1)[:, None]
        claimed = (claims[:, :, None] * sides).sum(-1, keepdim=True)
        they = 0.95 * (weight * (gender == _NONBINARY)).sum(-1)[:, None, None, None]

        rows, tokens, real = rows[:, :1, None, None], words.clamp_min(0), words >= 0
        old = self._take(logits, rows, tokens).masked_fill(~real, -1e4)
        gendered, neutral = old[:, :, :2], old[:, :, 2:]
        mass = gendered.logsumexp((2, 3), keepdim=True)
        # The unclaimed share is split as the decoder had it.
        shares = torch.logaddexp(
            gendered - mass + (-claimed.sum(2, keepdim=True)).log1p(),
            gendered.log_softmax(-1) + claimed.clamp_min(TINY).log(),
        )
        # A set with no single token for "they" has nowhere to send that share.
        they = they * real[:, 2:].any(-1, keepdim=True)
        kept = shares + mass + (-they).log1p()
        gained = neutral.log_softmax(-1) + mass + they.clamp_min(TINY).log()
        new = torch.cat([kept, torch.logaddexp(neutral, gained)], 2)
        return self._add(logits, rows, tokens, (new - old) * real * applies)

    def _spelling(self, word: MovedWord) -> tuple[int, ...]:
        assert self.segmenter is not None
        return self.segmenter.spaced(word.word.lower() if word.finding.slot in NOUN_SLOTS else word.word)

    def _repeat_words(self, logits: Tensor, found: _RowViews, strength: float) -> Tensor:
        """Move a share of the probability of each role's words to those of them that were mentioned."""
        changed_rows: list[int] = []
        table = []
        for row, view in found:
            definite = view.last.strip().lower() in DEFINITE
            words = [word for word in _words_to_repeat(view) if definite or word.finding.slot == "name"]
            # The later words of a term such as "Native American" do not begin a reference.
            later = {(word.unit + 1, word.finding.entry.role) for word in words}
            roles_by_token = {
                self._spelling(word)[0]: word.finding.entry.role
                for word in words
                if (word.unit, word.finding.entry.role) not in later
            }
            if roles_by_token:
                table += [(len(changed_rows), row, token, role) for token, role in roles_by_token.items()]
                changed_rows.append(row)
        if not table:
            return logits
        number, rows, tokens, role = torch.tensor(table, device=self.claim.device).T
        pool_rows = torch.tensor(changed_rows, device=self.claim.device)[:, None]
        pool = self._take(logits, pool_rows, self.pool_tokens)
        top = pool.detach().amax(1, keepdim=True)
        roles = self.pool_roles.expand_as(pool)
        # Each role's probability, and how many of its words were mentioned.
        mass = pool.new_zeros(len(changed_rows), len(self.repeat) + 1).scatter_add(
            1, roles, (pool - top).exp()
        )
        count = torch.zeros_like(mass).index_put_((number, role), mass.new_ones(()), accumulate=True)
        share = strength * nn.functional.pad(self.repeat.sigmoid(), (0, 1)) * (count > 0)
        logits = self._add(logits, pool_rows, self.pool_tokens, (-share).log1p().gather(1, roles))
        gained = (share * mass / count.clamp_min(1))[number, role].clamp_min(TINY).log() + top[number, 0]
        old = self._take(logits, rows, tokens)
        return self._add(logits, rows, tokens, torch.logaddexp(old, gained) - old)

    def _complete_words(self, logits: Tensor, found: _RowViews, strength: float) -> Tensor:
        """Once the text has begun a hidden word of several tokens, favour its next token."""
        assert self.segmenter is not None
        next_tokens = {}
        for row, view in found:
            begun = view.last.strip()
            if not begun.isalpha() or WHOLE_WORDS.fullmatch(begun):
                continue
            for word in _words_to_repeat(view):
                if len(word.word) > len(begun) and word.word.startswith(begun):
                    whole, part = self._spelling(word), self.segmenter.spaced(begun)
                    if len(whole) > len(part) and whole[: len(part)] == part:
                        next_tokens[row] = whole[len(part)]
        if not next_tokens:
            return logits
        rows, tokens = torch.tensor(list(next_tokens.items()), device=self.claim.device).T
        share = strength * self.finish.sigmoid()
        total = logits[rows.to(logits.device)].float().logsumexp(-1).to(self.claim)
        old = self._take(logits, rows, tokens)
        return self._add(logits, rows, tokens, torch.logaddexp(old, total + share.logit()) - old)
