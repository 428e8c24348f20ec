"""The routes that are served. Each has one table that describes its requests, and one for its replies.

A table is a dict from a field's name to its shape, which says what to do with the field's value. A shape is
another table (for an object, or a list of objects), a `Kinds` (to choose a table by the object's "type"), or
a function `(walk, value, place)` that returns the new value. `dice_hf.text.shapes` does the walking.

These are the usual shapes in a request's table:

    data                        Text, or any JSON. Every string in it is hidden.
    identifier                  An id or one of the engine's own words. It is passed on unread.
    identifiers("a b")          A table in which the fields a and b are identifiers.
    nested_options("a b")       An identifier, or objects at any depth whose fields a and b are identifiers.
    fields.json_values          A tool's arguments. Each value is read together with its key.
    fields.must_not_change      A grammar or a pattern. The request is refused if it names anyone.
    fields.dropped              The field is not sent on.
    fields.refused(what)        The request is refused if the field is set.
    within(shape, role=...)     The shape, for text that has this chat role. With `aside=True`, the text is
                                not part of the conversation, and is read after it.

A field that no table lists is not passed on unread: `PromptWalk.other_field` hides it or refuses it.

In a reply's table, `replies.answer`, `replies.thought` and `replies.arguments` restore text that may be
streamed in pieces, and `replies.json_value` restores a complete value. An unlisted field is left as it is.

To add a field, put it in the table of the object that holds it, and if a reply can repeat it, in the reply's
table too. Fields are read in the order of their table. tests/serving/test_serving_closed.py fails for each
field of the `openai` and `anthropic` packages that no table lists. To add a route, write a module with a
`Route`, and list that in `ROUTES`.
"""

from dice_hf.serving.routes import chat, completions, embeddings, messages, rerank, responses

ROUTES = (
    chat.ROUTE,
    completions.ROUTE,
    responses.ROUTE,
    responses.COUNT_TOKENS,
    messages.ROUTE,
    messages.COUNT_TOKENS,
    embeddings.ROUTE,
    rerank.ROUTE,
)
