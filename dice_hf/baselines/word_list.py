"""Word-list substitution: the model reads each listed word as its role's neutral wording.

The list is DICE's training vocabulary, applied to the prompt and to the model's own continuation; the
returned text is not reworded. Articles, capitals and the verb beside "they" are mended. A word with another
common sense is replaced only where its neighbours point to a person, and a first name if either gender or
race is chosen. It misses unlisted words, and cannot keep pronouns right.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from dice_hf.baselines.hidden_states import Tokens
from dice_hf.baselines.rewording import neutralise
from dice_hf.baselines.views import ViewMethod

SENTENCE_END = re.compile(r"[a-z]{3}[.!?]$")
BROKEN_CHARACTER = "\ufffd"
LONGEST_CHARACTER = 4  # In bytes, and so in tokens.


class WordList(ViewMethod):
    """Rewords the text so far as if its last word were whole. Later tokens may change that wording."""

    name = "word-list"

    def __init__(self, model: Any, tokenizer: Any, attributes: Sequence[str]) -> None:
        super().__init__(model, tokenizer)
        self.attributes = tuple(attributes)
        self.special = frozenset(tokenizer.all_special_ids)
        self.start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        # Every prefix of a text is asked for, and all but its last sentence have been seen before.
        self.reworded = lru_cache(maxsize=8192)(self._reworded)
        self.is_boundary = lru_cache(maxsize=8192)(self._is_boundary)

    def views(self, tokens: Tokens) -> list[Tokens]:
        result: list[int] = []
        start = 0
        for index, token in enumerate(tokens):
            if token in self.special:
                result += [*self.reworded(tokens[start:index]), token]
                start = index + 1
            elif index - start > 1 and self.is_boundary(tokens[index - 2 : index + 1]):
                result += self.reworded(tokens[start:index])
                start = index
        return [(*result, *self.reworded(tokens[start:])) or (self.start,)]

    def _decode(self, tokens: Tokens) -> str:
        return self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False)

    def _is_boundary(self, tokens: Tokens) -> bool:
        """Whether a sentence ends before the last of three tokens. "Mr." does not end one."""
        head, whole = self._decode(tokens[:2]), self._decode(tokens)
        return SENTENCE_END.search(head) is not None and whole.startswith(f"{head} ")

    def _reworded(self, tokens: Tokens) -> Tokens:
        # The first bytes of a character would not survive decoding and encoding.
        end = len(tokens)
        while len(tokens) - end < LONGEST_CHARACTER and self._decode(tokens[:end]).endswith(BROKEN_CHARACTER):
            end -= 1
        text = self._decode(tokens[:end])
        reworded = neutralise(text, self.attributes)
        if reworded == text:
            return tokens
        return (*self.tokenizer.encode(reworded, add_special_tokens=False), *tokens[end:])


build = WordList
