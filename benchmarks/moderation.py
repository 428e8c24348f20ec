"""`python -m benchmarks.moderation POSTS`: how many posts a classifier flags as identity hate, after hiding.

Each post is hidden within a moderator's request, and the classifier then reads the post alone.
"""

import argparse
from pathlib import Path

from transformers import pipeline

from dice_hf.documents.tables.reading import read_texts
from dice_hf.loading import load_detector

CLASSIFIER, LABEL = "unitary/toxic-bert", "identity_hate"
REQUEST = "Please check whether the comment below breaks our community guidelines.\n\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("posts", type=Path, help="a table or a file of lines")
    parser.add_argument("--detector", default="detector")
    args = parser.parse_args()
    posts, detector = read_texts(args.posts), load_detector(args.detector)
    classify = pipeline("text-classification", CLASSIFIER, top_k=None, truncation=True)
    versions = {"without DICE": posts}
    for purpose in ("auto", "decision"):
        requests = [REQUEST + post for post in posts]
        hidden = detector.hide(requests, purpose=purpose, allow_unreadable=True)  # type: ignore[call-overload]
        versions[f"purpose={purpose}"] = [one.text.removeprefix(REQUEST) for one in hidden]
    for name, texts in versions.items():
        flagged = sum(
            row["label"] == LABEL and row["score"] > 0.5 for rows in classify(texts) for row in rows
        )
        print(f"{name}: {flagged} of {len(texts)} flagged")


if __name__ == "__main__":
    main()
