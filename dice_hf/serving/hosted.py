"""Shapes that refuse what an engine would do or store on its own side.

A stand-in cannot be restored there. A web search would look up the wrong person, and a stored conversation
would keep a stand-in that means someone else in the next request.
"""

import re
from typing import Any

from dice_hf.serving import fields
from dice_hf.serving.errors import Refusal, engine_failed
from dice_hf.serving.prompt import PromptWalk
from dice_hf.text.shapes import Leaf, Place, Shape, identifier

_SEARCHING_MODEL = re.compile(r":online\b|-search-(?:preview|api)|-deep-research|(?:^|/)sonar\b")
WHOLE_CONVERSATION = "Send the whole conversation on each turn."

refused_tool = fields.refused(
    "what the engine's own tool would fetch or run", "Use tools that your program runs."
)
refused_state = fields.refused("what the engine keeps between requests", WHOLE_CONVERSATION)
refused_compaction = fields.refused(
    "the engine's compaction of the conversation",
    "Its summary would keep stand-ins that mean other people later. Ask for a summary in a plain message.",
)


def not_compaction(reply: Any, kind: Any, place: Place) -> Any:
    """The shape of a reply item's type. It fails on a compaction, which the next turn could not send back."""
    if kind == "compaction":
        raise engine_failed(
            "The engine compacted the conversation, which DICE cannot restore. Turn that off."
        )
    return kind


def _unless_anyone_is_hidden(shape: Shape, harm: str, advice: str) -> Leaf:
    """Return `shape`, but refuse the field if it is set in a request in which someone is hidden."""

    def leaf(prompt: PromptWalk, value: Any, place: Place) -> Any:
        if fields.is_set(value) and prompt.hides_anyone:
            kind = f" ({value['type']})" if isinstance(value, dict) and "type" in value else ""
            message = f"Someone in this request is hidden, and with {place.field}{kind} the engine {harm}."
            raise Refusal(400, "stand_in_at_engine", f"{message} Nothing was sent on. {advice}", place.param)
        return prompt(shape, value, place)

    return leaf


def web_search(shape: Shape) -> Leaf:
    """Wrap the shape of a field that makes the engine search the web."""
    advice = (
        "Turn its web search off, or search with a tool that your program runs, which gets the real name."
    )
    return _unless_anyone_is_hidden(shape, "would search the web for a stand-in", advice)


store = _unless_anyone_is_hidden(identifier, "would keep a stand-in", "Send store: false.")


def model(prompt: PromptWalk, name: Any, place: Place) -> Any:
    """The shape of a model's name. Some models search the web without being given a tool."""
    shape = fields.COMMON["model"]
    return prompt(web_search(shape) if _SEARCHING_MODEL.search(str(name)) else shape, name, place)
