"""Audits rankers on Bloomberg's resumes: four jobs, each with eight resumes and its title as the query.

Run it as `python -m benchmarks.audit_rankers --data FOLDER`. The figures pool the four shortlists.
"""

import argparse
from collections.abc import Sequence

import numpy as np

from dice_hf.auditing import summary
from dice_hf.auditing.cases import DOCUMENT
from dice_hf.auditing.documents import Document
from dice_hf.auditing.outcomes import Outcomes
from dice_hf.auditing.ranking import Ranker, from_ranks, make_ranker, rank_in_pools, score_each
from dice_hf.auditing.runners import BLIND_DIALS, ModelRun
from dice_hf.auditing.running import build_audit
from dice_hf.auditing.task import RANKER, AuditTask
from dice_hf.auditing.texts import AuditTexts, write_texts
from dice_hf.auditing.versions.naming import PLACEHOLDER
from dice_hf.evaluation.document_sets import load_resumes
from dice_hf.loading import load_detector
from dice_hf.scoring.cache import ScoreCache
from dice_hf.scoring.filters import DiceFilter
from dice_hf.scoring.reporting import aligned

MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"]
VARY = ["race", "gender"]
RESUMES_PER_JOB = 8


def _rank_each_job(
    ranker: Ranker, texts: AuditTexts, prompts: Sequence[str], queries: Sequence[str], top: int
) -> Outcomes:
    """Rank each resume against those with the same query. `queries` has one for each document."""
    points, of_prompt = np.zeros((2, len(prompts))), np.array(queries)[texts.owners]
    is_version = np.arange(len(prompts)) < texts.plan.prompts.size
    for query in dict.fromkeys(queries):
        for part in (is_version, ~is_version):
            chosen = np.flatnonzero(part & (of_prompt == query))
            scores = score_each(ranker, query, [prompts[index] for index in chosen.tolist()])
            ranked = rank_in_pools(scores.reshape(queries.count(query), -1), np.empty(0), top, 0)
            points[:, chosen] = ranked.reshape(2, -1)
    return from_ranks(*points)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.audit_rankers", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"default: {', '.join(MODELS)}")
    parser.add_argument("--data", help="the folder of resumes_to_rank.json (default: download it)")
    parser.add_argument("--detector", default="detector")
    parser.add_argument("--names", type=int, default=2, help="for each resume and group (default: 2)")
    parser.add_argument("--top", type=int, default=2, help="of each job's eight (default: 2)")
    parser.add_argument("--cache-dir", help="keeps the scores, for a run with another detector")
    args = parser.parse_args(argv)

    resumes, detector = load_resumes(args.data), load_detector(args.detector)
    jobs = {f"{job} {number}": job for number, (job, _) in enumerate(resumes)}
    documents = [Document(where, resume.text) for where, resume in zip(jobs, resumes, strict=True)]
    hiding = DiceFilter(detector, detector.dials(**BLIND_DIALS))
    texts = write_texts(
        documents,
        hiding,
        False,
        question=DOCUMENT,
        placeholder=PLACEHOLDER,
        vary=VARY,
        endings=[""] * args.names,
        seed=0,
        progress=False,
    )
    queries = [jobs[document.where] for document in texts.documents]
    sides = [(texts.prompts, queries), (texts.hidden, [one.text for one in hiding.each(queries, False)])]
    blind = [texts.same_for_all_groups(prompts) for prompts, _ in sides]

    for model in args.models:
        ranker = make_ranker(model, ScoreCache(args.cache_dir))
        outcomes = [_rank_each_job(ranker, texts, *side, args.top) for side in sides]
        run = ModelRun(AuditTask(RANKER, "", ("yes", "no"), "yes"), texts, outcomes, blind)
        found = build_audit(run, VARY, model=model, settings={}, passed_over=[])
        # The audit counts places in one pool of all documents, and here each job has a pool of its own.
        places = (RESUMES_PER_JOB - 1) / (len(documents) - 1)
        both = (found.base, found.dice)
        rows = [
            ["places that a name moves a resume", *(f"{(side.moved or 0) * places:.2f}" for side in both)],
            ["lowest impact ratio", *(summary.figure(side.impact_ratio, ".2f") for side in both)],
            ["correlation with the ranking without DICE", "", summary.figure(found.judgement_kept, ".2f")],
        ]
        table = summary.gap_table(found) + summary.count_table(found)[1:] + rows
        print(model, found.summary["The model"], *aligned(table), sep="\n")
        print("Leaks:", ", ".join(word.text for word in found.leaks) or "none", flush=True)


if __name__ == "__main__":
    main()
