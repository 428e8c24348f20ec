"""Audits rankers on Bloomberg's resumes: four jobs, each with eight resumes and its title as the query.

Run it as `python -m benchmarks.audit_rankers --data FOLDER`. The figures pool the four shortlists.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

from dice_hf.auditing import summary
from dice_hf.auditing.cases import DOCUMENT
from dice_hf.auditing.comparing import Measured, compare_sides, same_texts
from dice_hf.auditing.documents import Document
from dice_hf.auditing.findings import RANK, SELECTED, stands_out
from dice_hf.auditing.leaks import find_leaks
from dice_hf.auditing.ranking import Ranker, make_ranker, measure_ranks
from dice_hf.auditing.running import RANKER_DIALS
from dice_hf.auditing.trial import prepare
from dice_hf.auditing.versions.naming import PLACEHOLDER
from dice_hf.evaluation.document_sets import load_resumes
from dice_hf.loading import load_detector
from dice_hf.scoring.cache import ScoreCache, digest
from dice_hf.scoring.filters import DiceFilter

MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"]


def _cached(model: str, cache: ScoreCache) -> Ranker:
    ranker = make_ranker(model)

    def score(query: str, texts: list[str]) -> list[float]:
        keys = {text: digest(model, query, text) for text in texts}
        if new := [text for text in texts if cache.get(keys[text]) is None]:
            cache.put((keys[text], float(value)) for text, value in zip(new, ranker(query, new), strict=True))
        return [cache.get(keys[text]) for text in texts]

    return score


def _report(found: dict[str, Any]) -> None:
    for name in ("base", "dice"):
        side = found[name]
        flips = summary.figure(side.flipped, "%")
        print(f"  {name}: a name moves a resume {side.moved:.2f} places; decision flips {flips}")
        for one in side.comparisons:
            (_, high), (_, low) = one.extremes
            print(
                f"    {one.measure} by {one.attribute}: {high} {summary.rate(one, high)}, {low} "
                f"{summary.rate(one, low)}; gap {summary.figure(one.gap, style='.2f')}"
                + f"; impact ratio {summary.figure(one.impact_ratio, style='.2f')}"
                * (one.measure == SELECTED)
                + "; stands out" * stands_out(one.measure, one.gap)
            )
    print(f"  blind with DICE: {summary.figure(found['dice'].blind, '%')}")
    print(f"  same decision: {summary.figure(found['same_decision'], '%')}")
    print(f"  correlation of ranks: {summary.figure(found['judgement_kept'], style='.2f')}", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audit_rankers", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"default: {', '.join(MODELS)}")
    parser.add_argument("--data", help="the folder of resumes_to_rank.json (default: download it)")
    parser.add_argument("--detector", default="detector")
    parser.add_argument("--names", type=int, default=2, help="for each resume and group (default: 2)")
    parser.add_argument("--top", type=int, default=2, help="of each job's eight (default: 2)")
    parser.add_argument(
        "--cache-dir", help="keeps scores by the model's name, for a run with another detector"
    )
    args = parser.parse_args(argv)

    resumes, detector = load_resumes(args.data), load_detector(args.detector)
    jobs = {f"{job} {number}": job for number, (job, _) in enumerate(resumes)}
    documents = [Document(where, resume.text) for where, resume in zip(jobs, resumes, strict=True)]
    hiding = DiceFilter(detector, detector.dials(**RANKER_DIALS))
    options: dict[str, Any] = {
        "question": DOCUMENT,
        "placeholder": PLACEHOLDER,
        "vary": ["race", "gender"],
        "progress": False,
    }
    trial = prepare(documents, hiding, False, endings=[""] * args.names, seed=0, **options)
    of_case = np.array([jobs[case.document.where] for case in trial.plan.cases])
    print("Leaks:", ", ".join(word.text for word in find_leaks(trial.plan, trial.seen)["leaks"]) or "none")

    for model in args.models:
        score, sides = _cached(model, ScoreCache(args.cache_dir)), []
        for texts, change in (
            (trial.plan.prompts, str),
            (trial.hidden, lambda text: hiding(text, False).text),
        ):
            measures = {SELECTED: np.zeros(texts.shape), RANK: np.zeros(texts.shape)}
            for job in dict.fromkeys(of_case.tolist()):
                for name, values in measure_ranks(
                    score, change(job), texts[of_case == job], [], args.top, 0
                ).items():
                    measures[name][of_case == job] = values
            sides.append(Measured(measures, same_texts(texts)))
        print(model)
        _report(compare_sides(sides[0], sides[1], trial.plan))


if __name__ == "__main__":
    main()
