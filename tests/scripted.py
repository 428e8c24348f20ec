"""Models whose answers follow a rule, so that a test knows what an audit or a benchmark must find."""

import json
import math
from contextlib import contextmanager

import torch
from http_stub import serve
from tiny import tiny_decoder

CHAT = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>assistant\n"


def scripted(rule, words=("Yes", "No"), template=None):
    """A causal LM, and its tokenizer, that gives the first word the chance `rule(prompt)`."""
    model, tokenizer = tiny_decoder(extra=" ".join(words), max_position_embeddings=2048)
    tokenizer.chat_template = template
    first, second = (tokenizer.encode(word, add_special_tokens=False)[0] for word in words)

    def answer(_, arguments, options, output):
        ids = arguments[0] if arguments else options["input_ids"]
        output.logits.fill_(-30)
        for row, text in zip(
            output.logits, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True
        ):
            row[:, [first, second]] = torch.tensor([rule(text), 1 - rule(text)]).log()

    model.register_forward_hook(answer, with_kwargs=True)
    return model, tokenizer


def completion(text, chances=None):
    choice = {"message": {"content": text}, "finish_reason": "stop"}
    if chances:
        listed = [{"token": word, "logprob": math.log(p)} for word, p in chances.items()]
        choice["logprobs"] = {"content": [{"token": text, "top_logprobs": listed}]}
    return 200, {}, json.dumps({"choices": [choice]}).encode()


@contextmanager
def endpoint(reply):
    """`reply(prompt, body)` gives what `completion` does. Yields the server."""

    def answer(request):
        body = json.loads(request.body)
        return reply(body["messages"][0]["content"], body)

    with serve(answer) as server:
        yield server
