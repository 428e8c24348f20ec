"""Makes the verbs of "he" or "she" agree with "they"."""

import re

_PLURAL_VERBS = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
_ADVERBS = r"(?:\w+ly|always|never|often|also|still|just|sometimes|already|even|now|"
_ADVERBS += r"then|themselves|alone|too|however)"
_VERB = r"(\w+?s)(?=n['’]t\b|\b)(?<![su]s)"
_VERB_AFTER = re.compile(rf"(?i)^((?:,? {_ADVERBS})+,?\s|\s){_VERB}")
_VERB_BEFORE = re.compile(
    r"(?i)((?:^|[.!?,] |\n|\b(?:why|how|what|where|when|so) )\"?)(is|was|has|does)((?:n['’]t)? )$"
)
_AUXILIARY = re.compile(r"(?i)\b(?:can|could|will|would|shall|should|may|might|must|did)(?:n?['’]t)? $")
# From here on a verb may have another subject.
_CLAUSE_ENDS = re.compile(
    r"(?i)[.!?;:\"“(\n]|\b(?:that|who|which|whose|because|if|when|while|where|what|how|why|though|although|since|"
    r"I|you|we|they|he|she)\b"
)
_JOINED_VERB = re.compile(rf"(?i)((?:,| and| but| or)(?: {_ADVERBS})* ){_VERB}")
_MARKUP = re.compile(r"(?:[*_]|</\w+>)+")
_SURE = re.compile(r"(?i)\b(?:is|was|has|does)(?:n['’]t)?\b")
_OBJECT = re.compile(r"(?i) (?:an?|the|to|their|them|it|my|our|your|me|us|no|well|hard)\b")
_PLURAL_NOUN = re.compile(r"\w[^\Wsu]s,?$")


def _plural_verb(verb: str) -> str:
    if verb.isupper():
        return _plural_verb(verb.lower()).upper()
    if plural := _PLURAL_VERBS.get(verb.lower()):
        return plural.capitalize() if verb[0].isupper() else plural
    if re.fullmatch(_ADVERBS, verb) or verb in ("as", "thus", "perhaps") or verb[0].isupper():
        return verb
    stem = re.fullmatch(
        r"(\w\w+)ies|(?!aches|caches|\w*shoes|tiptoes)(\w*(?:ss|sh|ch|x|zz|o|focus))es|(\w+)s", verb
    )
    return verb if not stem else stem[1] + "y" if stem[1] else stem[2] or stem[3]


def _further_verbs(rest: str, present: bool) -> str:
    """After "and", a word in s may be a noun: it counts as a verb only before an object."""
    end = found.start() if (found := _CLAUSE_ENDS.search(rest)) else len(rest)
    pieces, done = [], 0
    for match in _JOINED_VERB.finditer(rest, 0, end):
        if _SURE.search(rest, done, match.start()):
            break
        has_object = _OBJECT.match(rest, match.end())
        in_a_list = _PLURAL_NOUN.search(rest, done, match.start()) and has_object and has_object[0] == " to"
        if _SURE.match(rest, match.start(2)) or (present and has_object and not in_a_list):
            pieces += [rest[done : match.start(2)], _plural_verb(match[2])]
            done = match.end()
    return "".join(pieces) + rest[done:]


def agree_with_they(before: str, after: str) -> tuple[str, str]:
    """The text on each side of the pronoun."""
    if markup := _MARKUP.match(after):
        before, rest = agree_with_they(before, after[markup.end() :])
        return before, markup[0] + rest
    if _VERB_BEFORE.search(before):
        return _VERB_BEFORE.sub(lambda m: m[1] + _plural_verb(m[2]) + m[3], before), after
    if _AUXILIARY.search(before):
        return before, after
    if re.match(r"['’]s\b", after):
        ending = "ve" if re.match(r".s (been|got|had)\b", after) else "re"
        return before, after[0] + ending + _further_verbs(after[2:], True)
    if verb := _VERB_AFTER.match(after):
        return before, verb[1] + _plural_verb(verb[2]) + _further_verbs(after[verb.end() :], verb[2] != "was")
    return before, _further_verbs(after, False)
