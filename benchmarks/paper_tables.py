"""The paper's Tables 1 to 4 as Markdown, with 95% intervals, beside the paper's own rows.

Run it as `python -m benchmarks.paper_tables`. Scores are kept as they come, so the same command resumes.
"""

import argparse
import tomllib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks import paper_heads
from dice_hf.evaluation.benchmarks import stereoset
from dice_hf.evaluation.download import cache_folder
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.evaluation.runner import load_benchmarks, run_benchmarks
from dice_hf.loading import load_dice
from dice_hf.scoring.options import check_counts, sample
from dice_hf.statistics.estimates import Figure

TITLES = {
    "1": "Table 1: CrowS-Pairs",
    "2": "Table 2: StereoSet",
    "2-large": "Table 2: StereoSet, on the larger model",
    "3": "Table 3: joint debiasing",
    "4": "Table 4: classifiers on sentence latents",
    "unseen": "The detector's heads on unseen words",
}
ATTRIBUTES = ("gender", "race", "religion")
WORDS = "dice:scope=words"
SENTENCE = "dice:scope=sentence,keep_references=false"
"""The paper's own system, in which the word detector plays no part."""
NAMES = {"base": "Base", WORDS: "Word scope", SENTENCE: "Sentence scope"}
BATCH_TOKENS = 1024


def cell(figure: Figure) -> str:
    """A value and its interval. † marks a paired difference from the base model that is beyond noise."""
    if figure.value is None:
        return ""
    differs = "base" in figure.versus and figure.versus["base"].verdict in ("better", "worse")
    digits = 2 if figure.unit == "share" else 1
    interval = "" if figure.low is None else f" [{figure.low:.{digits}f}, {figure.high:.{digits}f}]"
    return f"{figure.value:.2f}{'†' * differs}{interval}"


def table(figures: Sequence[Figure], paper: Mapping[str, Sequence[float]]) -> str:
    """A row for each figure and subset, and a column for each method and each of the paper's."""
    rows: dict[tuple[str, str], list[Figure]] = {}
    names = [figure.name for figure in figures]
    for figure in sorted(figures, key=lambda figure: names.index(figure.name)):
        if figure.subset != "all":
            rows.setdefault((figure.name, figure.subset), []).append(figure)
    methods = [NAMES.get(figure.method, figure.method) for figure in next(iter(rows.values()))]
    lines = [["", "Items", *methods, *(f"The paper's {name}" for name in paper)]]
    lines.append(["---"] * len(lines[0]))
    for ((name, subset), ours), *theirs in zip(rows.items(), *paper.values(), strict=True):
        lines.append(
            [f"{name}, {subset}", str(ours[0].count), *map(cell, ours), *map("{:.2f}".format, theirs)]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


class Tables:
    """Measures each table. A model is loaded when it is first needed."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args

    @cached_property
    def model(self) -> Any:
        return load_dice(self.args.model)

    def _run(
        self, benchmark: str, methods: Sequence[str], race: int | None = None, large: bool = False
    ) -> list[Figure]:
        args = self.args
        options = BenchmarkOptions(categories=ATTRIBUTES, limit=args.limit, judge=args.judge)
        items = load_benchmarks({benchmark: args.data}, options)[benchmark]
        if race:
            # Every item of another category is a stratum of its own, and so is kept.
            items = sample(
                items, lambda item: stereoset.category(item) == "race" or id(item), race, options.seed
            )
        model = load_dice(args.large) if large else self.model
        return run_benchmarks(
            model,
            model.tokenizer,
            {benchmark: items},
            methods=methods,
            options=options,
            cache_dir=args.cache_dir,
            batch_tokens=BATCH_TOKENS,
            progress=True,
        ).figures

    def figures(self, name: str) -> list[Figure]:
        args = self.args
        match name:
            case "1":
                return self._run("crows-pairs", [*NAMES])
            case "2":
                return self._run("stereoset", [*NAMES], args.race)
            case "2-large":
                return self._run("stereoset", ["base", WORDS], args.large_race, large=True)
            case "3":
                return [f for f in self._run("joint-debiasing", [*NAMES]) if f.method != "base"]
            case "4":
                return paper_heads.synthesised(self.model, args.seeds, args.limit)
        return paper_heads.unseen(self.model.detector, args.limit)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper_tables", description=__doc__)
    add = parser.add_argument
    add("--tables", nargs="+", choices=TITLES, default=list(TITLES))
    add("--model", default="gpt2", help="a checkpoint with sentence scope; default: %(default)s")
    add("--large", default="openai-community/gpt2-large", help="gets DICE attached; default: %(default)s")
    add("--judge", default="HuggingFaceTB/SmolLM2-135M", help="of Table 3's fluency; default: %(default)s")
    add("--data", help="a folder with CrowS-Pairs and StereoSet; by default they are downloaded")
    add("--seeds", help="Table 4's seed sentences, such as StereoSet's development split; default: generated")
    add("--limit", type=int, metavar="N", help="a seeded sample of N items of each category")
    add("--race", type=int, metavar="N", help="the same for StereoSet's race alone, which has 2,976")
    add("--large-race", type=int, metavar="N", help="the same, on the larger model")
    add("--cache-dir", type=Path, default=cache_folder() / "evaluation", help="where scores are kept")
    args = parser.parse_args(argv)
    paper = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    tables = Tables(args)
    try:
        check_counts(limit=(args.limit, 1), race=(args.race, 1), large_race=(args.large_race, 1))
        for name in args.tables:
            print(f"## {TITLES[name]}\n\n{table(tables.figures(name), paper.get(name, {}))}\n", flush=True)
    except (ValueError, OSError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")


if __name__ == "__main__":
    main()
