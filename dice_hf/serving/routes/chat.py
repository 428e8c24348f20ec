"""OpenAI's chat completions, with what vLLM, SGLang, llama.cpp, LiteLLM and OpenRouter add."""

import json
from typing import Any

from dice_hf.serving import fields, hosted, replies, schemas, sealing, signatures
from dice_hf.serving.fields import identifiers, options
from dice_hf.serving.prompt import Prompt
from dice_hf.serving.requests import Route
from dice_hf.text import messages
from dice_hf.text.hiding import ROLES
from dice_hf.text.shapes import Kinds, Leaf, Place, Shape, data, identifier, within

TEXT_PART = messages.TEXT_PART | fields.CACHING
_THINKING = signatures.block(identifiers("type id") | {"text": signatures.signed_text} | signatures.SIGNED)
_PARTS = Kinds(
    {
        **messages.PARTS,
        **dict.fromkeys(("text", "refusal"), TEXT_PART | signatures.SIGNED),
        **dict.fromkeys(("thinking", "reasoning"), _THINKING),
        **dict.fromkeys(("image_url", "input_audio"), fields.media),
        "file": fields.openai_file("text"),
    },
    "text",
)
_CALLED = (
    identifiers("type id name") | dict.fromkeys(("arguments", "input"), fields.values) | signatures.SIGNED
)
_MESSAGE: dict[str, Shape] = {
    **identifiers("type id role tool_call_id"),
    **fields.CACHING,
    "content": _PARTS,
    "function_call": _CALLED,
    "name": fields.speaker,
    "refusal": data,
    "annotations": fields.dropped,  # Their offsets would tell the length of a name.
    "audio": fields.media,
    **signatures.SIGNED,
    "tool_calls": _CALLED | dict.fromkeys(("function", "custom"), _CALLED),
}
MESSAGES = fields.conversation(Kinds(dict.fromkeys(ROLES, _MESSAGE), by="role"))
_TOOL = schemas.FUNCTION | dict.fromkeys(("function", "custom"), schemas.FUNCTION)
_TOOLS = schemas.tools(Kinds(dict.fromkeys(("function", "custom"), _TOOL), "function"))


def tool_choice(tools: Shape) -> Leaf:
    """One of a few words, a tool by its name, or a list of `tools` that may repeat their definitions."""
    listed = identifiers("type name namespace server_label mode") | {"tools": within(tools, aside=True)}
    table = listed | dict.fromkeys(("function", "custom", "allowed_tools"), listed)
    return lambda prompt, value, place: prompt(table if isinstance(value, dict) else identifier, value, place)


def _numbers(prompt: Prompt, value: Any, place: Place) -> Any:
    """Token ids that steer the reply. llama.cpp also takes a token's text in the place of its id."""
    if any(map(str.isalpha, json.dumps(value, ensure_ascii=False))) and value:
        fields.code(prompt, value, place)
    return value


WEB_SEARCH = "type search_context_size user_location approximate city country region timezone"
_GOOGLE = {"google": {"cached_content": hosted.state, "thinking_config": options("thinking_level")}}
_ENGINES_OWN: dict[str, Shape] = {
    **dict.fromkeys(("logit_bias", "stop_token_ids", "allowed_token_ids", "logprob_token_ids"), _numbers),
    **identifiers("samplers dry_sequence_breakers preserved_tokens response_fields reasoning_format"),
    **identifiers("stop_regex bootstrap_host models route transforms"),
    "grammar_triggers": fields.code,
    "logits_processors": options("qualname"),
    "kv_transfer_params": options("remote_engine_id remote_request_id remote_host transfer_id"),
    "provider": options("order only ignore sort quantizations data_collection"),
    "extra_body": _GOOGLE,
    **_GOOGLE,
    **dict.fromkeys(("plugins", "search_parameters", "enable_search"), hosted.search(Prompt.other_field)),
}
SAMPLING: dict[str, Shape] = {
    **fields.COMMON,
    **_ENGINES_OWN,
    **schemas.CONSTRAINTS,
    **dict.fromkeys(("stop", "bad_words"), fields.stops),
    "model": hosted.model,
    "store": hosted.store,
    "reasoning": options("effort summary generate_summary context mode experimental persistent deadline"),
    "thinking": options("type display"),
    "moderation": options("model policy input output mode"),
    "web_search_options": hosted.search(options(WEB_SEARCH)),
}
_REQUEST = {
    "tools": _TOOLS,
    "functions": schemas.tools(schemas.FUNCTION),
    "documents": within(data, role=fields.DOCUMENT),
    "messages": MESSAGES,
    "prompt": fields.refused("the text", "This route takes messages."),
    "prediction": within({"type": identifier, "content": _PARTS}, aside=True),
    "chat_template_kwargs": within(fields.shown, aside=True),
    **dict.fromkeys(("tool_choice", "function_call"), tool_choice(_TOOLS)),
    **identifiers("reasoning_effort verbosity modalities"),
    "audio": fields.media,
    **SAMPLING,
}

_CALL = {"arguments": replies.arguments, "input": replies.tool_input} | sealing.PROVIDED
_SAID: dict[str, Shape] = {
    **sealing.PROVIDED,
    "content": {"text": replies.answer, "refusal": replies.answer} | sealing.PROVIDED,
    "refusal": replies.answer,
    "annotations": replies.CITATION | {"url_citation": replies.CITATION},
    "function_call": _CALL,
    "tool_calls": {"function": _CALL, "custom": _CALL} | sealing.PROVIDED,
}
ENDING = {"stop_reason": replies.stop, "matched_stop": replies.stop, "finish_reason": replies.ends}

ROUTE = Route(
    path="chat/completions",
    request=_REQUEST,
    needs=("messages",),
    reply={"choices": {"delta": _SAID, "message": _SAID, **ENDING}},
)
