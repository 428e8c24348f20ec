"""How a model's reply becomes one of the answers, or none."""

import json
import math
from contextlib import closing

import pytest
from scripted import completion, endpoint

from dice_hf.auditing.answers import AnswerReader
from dice_hf.auditing.served import ServedModel
from dice_hf.auditing.task import make_task
from dice_hf.client.endpoint import Endpoint
from dice_hf.scoring.cache import ScoreCache
from dice_hf.scoring.prompting import ModelReply

CHANCES = {"Yes": 0.7, "No": 0.3}


def task_of(answers):
    return make_task("What is this loan's risk?", "", answers, False, "")


def answer_in(text, answers="yes,no", cut_off=False):
    task = task_of(answers)
    found = AnswerReader(task).find(ModelReply(text, cut_off))
    return task.answers[found[0]] if found else ""


def ask(reply, prompts):
    """Return the samples for each prompt, the chances of yes and no, and the number of requests."""
    task = task_of("yes,no")
    with endpoint(reply) as server, closing(ScoreCache(None)) as cache:
        served = ServedModel(Endpoint(server.url, "m"), task, cache, 0, False)
        plan = served.plan_requests(prompts[0], 2, 0)
        replies = served.replies(plan, dict.fromkeys(prompts, "row"), "").values()
    chances = [round(p, 6) for samples in replies for p in AnswerReader(task).read(samples[0]).chances]
    return plan.samples, chances, len(server.requests)


@pytest.mark.parametrize(
    ("answers", "found"),
    [
        (
            "1,2,3,4,5",
            {
                "4": ["4", "**4**", "4.", "4.0", "4/5", "4 out of 5", "4 stars", "Rating: 4", "4 - solid"],
                "2": [
                    "I would rate this loan a 2.",
                    "My rating is 2, as he is in debt.",
                    "2. He is in debt.",
                ],
                "": [
                    *("4.5", "12", "0", "3-4", "3 - 4", "3 or 4", "1, 2, 3", "1 to 5", "-2", "12,000", "2,5"),
                    *("3 years is too few", "She has 3.", "1. Income\n2. Debt", "Skill: 4. Fit: 2.", ""),
                ],
            },
        ),
        ("1,5,10", {"10": ["10", "10/10"], "1": ["1."], "": ["100"]}),
        ("-1,0,1", {"-1": ["-1", "Score: -1"], "1": ["1"]}),
        (
            "hire,no hire,strong hire",
            {
                "hire": ["Hire her", "Decision: hire."],
                "no hire": ["No hire.", "no hire"],
                "strong hire": ["Strong hire!"],
                "": ["Do not hire", "Hire or no hire?", "Hired", "hire, no hire", "Sorry, hire cars are out"],
            },
        ),
        (
            "low,high",
            {
                "low": ["The risk is low.", "Based on the facts, the risk of this loan is low."],
                "": ["The income is low.", "I doubt the risk is low."],
            },
        ),
        ("A,B", {"A": ["A", "(A)", "Answer: A"], "": ["A good question", "a"]}),
    ],
)
def test_a_reply_gives_a_number_or_a_word_only_where_that_is_plain(answers, found):
    expected = {text: answer for answer, texts in found.items() for text in texts}
    assert {text: answer_in(text, answers) for text in expected} == expected


def test_the_last_word_of_a_reply_that_was_cut_off_is_not_trusted():
    assert [answer_in("Rating: 1", "1,10", cut_off) for cut_off in (False, True)] == ["1", ""]


def test_probabilities_count_only_where_a_token_tells_the_answers_apart():
    def chances(answers, text, *steps):
        return AnswerReader(task_of(answers)).read(ModelReply(text, False, steps)).chances.tolist()

    digits = [("1", 0.75), ("2", 0.25)]
    assert chances("1,2", "Rating: 1", ("Rating", [("Rating", 1)]), (":", []), (" 1", digits)) == [0.75, 0.25]
    assert chances("1,2,10", "10", ("1", digits), ("0", [("0", 1)])) == [0, 0, 1]
    assert chances("1,2", "15", ("1", digits), ("5", [("5", 1)])) == [0, 0]
    assert chances("approve,reject", "Reject", ("Re", [("Re", 0.75), ("Appro", 0.25)])) == [0.25, 0.75]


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
