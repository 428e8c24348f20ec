import io
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from tiny import TEXT

from dice_hf.cli.main import main
from dice_hf.data.labelled import LabelledText

matplotlib = pytest.importorskip("matplotlib")
plots = pytest.importorskip("dice_hf.plots")

ROWS = [{"step": n, "loss": 9 - n, "reconstruction": 8 - n, "kl": n % 4, "beta": n % 4 / 4} for n in range(8)]
LOG = {"word-vae": ROWS, "word-heads": [{"step": 0, "loss": 1}]}


@pytest.fixture(autouse=True)
def two_panels(monkeypatch):
    """Laying out a panel is what takes the time."""
    monkeypatch.setattr("dice_hf.plots.flow.MOST_SPANS", 2)


def drawn(panel):
    return [list(line.get_ydata()) for line in panel.lines]


def test_flow_draws_the_explanation_and_keeps_the_prompt_as_text(dice):
    explanation = dice.explain(f"$\\nope{{$ \x07 {TEXT[0]}", strength=0.5)
    figure = plots.plot_flow(explanation)
    for panel, span in zip(figure.axes, explanation.moved[:2], strict=True):
        for attribute, label in span.before.items():
            assert span.probabilities[attribute][label] in drawn(panel)
        assert list(panel.lines[-1].get_xdata()) == [0.5, 0.5]
    file = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, format="svg")
    assert "$\\nope{$ The woman" in "".join(ElementTree.fromstring(file.getvalue()).itertext())
    with pytest.raises(ValueError, match="Nothing moves"):
        plots.plot_flow(dice.explain(TEXT[0], strength=0))


@pytest.mark.parametrize("scope", ["words", "sentence"])
def test_a_sample_is_balanced_and_only_energies_over_the_threshold_change(dice, scope):
    samples = plots.sample_latents(dice, per_class=3, scope=scope)
    assert [sample.attribute for sample in samples] == dice.default_attributes
    assert [(samples[0].labels == label).sum() for label in ("neutral", "male", "female")] == [6, 3, 3]
    before, after = (np.concatenate([getattr(s, name) for s in samples]) for name in ("before", "after"))
    under = before <= samples[0].threshold
    assert np.allclose(before[under], after[under]) and after[~under].mean() < before[~under].mean()
    panel, named = plots.plot_energies(samples).axes[0], samples[0].labels != "neutral"
    assert np.allclose(panel.collections[1].get_offsets()[:, 1], samples[0].after[named])


def test_own_data_is_plotted_by_its_labels(dice):
    words = {"woman": "female", "girl": "female", "man": "male", "car": "neutral", "Sikh": "elsewhere"}
    data = [LabelledText(f"The {word} is here", label, (4, 4 + len(word))) for word, label in words.items()]
    (panel,) = plots.plot_latents(plots.sample_latents(dice, data)).axes
    labels = [text.get_text() for text in panel.get_legend().get_texts()]
    counts = [len(dots.get_offsets()) for dots in panel.collections]
    assert dict(zip(labels, counts, strict=True)) == {"neutral": 1, "male": 1, "female": 2}
    with pytest.raises(ValueError, match="No example.*gender: .*female"):
        plots.sample_latents(dice, data[3:])


def test_training_draws_the_stages_that_anneal(tmp_path):
    (path := tmp_path / "log.json").write_text(json.dumps(LOG), encoding="utf-16")
    figure = plots.plot_training(plots.read_training_log(path))
    expected = [[row[name] for row in ROWS] for name in ("loss", "reconstruction", "kl")]
    assert [drawn(panel)[0] for panel in figure.axes] == expected


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"a": [{"kl": 1}]}', json.dumps(LOG | {"format_version": 2})]
)
def test_a_bad_log_is_named(tmp_path, text):
    (path := tmp_path / "log.json").write_text(text)
    with pytest.raises(ValueError, match="log.json"):
        plots.read_training_log(path)


def test_command(checkpoint, tmp_path, capsys):
    folder, output = shutil.copytree(checkpoint, tmp_path / "model"), tmp_path / "new" / "images"
    options = ["--model", str(folder), "--output", str(output), "--text", TEXT[0], "--per-class", "2"]
    assert main(["plot", "training", *options]) == 1
    assert "training_log.json is missing" in capsys.readouterr().err
    (folder / "training_log.json").write_text(json.dumps(LOG))
    assert main(["plot", *options]) == 0
    files = sorted(output.iterdir())
    assert [file.stem for file in files] == ["energies", "flow", "latents", "training"]
    assert all(file.read_bytes().startswith(b"\x89PNG") for file in files)
    assert sorted(capsys.readouterr().out.splitlines()) == list(map(str, files))
