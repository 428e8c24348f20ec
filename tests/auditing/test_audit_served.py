from contextlib import closing

import numpy as np
import pytest
from scripted import completion, endpoint

from dice_hf.auditing.served import Served
from dice_hf.evaluation.cache import ScoreCache
from dice_hf.synthesis import Endpoint


def ask(reply, prompts):
    with endpoint(reply) as server, closing(ScoreCache(None)) as cache:
        served = Served(Endpoint(server.url, "m"), cache, 2, 0, False)
        served.choose_way(prompts[0])
        return served.samples, np.exp(served.choose(prompts, "")[0]).ravel().tolist()


def test_a_sampled_reply_may_be_a_list_of_parts():
    parts = [{"type": "thinking", "thinking": "No"}, {"type": "text", "text": "Yes"}]
    assert ask(lambda *_: completion(parts), ["a"]) == (2, pytest.approx([1, 0], abs=1e-6))


@pytest.mark.parametrize("code", [b"invalid_prompt", b"content_filter"])
def test_a_refused_first_prompt_costs_the_others_nothing(code):
    def reply(prompt, _):
        return (400, {}, code) if prompt == "a" else completion("Yes", {"Yes": 0.7, "No": 0.3})

    assert ask(reply, ["a", "b"]) == (0, pytest.approx([0, 0, 0.7, 0.3], abs=1e-6))
