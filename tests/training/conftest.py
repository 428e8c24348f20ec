import shutil
from contextlib import contextmanager

import pytest
import torch
from tiny_training import SPLIT, save_bases, tiny_train


@contextmanager
def _one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Sums depend on the number of threads, and launched processes have one."""
    with _one_thread():
        yield


@pytest.fixture(scope="session")
def bases(tmp_path_factory):
    return save_bases(tmp_path_factory.mktemp("bases"))


@pytest.fixture(scope="session")
def reference(bases, tmp_path_factory):
    """The outcome of one whole run with the settings `SPLIT`, which others are compared with."""
    with _one_thread():
        return tiny_train(bases, tmp_path_factory.mktemp("reference") / "dice", keep_work=True, **SPLIT)


@pytest.fixture
def work(reference, tmp_path):
    """The work folder of tmp_path/dice, with every stage of the reference finished."""
    return shutil.copytree(reference.output.with_suffix(".work"), tmp_path / "dice.work")
