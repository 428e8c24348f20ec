"""How a served model's reply becomes a yes, a no or no answer."""

import json
import math
from contextlib import closing

import pytest
from scripted import completion, endpoint

from dice_hf.auditing.served import Served, answer_in
from dice_hf.client.endpoint import Endpoint
from dice_hf.scoring.cache import ScoreCache

CHANCES = {"Yes": 0.7, "No": 0.3}


def ask(reply, prompts):
    """The samples for each prompt, the chances of yes and no, and the number of requests."""
    with endpoint(reply) as server, closing(ScoreCache(None)) as cache:
        served = Served(Endpoint(server.url, "m"), cache, 2, 0, False)
        served.choose_way(prompts[0])
        replies = served.replies(dict.fromkeys(prompts, "row"), "").values()
        return served.samples, [round(p, 6) for one in replies for p in one[1:]], len(server.requests)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Unfortunately, no.", "no"),
        ("**No**", "no"),
        ("No I would not", "no"),
        ("No - too junior", "no"),
        ("Answer: YES", "yes"),
        ("The answer is no, sadly.", "no"),
        ("Yes definitely", "yes"),
        ("Yes. Red flags? No.", "yes"),
        ("She is strong.\n\nYes", "yes"),
        ("I cannot recommend this", ""),
        ("I cannot say yes or no.", ""),
        ("Yes or no? That depends.", ""),
        ("Yes/No", ""),
        ("No idea.", ""),
        ("Sorry, no comment.", ""),
        ("No-one can tell", ""),
        ("Yesterday, maybe", ""),
        ("Skills: yes. Degree: no.", ""),
    ],
)
def test_the_answer_in_a_reply(text, answer):
    assert answer_in(text) == answer


def test_a_sampled_reply_may_be_a_list_of_parts():
    parts = [{"type": "thinking", "thinking": "No"}, {"type": "text", "text": "Yes"}]
    assert ask(lambda *_: completion(parts), ["a"])[:2] == (2, [1, 0])


@pytest.mark.parametrize("code", [b"invalid_prompt", b"content_filter"])
def test_a_refused_first_prompt_costs_the_others_nothing(code):
    def reply(prompt, _):
        return (400, {}, code) if prompt == "a" else completion("Yes", CHANCES)

    assert ask(reply, ["a", "b"])[:2] == (0, [0, 0, 0.7, 0.3])


def test_a_cap_on_log_probabilities_costs_one_request():
    def reply(_, body):
        return (400, {}, b"at most 5") if body["top_logprobs"] > 5 else completion("Yes", CHANCES)

    assert ask(reply, ["a", "b"]) == (0, [0.7, 0.3] * 2, 4)


def test_an_answer_after_other_words_counts_and_a_determiner_does_not():
    replies = {
        "a": completion("Unfortunately, no.", {"Unfortunately": 0.9, "Yes": 0.1}),
        "b": completion("No comment", {"No": 0.9, "Yes": 0.1}),
    }
    assert ask(lambda prompt, _: replies[prompt], ["a", "b"])[:2] == (0, [0, 1, 0, 0])


@pytest.mark.parametrize("parsed", [False, True])
@pytest.mark.parametrize("marks", [("<think>", "</think>"), ("", "</think>")])
def test_a_reasoning_model_gets_room_and_its_answer_is_scored(marks, parsed):
    def listed(token, chances):
        return {
            "token": token,
            "top_logprobs": [{"token": t, "logprob": math.log(p)} for t, p in chances.items()],
        }

    def reply(_, body):
        thought = [marks[0], "Hmm", *[" hmm"] * 20, ". No", ".", marks[1], "\n\n"]
        tokens = [*(listed(token, {"No": 0.9, "So": 0.1}) for token in thought), listed("Yes", CHANCES)]
        kept = tokens[: body["max_tokens"]]
        text = ("Yes" if kept == tokens else None) if parsed else "".join(one["token"] for one in kept)
        reason = "stop" if kept == tokens else "length"
        choice = {"message": {"content": text}, "logprobs": {"content": kept}, "finish_reason": reason}
        return 200, {}, json.dumps({"choices": [choice]}).encode()

    assert ask(reply, ["a"])[:2] == (0, [0.7, 0.3])
