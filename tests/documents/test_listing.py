"""Which files of a folder are read, and which copies are listed for a look."""

import os
from dataclasses import replace

import pytest

from dice_hf.documents.listing import list_files
from dice_hf.documents.owners import has_own_name
from dice_hf.text.records import Span


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return sorted(root / name for name in names)


def test_a_users_dot_folder_is_read_and_a_programs_own_files_are_named(tmp_path):
    users = make(tmp_path, "b.pdf", "a/cv.xyz", ".NET Developers/cv.pdf", ".NET lead.pdf", ".cv.pdf.icloud")
    own = make(tmp_path, ".DS_Store", "~$cv.docx", "._b.pdf", ".~lock.my cv.odt#", "a/Thumbs.db")
    make(tmp_path, ".git/config", ".Trash-1000/old.pdf")
    listing = list_files(tmp_path)
    assert listing.files == users and not listing.unreadable
    assert listing.passed_over.keys() == {*own, tmp_path / ".git", tmp_path / ".Trash-1000"}


def test_links_are_followed_once_and_never_to_the_keys(tmp_path):
    make(tmp_path, "in/z/a.pdf", "elsewhere/b.pdf", "keys/0001.json")
    folder = tmp_path / "in"
    idle = {"again": "z", "twice": "../elsewhere", "up": "..", "keys": "../keys", "z/loop": ".."}
    for name, target in {"more": "../elsewhere", "broken": "gone", "self": "self", **idle}.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.txt")
    listing = list_files(folder, avoid=[tmp_path / "keys"])
    assert listing.files == [folder / "more/b.pdf", folder / "z/a.pdf"]
    assert listing.passed_over.keys() == {folder / name for name in idle}
    assert listing.unreadable.keys() == {folder / name for name in ("broken", "self", "pipe.txt")}


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("# [Priya Sharma]\nEngineer", True),
        ("Curriculum vitae\n\nDr. [Priya Sharma], engineer", True),
        ("Form\nPost: clerk\nYears: 3\nCity: Leeds\n| Full name | [Priya Sharma] |", True),
        ("Dear Sir,\nI apply.\nI am keen.\nYours,\n\n[Priya]", True),
        ("Application of [Priya Sharma]", True),
        ("Form\nPost: clerk\nYears: 3\nName\n[Priya]", True),
        ("A report by [Okafor]", True),
        ("Xochitl\nResearch on [Bose-Einstein] condensates", False),
        ("Xochitl\n[Bose-Einstein] condensates", False),
        ("Dear Mr. [Greg Walsh],\nI apply.\nYours,\nXochitl", False),
        ("Xochitl\nClerk\nLeeds\nReferences\n[Greg Walsh]", False),
        ("Xochitl\nReferee's name: [Greg Walsh]", False),
    ],
)
def test_only_a_sure_name_in_its_owners_place_counts(text, own):
    before, name, after = text.replace("]", "[").split("[")
    span = Span(start=len(before), end=len(before + name), text=name, stand_in="", role="name", classes={})
    assert has_own_name(before + name + after, [span], "cv_okafor") == own
    assert not has_own_name(before + name + after, [replace(span, score=0.6)], "cv_okafor")
