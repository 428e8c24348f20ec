"""OpenAI's chat completions, with the fields that vLLM, SGLang, llama.cpp, LiteLLM and OpenRouter add."""

import json
from typing import Any

from dice_hf.serving import fields, hosted, replies, schemas, sealing, signatures
from dice_hf.serving.fields import identifiers, nested_options
from dice_hf.serving.prompt import PromptWalk
from dice_hf.serving.requests import Route
from dice_hf.text import messages
from dice_hf.text.hiding import ROLES
from dice_hf.text.shapes import Kinds, Leaf, Place, Shape, data, identifier, within

# The request: its messages and their parts, then its tools, then its settings.
TEXT_PART = messages.TEXT_PART | fields.CACHING
_THINKING = signatures.block(identifiers("type id") | {"text": signatures.signed_text} | signatures.SIGNED)
_PARTS = Kinds(
    {
        **messages.PARTS,
        **dict.fromkeys(("text", "refusal"), TEXT_PART | signatures.SIGNED),
        **dict.fromkeys(("thinking", "reasoning"), _THINKING),
        **dict.fromkeys(("image_url", "input_audio"), fields.refused_media),
        "file": fields.openai_file("text"),
    },
    "text",
)
_TOOL_CALL = (
    identifiers("type id name")
    | dict.fromkeys(("arguments", "input"), fields.json_values)
    | signatures.SIGNED
)
_MESSAGE: dict[str, Shape] = {
    **identifiers("type id role tool_call_id"),
    **fields.CACHING,
    "content": _PARTS,
    "function_call": _TOOL_CALL,
    "name": fields.speaker,
    "refusal": data,
    "annotations": fields.dropped,  # Their offsets would tell the length of a name.
    "audio": fields.refused_media,
    **signatures.SIGNED,
    "tool_calls": _TOOL_CALL | dict.fromkeys(("function", "custom"), _TOOL_CALL),
}
MESSAGES = fields.conversation(Kinds(dict.fromkeys(ROLES, _MESSAGE), by="role"))
_TOOL = schemas.FUNCTION | dict.fromkeys(("function", "custom"), schemas.FUNCTION)
_TOOLS = schemas.tools(Kinds(dict.fromkeys(("function", "custom"), _TOOL), "function"))


def tool_choice(tools: Shape) -> Leaf:
    """Return the shape of `tool_choice`: a word, a tool's name, or a list that may repeat definitions."""
    listed = identifiers("type name namespace server_label mode") | {"tools": within(tools, aside=True)}
    table = listed | dict.fromkeys(("function", "custom", "allowed_tools"), listed)
    return lambda prompt, value, place: prompt(table if isinstance(value, dict) else identifier, value, place)


def _token_ids(prompt: PromptWalk, value: Any, place: Place) -> Any:
    """Pass on token ids that steer the reply. llama.cpp also takes tokens as text, which is checked."""
    if value and any(map(str.isalpha, json.dumps(value, ensure_ascii=False))):
        fields.must_not_change(prompt, value, place)
    return value


WEB_SEARCH_FIELDS = "type search_context_size user_location approximate city country region timezone"
_GOOGLE = {
    "google": {"cached_content": hosted.refused_state, "thinking_config": nested_options("thinking_level")}
}
_ENGINE_SETTINGS: dict[str, Shape] = {
    **dict.fromkeys(("logit_bias", "stop_token_ids", "allowed_token_ids", "logprob_token_ids"), _token_ids),
    **identifiers("samplers dry_sequence_breakers preserved_tokens response_fields reasoning_format"),
    **identifiers("stop_regex bootstrap_host models route transforms"),
    "grammar_triggers": fields.must_not_change,
    "logits_processors": nested_options("qualname"),
    "kv_transfer_params": nested_options("remote_engine_id remote_request_id remote_host transfer_id"),
    "provider": nested_options("order only ignore sort quantizations data_collection"),
    "extra_body": _GOOGLE,
    **_GOOGLE,
    **dict.fromkeys(
        ("plugins", "search_parameters", "enable_search"), hosted.web_search(PromptWalk.other_field)
    ),
}
SETTINGS: dict[str, Shape] = {
    **fields.COMMON,
    **_ENGINE_SETTINGS,
    **schemas.CONSTRAINTS,
    **dict.fromkeys(("stop", "bad_words"), fields.stop_strings),
    "model": hosted.model,
    "store": hosted.store,
    "reasoning": nested_options(
        "effort summary generate_summary context mode experimental persistent deadline"
    ),
    "thinking": nested_options("type display"),
    "moderation": nested_options("model policy input output mode"),
    "web_search_options": hosted.web_search(nested_options(WEB_SEARCH_FIELDS)),
}
"""The settings that chat shares with completions and Responses."""
_REQUEST = {
    "tools": _TOOLS,
    "functions": schemas.tools(schemas.FUNCTION),
    "documents": within(data, role=fields.DOCUMENT),
    "messages": MESSAGES,
    "prompt": fields.refused("the text", "This route takes messages."),
    "prediction": within({"type": identifier, "content": _PARTS}, aside=True),
    "chat_template_kwargs": within(fields.template_values, aside=True),
    **dict.fromkeys(("tool_choice", "function_call"), tool_choice(_TOOLS)),
    **identifiers("reasoning_effort verbosity modalities"),
    "audio": fields.refused_media,
    **SETTINGS,
}

# The reply.
_REPLY_CALL = {"arguments": replies.arguments, "input": replies.tool_input} | sealing.PROVIDER_FIELDS
_REPLY_MESSAGE: dict[str, Shape] = {
    **sealing.PROVIDER_FIELDS,
    "content": {"text": replies.answer, "refusal": replies.answer} | sealing.PROVIDER_FIELDS,
    "refusal": replies.answer,
    "annotations": replies.CITATION | {"url_citation": replies.CITATION},
    "function_call": _REPLY_CALL,
    "tool_calls": {"function": _REPLY_CALL, "custom": _REPLY_CALL} | sealing.PROVIDER_FIELDS,
}
CHOICE_END = {
    "stop_reason": replies.stop_string,
    "matched_stop": replies.stop_string,
    "finish_reason": replies.ends_texts,
}

ROUTE = Route(
    path="chat/completions",
    request=_REQUEST,
    needs_one_of=("messages",),
    reply={"choices": {"delta": _REPLY_MESSAGE, "message": _REPLY_MESSAGE, **CHOICE_END}},
)
