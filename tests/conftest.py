import gc
import os
import shutil
from pathlib import Path

import pytest
import torch
from tiny_dice import save_tiny_checkpoint, tiny_dice

if "PYTEST_XDIST_WORKER" in os.environ:  # Or the workers' threads would fight over the cores.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def pytest_collection_finish():
    """Spares each full collection the millions of objects that importing the libraries has made."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def tab():
    playwright = pytest.importorskip("playwright.sync_api")
    if BROWSER is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=BROWSER, args=FLAGS)
        page = browser.new_page()
        page.set_default_timeout(120_000)
        yield page
        browser.close()


@pytest.fixture
def dice():
    """A tiny random GPT-2 DICE model that moves about a third of all words."""
    return tiny_dice()


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """The folder of a tiny checkpoint, with its base models beside it. Copy it before changing it."""
    return save_tiny_checkpoint(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def benchmark_data():
    if "DICE_HF_DATA" not in os.environ:
        pytest.skip("DICE_HF_DATA does not name the folder of benchmark files")
    return Path(os.environ["DICE_HF_DATA"])
