"""`dice-hf hide --input` and `dice-hf restore`."""

import csv
import errno
import io
import os
import pickle
import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest
import torch
from listed import ASKS, FOUND, listed_detector
from paths import ROOT

from dice_hf.cli.main import main
from dice_hf.documents import copies, folders, workers
from dice_hf.documents.formats.base import FileText
from dice_hf.documents.ledger import Ledger, open_ledger
from dice_hf.documents.tables.reading import WholeTable
from dice_hf.documents.tables.rows import make_row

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
    monkeypatch.setattr("dice_hf.loading.load_detector", lambda *_: listed_detector())
    for name, content in FILES.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    return tmp_path / "in"


def hide(*more, keys=("--keys", "keys")):
    return main(["hide", "--input", "in", "--output", "out", "--workers", "1", *keys, *more])


def table(path):
    return list(csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


def numbers(tmp_path):
    return {source: number for number, source, _ in table(tmp_path / "keys/index.csv")[1:]}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def pipe(monkeypatch, data):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.mark.parametrize("keys", [("--keys", "keys"), ()])
def test_nothing_under_the_output_names_anyone(keys, tmp_path):
    assert hide(keys=keys) == 0
    made = contents(tmp_path / "out")
    assert made.keys() - {folders.LEDGER} == {"0001.txt", "0002.txt", "0003.txt"}
    everything = b"".join(made.values()).lower()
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
    assert "index.csv is not a key" in capsys.readouterr().err


def test_restoring_loads_no_model(tmp_path):
    (tmp_path / "key.json").write_text((hidden := listed_detector().hide("Helen Cole")).to_json())
    script = "import sys; from dice_hf.cli.main import main; main();print('torch' in sys.modules)"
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


@pytest.mark.parametrize(("finished", "can_fork"), [(0, True), (2, False), (3, True), (5, False)])
def test_an_interrupted_run_resumes(finished, can_fork, applications, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_can_fork", lambda _: can_fork)
    (applications / "list.csv").write_text(TABLE)
    assert hide("--output", "whole", "--keys", "whole-keys") == 0
    made, add = [], Ledger.add

    def interrupt(ledger, entry):
        made.append(entry.number)
        if len(made) == finished + 1:
            raise KeyboardInterrupt
        add(ledger, entry)

    monkeypatch.setattr(Ledger, "add", interrupt)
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


def as_format_1(path):
    """Turn a finished run's ledger into the one that format 1 would have left."""
    with closing(sqlite3.connect(path)) as ledger, ledger:
        ledger.execute("ALTER TABLE copies DROP COLUMN maker")
        ledger.execute("ALTER TABLE copies DROP COLUMN left_out")
        ledger.execute("UPDATE run SET settings = json_set(settings, '$.format_version', 1)")


@pytest.mark.parametrize("change", ["release", "detector"])
def test_an_earlier_copy_that_leaks_is_replaced_and_its_key_kept(change, applications, tmp_path, capsys):
    hide()
    right, known = contents(tmp_path / "out"), numbers(tmp_path)
    leaky, gone = known["in/helen_cole.pdf"], known["in/mary_okafor.eml"]
    (tmp_path / f"out/{leaky}.txt").write_text("Helen lays bricks.")
    (tmp_path / f"keys/{leaky}.json").write_text("the earlier key")
    (applications / "mary_okafor.eml").unlink()
    weights = next(iter(listed_detector().trained_state().values()))
    before = weights.clone()
    as_format_1(tmp_path / "keys" / folders.LEDGER) if change == "release" else weights.add_(1e-3)
    try:
        assert hide() == 0
        printed = capsys.readouterr().out
        assert hide() == 0 and "Replaced" not in capsys.readouterr().out
    finally:
        weights.copy_(before)
    assert contents(tmp_path / "out") == right and numbers(tmp_path) == known
    (archive,) = tmp_path.glob("keys/before-*")
    assert contents(archive) == {f"{leaky}.txt": b"Helen lays bricks.", f"{leaky}.json": b"the earlier key"}
    assert f"differently: {leaky}." in printed and f"have a look: {gone}." in printed
    assert "Hid 2 into out, 1 of them earlier" in printed


def test_a_table_whose_rows_are_now_read_differently_gets_a_new_number(applications, tmp_path, monkeypatch):
    (applications / "list.csv").write_text(TABLE)
    with monkeypatch.context() as earlier:
        read = copies.read_whole_table
        earlier.setattr(copies, "read_whole_table", lambda *args: WholeTable(read(*args).rows[1:]))
        hide()
    old = numbers(tmp_path)["in/list.csv, row 3"]
    key = (tmp_path / f"keys/{old}.json").read_bytes()
    as_format_1(tmp_path / "keys" / folders.LEDGER)
    assert hide() == hide() == 0
    assert [path.name for path in tmp_path.glob("out/*.csv")] == ["0005.csv"]
    assert numbers(tmp_path)["in/list.csv, row 3"] == "0005-0002"
    assert (tmp_path / f"keys/{old}.json").read_bytes() == key
    assert [old, "in/list.csv, row 3", "Withdrawn, since its file is now read differently."] in table(
        tmp_path / "keys/index.csv"
    )


def test_an_earlier_copy_of_what_is_now_refused_is_withdrawn_until_it_is_read(tmp_path, monkeypatch, capsys):
    hide()
    before = contents(tmp_path / "out")
    as_format_1(tmp_path / "keys" / folders.LEDGER)
    with monkeypatch.context() as stricter:
        stricter.setattr("dice_hf.documents.reading.MAX_BYTES", 10)
        assert hide() == 3 and "Its earlier copy, 0002, is withdrawn" in capsys.readouterr().out
    assert not contents(tmp_path / "out") and contents(*tmp_path.glob("keys/before-*")) == before
    assert hide() == 0 and contents(tmp_path / "out") == before


@pytest.mark.parametrize(
    "form",
    [
        "Name,Gender,Race,Years\n{name},{code},{code},5\n",
        "Name,Female,Male,Years\n{name},{yes},{no},5\n",
        "Field,Value\nName,{name}\nSex,{letter}\nYears,5\n",
    ],
)
def test_two_applicants_tables_give_one_copy(form, tmp_path, monkeypatch):
    for label in ("female", "male"):
        monkeypatch.delitem(FOUND, label)
        monkeypatch.setitem(ASKS, label, "gender")
    (tmp_path / "a.csv").write_text(form.format(name="Helen Cole", code=1, yes="Yes", no="No", letter="F"))
    (tmp_path / "b.csv").write_text(form.format(name="Sean Das", code=2, yes="No", no="Yes", letter="M"))
    for name in "ab":
        assert hide("--input", f"{name}.csv", "--output", name, keys=()) == 0
    assert table(tmp_path / "a/0001.csv") == table(tmp_path / "b/0001.csv")
    assert table(tmp_path / "a/0001.csv")[-1][-1] == "5"


def test_a_document_cannot_choose_a_purpose_that_keeps_its_group(applications, tmp_path, capsys):
    (applications / "note.txt").write_text(text := "<clinical> Helen Cole is a woman.")
    assert hide("--topics", "keep") == 0 and b"woman" not in b"".join(contents(tmp_path / "out").values())
    assert main(["hide", text]) == 0
    assert "Kept, since the purpose is clinical: woman" in capsys.readouterr().err


def test_each_sheet_gets_a_table_of_its_own(applications, tmp_path, monkeypatch, capsys):
    (applications / "list.xlsx").touch()
    rows = [
        make_row({"Name": "Helen Cole", "Score": "7"}, "in/list.xlsx, sheet May, row 2"),
        make_row({"Who": "Sean Das", "Job": "clerk", "Years": "3"}, "in/list.xlsx, sheet June, row 2"),
    ]
    monkeypatch.setattr(copies, "read_whole_table", lambda *_: WholeTable(rows, ("the sheet 'Chart'",)))
    assert hide() == 0 and "(in/list.xlsx, sheet May): the sheet 'Chart'" in capsys.readouterr().out
    n = numbers(tmp_path)["in/list.xlsx, sheet May"]
    assert table(tmp_path / f"out/{n}.csv") == [["Copy", "Name", "Score"], [f"{n}-0001", "Alex Parker", "7"]]
    assert table(tmp_path / f"out/{n}.2.csv")[1] == [f"{n}.2-0001", "Alex Parker", "clerk", "3"]


@pytest.mark.parametrize("keys", [("--keys", "keys"), ()])
def test_what_cannot_be_read_is_named_each_time(keys, applications, tmp_path, monkeypatch, capsys):
    (applications / "gone.pdf").symlink_to("nowhere.pdf")
    (applications / ".DS_Store").touch()
    (applications / "cut.pdf").write_bytes(b"%PDF-1.4")
    read = copies.read_file
    left_out = {"in/helen_cole.pdf": ("the attachment cole.zip",)}
    monkeypatch.setattr(copies, "read_file", lambda path: FileText(read(path).text, left_out.get(path, ())))
    for run in range(2):
        assert hide(keys=keys) == 3
        printed = capsys.readouterr().out
        assert "Refused: in/gone.pdf is a broken link" in printed and "Passed over: in/.DS_Store" in printed
        part = "the attachment cole.zip" if keys or not run else "a part that could not be read"
        assert f"(in/helen_cole.pdf): {part}" in printed and "Hid 3" in printed
    assert b"cole" not in b"".join(contents(tmp_path / "out").values())
    if keys:
        notes = {source: note for _, source, note in table(tmp_path / "keys/index.csv")}
        assert notes["in/helen_cole.pdf"] == "Left out: the attachment cole.zip."
        assert "broken link" in notes["in/gone.pdf"] and notes["in/cut.pdf"].startswith("Refused")
        assert notes["in/.DS_Store"].startswith("Passed over") and not notes["in/more/jamal_das.docx"]


@pytest.mark.parametrize("full_at", ["the ledger", "a copy"])
def test_a_full_disk_is_named_and_the_run_resumes(full_at, applications, tmp_path, monkeypatch, capsys):
    (applications / "list.csv").write_text("Name,Job,Note\nHelen Cole,clerk," + "lays bricks " * 900)
    connect = sqlite3.connect

    def small(*args, **options):
        (db := connect(*args, **options)).execute("PRAGMA max_page_count = 7")
        return db

    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(*("sqlite3.connect", small) if full_at == "the ledger" else ("os.fsync", no_space))
        assert hide() == 1 and "is full" in capsys.readouterr().err
    assert hide() == 0 and len(contents(tmp_path / "out")) == 4


def test_a_ledger_in_use_is_told_from_a_damaged_one(tmp_path, capsys):
    (tmp_path / "keys").mkdir()
    with open_ledger(tmp_path / "keys" / folders.LEDGER, {}):
        assert hide() == 1 and "in use by another run" in capsys.readouterr().err
    (tmp_path / "keys" / folders.LEDGER).write_text("no ledger " * 100)
    assert hide() == 1 and "is damaged" in capsys.readouterr().err


def counting_copier(device):
    """A copier whose detector claims to be on this device, and the number of texts in each of its calls."""
    calls, detector = [], listed_detector()

    def hide_each(texts, *options):
        calls.append(len(texts))
        return detector.hide_each(texts, *options)

    counting = SimpleNamespace(device=torch.device(device), dials=detector.dials, hide_each=hide_each)
    return copies.Copier(counting, {}), calls


def documents(folder, count):
    for number in range(count):
        (folder / f"{number}.txt").write_text(f"Helen Cole lays {number} bricks.")
    return [copies.Original(str(number), str(folder / f"{number}.txt")) for number in range(count)]


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_once_cuda_has_started_no_worker_is_forked_or_gets_the_detector(device, tmp_path, monkeypatch):
    loaders, loader = [], workers.DataLoader

    def in_this_process(data, **options):  # Spawning takes seconds.
        loaders.append((pickle.loads(pickle.dumps(data)).function, options["multiprocessing_context"]))
        return loader(data, sampler=options["sampler"], batch_size=None)

    monkeypatch.setattr(workers, "DataLoader", in_this_process)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: device == "cpu")
    (copy,) = workers.make_copies(counting_copier(device)[0], documents(tmp_path, 1), 2)
    assert copy.texts == ["Alex Parker lays 0 bricks."] and loaders == [(copies.read_original, "spawn")]


def test_a_gpu_gets_many_documents_in_a_call_and_a_bad_one_fails_alone(tmp_path):
    originals, (copier, calls) = documents(tmp_path, 32), counting_copier("cuda")
    one_by_one = list(workers.make_copies(counting_copier("cpu")[0], originals, 1))
    assert list(workers.make_copies(copier, originals, 1)) == one_by_one and calls == [32]

    (tmp_path / "5.txt").write_text("Она работала инженером в большой компании десять лет.")
    (tmp_path / "9.txt").write_bytes(b"%PDF-1.4")
    made = list(workers.make_copies(copier, originals, 1))
    assert {copy.original.number for copy in made if copy.original.refusal} == {"5", "9"}
    assert [copy for copy in made if copy.key] == one_by_one[:5] + one_by_one[6:9] + one_by_one[10:]
    assert len(calls) <= 2 + 2 * 5


def test_a_gpu_gets_many_rows_in_a_call_and_each_row_has_its_own_name(tmp_path):
    rows = [
        "Name,Job,Note",
        "Zed Quill,clerk,Zed knows Yul",
        "Yul Vane,cook,Yul knows Zed",
        "Helen Cole,vet,no",
    ]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    originals = list(copies.table_originals("1", tmp_path / "list.csv", ["Name"]))
    copier, calls = counting_copier("cuda")
    together = list(workers.make_copies(copier, originals, 1))
    assert calls == [4] and together == [copier.hide([original])[0] for original in originals]
    assert [copy.texts[2] for copy in together[1:3]] == ["Alex knows Yul", "Alex knows Zed"]


def test_only_one_batch_of_documents_is_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "GPU_BATCH_CHARACTERS", 100)
    waiting, (copier, calls) = iter(documents(tmp_path, 10)), counting_copier("cuda")
    next(workers.make_copies(copier, waiting, 1))
    assert calls == [4] and len(list(waiting)) == 6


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
        ("--name-threshold 0", "other options"),
        ("--purpose clinical", "keeps none"),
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
