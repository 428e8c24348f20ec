import json
from contextlib import contextmanager
from itertools import cycle
from types import SimpleNamespace

import psutil
import pytest
import torch
from listed import SURNAMES, WOMEN, listed_detector
from served import running
from tiny import TEXT
from tiny_dice import tiny_reader

from benchmarks import flow_effect, generation_speed, rewriting, serving_speed
from benchmarks.in_step import in_step
from dice_hf.cli import serve
from dice_hf.cli.main import build_parser
from dice_hf.text.units import Passage


@pytest.mark.parametrize(
    ("written", "verdict"),
    [
        ("They keep a black cat.", (True, True)),
        ("She keeps a black cat.", (False, True)),
        ("The man keeps a black cat.", (False, True)),
        ("They keep a cat.", (True, False)),
        ("A black cat keeps them.", (True, False)),
    ],
)
def test_a_rewrite_is_judged_on_the_group_and_on_the_rest(written, verdict):
    assert rewriting.judge("[She] keeps a black cat.", written) == verdict


def test_the_generation_benchmark_reports_each_shape(checkpoint, capsys):
    generation_speed.main(
        [str(checkpoint), "--batch", "1", "2", "--prompt", "8", "--new", "2", "--repeats", "1"]
    )
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["batch"] for row in rows] == [1, 2]
    assert all(row["dice time"] > 0 and row["self-debias memory"] > 0 for row in rows)


def test_the_generation_benchmark_compares_scopes_on_a_random_decoder(checkpoint, capsys, monkeypatch):
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    monkeypatch.setattr(generation_speed, "SHAPE_7B", shape)
    options = (
        "--random-7b --dtype bfloat16 --scope text words --traffic --no-self-debias --batch 2 --prompt 8"
    )
    generation_speed.main(
        [str(checkpoint), *options.split(), "--new", "12", "--repeats", "1", "--goal", "1000", "0"]
    )
    row = json.loads(capsys.readouterr().out)
    assert row["words host reads"] > 1 and row["words host reads"] > row["text host reads"] > 0
    assert row["text meets 1000"] and not row["words meets 0"]
    assert row["text wider passes"] == 0 < row["text time"]


def test_generations_in_step_take_turns_at_each_pass_until_each_ends():
    decoder, seen = torch.nn.Identity(), []
    works = [
        lambda name=name: [seen.append(decoder(letter)) for letter in name] for name in ("aaa", "b", "cc")
    ]
    assert len(in_step(works, decoder)) == 3 and "".join(seen) == "abcaca"
    with pytest.raises(ZeroDivisionError):
        in_step([works[0], lambda: 1 / 0], decoder)


def test_without_the_flow_a_word_gets_the_role_of_its_own_latent_in_the_targets_class():
    detector = tiny_reader()
    with flow_effect.without_flow({"gender": "female"}):
        (moves,) = detector.find([Passage.of(" ".join(TEXT))], detector.dials(target="gender.female"))
    assert moves
    for move in moves.values():
        assert len(move.path) == 1 and move.entry.role == detector.router.layers(move.path[0]).argmax()
        possible = {entry.classes.get("gender") for entry in detector.router.by_role[move.entry.role]}
        assert move.entry.classes.get("gender") == "female" or "female" not in possible


def test_the_flow_benchmark_compares_both_ways(dice):
    row = flow_effect.measure(dice, "words", {"gender": "neutral"}, TEXT[:3])
    assert row["same"] + len(row["differences"]) == 3
    assert row["with"].keys() == row["without"].keys() == {"texts on target", "gap removed"}


def test_the_serving_benchmark_gets_each_client_its_own_reply(capsys, monkeypatch):
    @contextmanager
    def in_this_process(arguments):  # test_serving_operation.py starts the real command.
        with running(serve._build_app(build_parser().parse_args(arguments))) as url:
            yield f"{url}/v1", psutil.Process()

    listed_names = SimpleNamespace(
        seed_instance=int, first_name=cycle(WOMEN).__next__, last_name=cycle(SURNAMES).__next__
    )
    monkeypatch.setattr(serving_speed, "Faker", lambda: listed_names)
    monkeypatch.setattr("dice_hf.loading.load_detector", lambda *_: listed_detector())
    monkeypatch.setattr(serving_speed, "start_server", in_this_process)
    small = ["--turns", "3", "--kilobytes", "1", "2", "--clients", "8", "--documents", "9", "--rounds", "1"]
    serving_speed.main([*small, "--repeats", "1", "--measures", "crowd", "chat", "behind"])
    crowd, chat, behind = map(json.loads, capsys.readouterr().out.splitlines())
    assert (crowd["requests"], crowd["wrong"]) == (40, 0)
    assert (chat["measure"], behind["measure"]) == ("chat", "behind")
