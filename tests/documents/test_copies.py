"""`dice-hf hide --input` and `dice-hf restore`."""

import csv
import io
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from listed import listed_detector
from paths import ROOT

from dice_hf.cli.main import main
from dice_hf.documents import folders

pytest.importorskip("docx")
from made_up import mail, pdf, picture, word

FILES = {
    "helen_cole.pdf": pdf("Helen Cole lays bricks."),
    "more/jamal_das.docx": word("Jamal Das lays tiles."),
    "mary_okafor.eml": bytes(mail("Mary Okafor lays floors.", "office@example.org")),
}
TABLE = 'Name;Score by Oscar;Note\nZed Quill;=1+1;"Zed is a Muslim clerk.\nReady: now"\nHelen Cole;7;\n'


@pytest.fixture(autouse=True)
def applications(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dice_hf.detector.loading.load_detector", lambda *_: listed_detector())
    for name, content in FILES.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    return tmp_path / "in"


def hide(*more, keys=("--keys", "keys")):
    return main(["hide", "--input", "in", "--output", "out", "--workers", "1", *keys, *more])


def table(path):
    return list(csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


def numbers(tmp_path):
    return {source: number for number, source in table(tmp_path / "keys/index.csv")[1:]}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def pipe(monkeypatch, data):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.mark.parametrize("keys", [("--keys", "keys"), ()])
def test_nothing_under_the_output_names_anyone(keys, tmp_path):
    assert hide(keys=keys) == 0
    copies = contents(tmp_path / "out")
    assert copies.keys() - {folders.LEDGER} == {"0001.txt", "0002.txt", "0003.txt"}
    everything = b"".join(copies.values()).lower()
    assert everything.count(b" lays ") == 3
    assert not [name for name in (b"helen", b"cole", b"jamal", b"mary", b"okafor") if name in everything]


def test_each_key_is_private_and_restores_its_copy(tmp_path, monkeypatch, capsys):
    assert hide() == 0
    keys = tmp_path / "keys"
    assert not [path for path in (keys, *keys.iterdir()) if path.stat().st_mode & 0o077]
    number = numbers(tmp_path)["in/more/jamal_das.docx"]
    pipe(monkeypatch, (tmp_path / f"out/{number}.txt").read_text().encode("utf-16"))
    capsys.readouterr()
    assert main(["restore", "--key", f"keys/{number}.json", "-"]) == 0
    assert capsys.readouterr().out == "Jamal Das lays tiles.\n"
    assert main(["restore", "--key", "keys/index.csv", "a"]) == 1
    assert "index.csv is no key" in capsys.readouterr().err


def test_restoring_loads_no_model(tmp_path):
    (tmp_path / "key.json").write_text((hidden := listed_detector().hide("Helen Cole")).to_json())
    script = (
        "import sys; sys.argv[0] = 'dice-hf'; from dice_hf.cli.main import main; main();"
        "print('torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "restore", "--key", "key.json", hidden.text]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "Helen Cole\nFalse\n"


def test_workers_make_the_same_copies(tmp_path):
    assert hide() == hide("--output", "out2", "--keys", "keys2", "--workers", "2") == 0
    assert contents(tmp_path / "out") == contents(tmp_path / "out2")


def test_a_table_stays_a_table(applications, tmp_path, capsys):
    (applications / "list.csv").write_text(TABLE)
    assert hide("--name-column", "name") == 0
    (copy,) = tmp_path.glob("out/*.csv")
    header, first, second = table(copy)
    assert header[:2] == ["Copy", "Name"] and header[2].startswith("Score by") and "Oscar" not in header[2]
    given = first[1].split()[0]
    assert given != "Zed" and first[2:] == ["'=1+1", f"{given} is a clerk.\nReady: now"]
    assert second[1:] == [first[1], "7", ""]
    assert numbers(tmp_path)["in/list.csv, row 3"] == second[0] != first[0]
    capsys.readouterr()
    assert main(["restore", "--key", f"keys/{first[0]}.json", f"Invite {first[1]}."]) == 0
    assert capsys.readouterr().out == "Invite Zed Quill.\n"


def test_bad_files_stop_no_other_and_are_reported_each_time(applications, tmp_path, capsys):
    (applications / "scan.pdf").write_bytes(picture("PDF"))
    (applications / "list.csv").write_text("a,b\n1,2\n")
    (applications / "russian.txt").write_text("Она работала инженером в большой компании десять лет.")
    (applications / "nobody.txt").write_text("She lays bricks.")
    for _ in range(2):
        assert hide("--name-column", "name") == 3
        printed = capsys.readouterr().out
        assert all(f"Refused: in/{name}" in printed for name in ("scan.pdf", "list.csv", "russian.txt"))
        assert printed.count("have a look") == 1 and "(in/nobody.txt)" in printed
        assert len(contents(tmp_path / "out")) == 4


@pytest.mark.parametrize("finished", range(6))
def test_an_interrupted_run_resumes(finished, applications, tmp_path, monkeypatch):
    (applications / "list.csv").write_text(TABLE)
    assert hide("--output", "whole", "--keys", "whole-keys") == 0
    made, add = [], folders.Ledger.add

    def interrupt(ledger, number, *values):
        made.append(number)
        if len(made) == finished + 1:
            raise KeyboardInterrupt
        add(ledger, number, *values)

    monkeypatch.setattr(folders.Ledger, "add", interrupt)
    assert (hide(), hide()) == (130, 0)
    assert len(made) == 6 + 1 and contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_a_run_recorded_in_format_1_resumes(tmp_path, capsys):
    (tmp_path / "list.csv").write_text(TABLE)
    (tmp_path / "out").mkdir()
    with closing(sqlite3.connect(tmp_path / "out" / folders.LEDGER)) as ledger:
        ledger.executescript((ROOT / "tests/fixtures/progress-v1.sql").read_text())
    assert hide("--input", "list.csv", "--name-column", "name", keys=()) == 0
    assert "2 of them earlier" in capsys.readouterr().out
    assert table(tmp_path / "out/0001.csv")[2] == ["0001-0002", "Alex Parker", "7", ""]


def test_new_and_changed_files_leave_the_earlier_copies_alone(applications, tmp_path):
    hide()
    before = contents(tmp_path / "out")
    (tmp_path / "out/0002.txt").unlink()
    (applications / "aaa.txt").write_text("Sean Das paints.")
    (applications / "helen_cole.pdf").write_bytes(pdf("Helen Cole lays slates."))
    assert hide() == 0
    after = contents(tmp_path / "out")
    assert {"0004.txt", "0005.txt"} <= after.keys() and after["0001.txt"] == before["0001.txt"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("--output in", "overlap"),
        ("--output in/blinded", "overlap"),
        ("--keys out/keys", "overlap"),
        ("--keys other", "out is not empty"),
        ("--hide Zed", "other options"),
        ("--output other", "other options or folders"),
        ("--name-column name", "no table"),
        ("--attributes colour", "gender, race"),
        ("--workers 0", "1 or more"),
    ],
)
def test_a_run_that_could_lose_or_leak_something_is_refused(more, cause, tmp_path, capsys):
    hide()
    before = [contents(tmp_path / name) for name in ("out", "keys")]
    assert hide(*more.split()) == 1 and cause in capsys.readouterr().err
    assert [contents(tmp_path / name) for name in ("out", "keys")] == before


@pytest.mark.parametrize("text", ["in/helen_cole.pdf", "in", "typo/helen_cole.pdf"])
def test_a_path_given_as_a_text_points_to_input(text, capsys):
    assert main(["hide", text]) == 1 and "--input" in capsys.readouterr().err


@pytest.mark.parametrize(
    "data", [*FILES.values(), *("Sean Núñez lays\r\nit.".encode(e) for e in ("cp1252", "utf-16"))], ids=len
)
def test_standard_input_is_decoded(data, monkeypatch, capsys):
    pipe(monkeypatch, data)
    assert main(["hide", "-"]) == 0
    printed = capsys.readouterr().out
    assert f"{listed_detector().hide('Helen Cole').text} lays" in printed and "\\x" not in printed
