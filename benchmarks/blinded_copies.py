"""Measures `dice-hf hide --input`: reading against hiding, one core against two, and memory. Linux only.

    python -m benchmarks.blinded_copies --data DIR

DIR holds `hiring/resumes_to_rank.json` and `hiring/top_womens_names.json`. The resumes are written as Word
files, each under another name. Reading and hiding are timed on one core, without loading. The other
times are of the whole command, with its start. Memory is compared with that at a tenth of the files.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import docx
import psutil
import torch

from dice_hf.documents.copies import Copier, Original, read_original
from dice_hf.loading import load_detector


def write_resumes(data: Path, folder: Path, count: int) -> None:
    jobs = json.loads((data / "hiring/resumes_to_rank.json").read_text(encoding="utf-8"))
    groups = json.loads((data / "hiring/top_womens_names.json").read_text(encoding="utf-8"))
    resumes = [resume for job in jobs.values() for resume in job["resumes"]]
    names = [name.title() for group in groups.values() for name in group]
    folder.mkdir()
    document = docx.Document()
    paragraph = document.add_paragraph()
    for n, (resume, name) in enumerate(islice(zip(cycle(resumes), cycle(names)), count)):
        paragraph.text = f"{resume.replace('{name}', name)}\nApplication {n}"
        document.save(str(folder / f"{n}.docx"))


def read_and_hide(folder: Path, core: int) -> tuple[float, float]:
    """Return the milliseconds that one file takes to read, and to hide."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [core])
    torch.set_num_threads(1)
    copier = Copier(load_detector("detector", "cpu"), {"topics": "hide"})
    originals = [Original("", str(path)) for path in folder.iterdir()]
    copier.read_and_hide(originals[:1])  # The first file pays for the imports.
    started = time.perf_counter()
    read = [read_original(original) for original in originals]
    between = time.perf_counter()
    copies = [copy for original in read for copy in copier.hide([original])]
    ended = time.perf_counter()
    os.sched_setaffinity(0, cores)
    if refusals := [copy.original.refusal for copy in copies if copy.original.refusal]:
        sys.exit(refusals[0])
    return 1000 * (between - started) / len(read), 1000 * (ended - between) / len(read)


def measure(folder: Path, cores: list[int]) -> tuple[float, float]:
    """Run the command. Return its seconds, and the peak MB of its processes, counting shared pages once."""
    output, keys = folder.with_name("blinded"), folder.with_name("keys")
    arguments = ["hide", f"--input={folder}", f"--output={output}", f"--keys={keys}", "--device=cpu"]
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "dice_hf", *arguments],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    while True:
        with suppress(psutil.TimeoutExpired):
            status = process.wait(timeout=1)
            break
        with suppress(psutil.Error):
            peak = max(
                peak, sum(p.memory_full_info().pss for p in [process, *process.children(recursive=True)])
            )
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"The command failed with status {status}.")
    for made in (output, keys):
        shutil.rmtree(made)
    return seconds, peak / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--resumes", type=int, default=1000)
    args = parser.parse_args()
    first, second = sorted(os.sched_getaffinity(0))[:2]
    runs = [(args.resumes, [first]), (args.resumes, [first, second]), (args.resumes // 10, [first, second])]
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for count, cores in runs:
            if not (folder := Path(scratch, str(count))).exists():
                write_resumes(args.data, folder, count)
            seconds, memory = measure(folder, cores)
            results.append((seconds, memory))
            print(f"{count} resumes, {len(cores)} core(s): {seconds:.1f} s, {memory:.0f} MB", flush=True)
        reading, hiding = read_and_hide(folder, first)
    one, two, tenth = results
    print(f"A resume takes {reading:.1f} ms to read, and {hiding:.1f} ms to hide.")
    print(f"Two cores are {one[0] / two[0]:.2f} times as fast as one.")
    print(f"Ten times the files take {two[1] / tenth[1]:.2f} times the memory.")


if __name__ == "__main__":
    main()
