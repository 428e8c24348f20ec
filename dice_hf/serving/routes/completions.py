"""OpenAI's completions of plain text."""

from typing import Any

from dice_hf.serving import fields, replies
from dice_hf.serving.errors import invalid, unreadable
from dice_hf.serving.prompt import PromptWalk
from dice_hf.serving.requests import Route
from dice_hf.serving.routes import chat
from dice_hf.text.shapes import DROPPED, Place, data, within


def _prompt(prompt: PromptWalk, text: Any, place: Place) -> str:
    if not isinstance(text, str):
        raise unreadable("prompt", "a prompt of token ids", "Send a string, or a list of strings.")
    prompt.unfinished_text, prompt.surely_continues = data(prompt, text, place), True
    return prompt.unfinished_text


def _echo(prompt: PromptWalk, echo: Any, place: Place) -> Any:
    """Drop `echo`, since the engine would echo the hidden prompt. `_text` adds the caller's own."""
    if echo and place.record.get("logprobs") is not None:
        raise invalid("echo", "echo with logprobs would score the hidden prompt, and not yours.")
    return DROPPED


def _text(reply: replies.ReplyWalk, text: Any, place: Place) -> Any:
    """Restore a choice's text. With `echo`, the prompt is put before its first piece."""
    restored, request = replies.answer(reply, text, place), reply.request
    if not request.body.get("echo") or (index := place.record.get("index", 0)) in reply.echoed:
        return restored
    reply.echoed.add(index)
    prompt = request.body["prompt"]
    return (prompt[reply.prompt_index(place)] if request.batch_field else prompt) + (restored or "")


ROUTE = Route(
    path="completions",
    request={
        "prompt": _prompt,
        "suffix": within(data, aside=True),
        "messages": fields.refused("the text", "This route takes a prompt."),
        "echo": _echo,
        **chat.SETTINGS,
    },
    needs_one_of=("prompt",),
    batch_fields=("prompt",),
    reply={"choices": {"text": _text, **chat.CHOICE_END}},
)
