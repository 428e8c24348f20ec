"""OpenAI's chat completions, with what vLLM, SGLang, llama.cpp, LiteLLM and OpenRouter add."""

from dice_hf.serving import fields, replies, schemas, signatures
from dice_hf.serving.fields import kept
from dice_hf.serving.requests import Route
from dice_hf.text import messages
from dice_hf.text.hiding import ROLES
from dice_hf.text.shapes import Kinds, Shape, data, identifier, within

_PARTS = Kinds(messages.PARTS | {"file": fields.openai_file("text")}, "text")
_REASONING = kept("type id format") | {
    **dict.fromkeys(("text", "thinking"), signatures.signed_text),
    "signature": signatures.signature,
    "summary": data,
    "data": signatures.encrypted,
}
_MESSAGE: dict[str, Shape] = messages.message(fields.values) | {
    "content": _PARTS,
    "name": fields.speaker,
    "annotations": fields.dropped,  # Their offsets would tell the length of a name.
    **dict.fromkeys(("reasoning_details", "thinking_blocks"), _REASONING),
}
MESSAGES = fields.conversation(Kinds(dict.fromkeys(ROLES, _MESSAGE), by="role"))
_TOOL = schemas.FUNCTION | dict.fromkeys(("function", "custom"), schemas.FUNCTION)
SAMPLING: dict[str, Shape] = {
    **fields.COMMON,
    **kept("logit_bias stop_token_ids allowed_token_ids logprob_token_ids stop_regex"),
    **schemas.CONSTRAINTS,
    **dict.fromkeys(("stop", "bad_words"), fields.stops),
}
_REQUEST = {
    **dict.fromkeys(("tools", "functions"), within(_TOOL, role="system")),
    "documents": within(data, role="system"),
    "messages": MESSAGES,
    "prompt": fields.refused("prompt on this route", "Send messages."),
    "prediction": within({"type": identifier, "content": _PARTS}, aside=True),
    "chat_template_kwargs": within(fields.shown, aside=True),
    **kept("tool_choice function_call reasoning reasoning_effort verbosity web_search_options"),
    **SAMPLING,
}

_THOUGHT = {
    **dict.fromkeys(("text", "thinking", "summary"), replies.thought),
    "signature": replies.signature,
    "data": replies.encrypted,
}
_CALL = {"arguments": replies.arguments, "input": replies.tool_input}
_SAID: dict[str, Shape] = {
    **dict.fromkeys(("reasoning", "reasoning_content"), replies.thought),
    **dict.fromkeys(("reasoning_details", "thinking_blocks"), _THOUGHT),
    "content": {"thinking": replies.thought, "text": replies.answer, "refusal": replies.answer},
    "refusal": replies.answer,
    "annotations": replies.CITATION | {"url_citation": replies.CITATION},
    "function_call": _CALL,
    "tool_calls": {"function": _CALL, "custom": _CALL},
}
ENDING = {"stop_reason": replies.stop, "matched_stop": replies.stop, "finish_reason": replies.ends}

ROUTE = Route(
    path="chat/completions",
    request=_REQUEST,
    needs=("messages",),
    reply={"choices": {"delta": _SAID, "message": _SAID, **ENDING}},
)
