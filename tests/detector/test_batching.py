"""The detector's forward passes: their number and size, their copies, and that they change no result."""

import random

import pytest
import torch
from tiny import TEXT
from tiny_dice import tiny_reader

from benchmarks.host_reads import HostReads
from dice_hf.detector import batching, deciding, linear
from dice_hf.detector import reader as reader_module
from dice_hf.detector.copies import cached_cpu_copy
from dice_hf.detector.grid import ReaderRow
from dice_hf.detector.linear import InferenceLinear
from dice_hf.detector.reader import Reader
from dice_hf.text.units import Passage, located, window

GPU = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]
DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=GPU)])
WORDS = " ".join(TEXT).split()
DOCUMENTS = [" ".join(random.Random(seed).choices(WORDS, k=4 * seed)) for seed in range(16)]
WINDOWS = [
    window(units, index)
    for units, _ in map(located, TEXT)
    for index, unit in enumerate(units)
    if unit.is_word
]


@pytest.fixture
def passes(monkeypatch):
    """The number of rows in each forward pass of a reader."""
    sizes, read = [], Reader.read

    def counted(self, packs, *args, **options):
        sizes.append(len(packs))
        return read(self, packs, *args, **options)

    monkeypatch.setattr(Reader, "read", counted)
    return sizes


def set_pieces_per_pass(monkeypatch, pieces):
    monkeypatch.setattr(reader_module, "pieces_per_pass", lambda *_: pieces)


def found(detector, texts):
    findings = detector.find(list(map(Passage.of, texts)), detector.dials())
    return [{unit: finding.entry.index for unit, finding in own.items()} for own in findings]


@pytest.fixture(scope="module")
def found_alone():
    detector = tiny_reader()
    alone = [found(detector, [text])[0] for text in DOCUMENTS]
    assert sum(map(len, alone)) > 30
    return alone


@DEVICES
@pytest.mark.parametrize("pieces", [200, 100_000])
def test_what_is_found_does_not_depend_on_the_batch(found_alone, monkeypatch, device, pieces):
    set_pieces_per_pass(monkeypatch, pieces)
    assert found(tiny_reader().to(device), DOCUMENTS) == found_alone


@DEVICES
def test_a_list_of_documents_takes_a_few_passes_with_one_copy_each_way(monkeypatch, passes, device):
    detector = tiny_reader().to(device)
    detector.hide(DOCUMENTS[:2], allow_unreadable=True)  # The first call also merges the adapter.
    set_pieces_per_pass(monkeypatch, batching.MOST_PIECES)
    passes.clear()
    with HostReads() as copies:
        detector.hide(DOCUMENTS, allow_unreadable=True)
    # At most three readings of the words, one of names on their own, and one of purposes.
    assert 2 <= len(passes) <= 5 and passes[0] > len(DOCUMENTS)
    assert copies.counts == {("reading.py", "cpu"): len(passes)}
    # The flow runs on the host, so its own calls of `to` move nothing.
    uploads = {place: count for place, count in copies.uploads.items() if place[0] != "flow.py"}
    assert uploads == {("grid.py", "to"): len(passes)}


@DEVICES
def test_new_words_take_one_pass_and_words_that_were_read_take_none(passes, device):
    detector = tiny_reader().to(device)
    runner = detector.runner(detector.dials())
    runner.words(WINDOWS[:1])  # The first call also looks up which words are worth reading.
    passes.clear()
    with HostReads() as copies:
        findings = runner.words(WINDOWS[:40])
        assert runner.words(WINDOWS[:40]) == findings
    assert any(findings) and len(passes) == copies.counts.total() == 1


def test_a_pass_that_runs_out_of_memory_is_tried_again_smaller(found_alone, monkeypatch, passes):
    detector, read, most_rows = tiny_reader(), Reader.read, 6

    def short_of_memory(self, packs, *args, **options):
        if len(packs) > most_rows:
            raise torch.OutOfMemoryError
        return read(self, packs, *args, **options)

    monkeypatch.setattr(Reader, "read", short_of_memory)
    set_pieces_per_pass(monkeypatch, 100_000)
    passes.clear()
    assert found(detector, DOCUMENTS) == found_alone and max(passes) > most_rows // 2
    most_rows = 0
    with pytest.raises(torch.OutOfMemoryError):
        found(detector, DOCUMENTS)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_with_little_memory_gives_the_same_result(found_alone):
    detector, total = tiny_reader().cuda(), torch.cuda.get_device_properties(0).total_memory
    found(detector, DOCUMENTS[:2])
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**25) / total)
    try:
        longer = [f"{text} {number}" for number in range(40) for text in DOCUMENTS]
        assert found(detector, DOCUMENTS + longer)[: len(DOCUMENTS)] == found_alone
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_a_gpus_pass_grows_with_its_free_memory(monkeypatch):
    def pieces(free, waiting=10**6):
        monkeypatch.setattr(batching, "free_memory", lambda _: free)
        return batching.pieces_per_pass(torch.device("cuda"), 768, waiting)

    assert [pieces(0), pieces(2**30), pieces(2**33), pieces(2**37)] == [1, 5461, 43690, batching.MOST_PIECES]
    assert pieces(None, waiting=100) >= 100, "a small batch must not ask the device"


@pytest.mark.parametrize("seed", range(5))
def test_batches_hold_every_item_in_order_and_fit_once_padded(seed):
    chance = random.Random(seed)
    sizes, budget = chance.choices(range(1, 60), k=80), chance.choice([30, 200, 1000])
    batches = [batch for batch, _ in batching.run_in_passes(len, sizes, sizes, budget)]
    assert [size for batch in batches for size in batch] == sizes
    assert all(len(batch) == 1 or len(batch) * max(batch) <= budget for batch in batches)


def test_deciding_on_copies_of_the_heads_gives_the_same_entries_and_follows_changes(monkeypatch):
    detector = tiny_reader()

    def entries():
        return [finding and finding.entry for finding in detector.runner(detector.dials()).words(WINDOWS)]

    expected = entries()
    monkeypatch.setattr(deciding, "on_cpu", cached_cpu_copy)  # As for a detector that is on a GPU.
    assert entries() == expected and any(expected)
    assert cached_cpu_copy(detector.latent) is cached_cpu_copy(detector.latent) is not detector.latent
    for head in detector.latent.heads.values():
        head.scopes["words"][-1].bias[0] += 100
    assert not any(entries())


@torch.no_grad()
def test_skipping_padding_and_unwanted_positions_changes_no_feature():
    reader = tiny_reader().encoder
    rows = [ReaderRow([unit.text for unit in located(text)[0]], [1], True) for text in ("a man ran", *TEXT)]
    with torch.enable_grad():  # With gradients, every position is computed.
        whole = reader.read([[row] for row in rows])
    torch.testing.assert_close(reader.read([[row] for row in rows]), whole, atol=1e-4, rtol=0)
    words_only = reader.read([[row] for row in rows], pool_rows=False)
    torch.testing.assert_close(words_only.words, whole.words, atol=1e-4, rtol=0)


@torch.no_grad()
def test_packed_weights_differ_only_by_rounding_and_alike_in_any_batch():
    torch.manual_seed(0)
    layer, inputs = InferenceLinear(256, linear.PACKED_FROM // 256), torch.randn(20, 256)
    together = layer(inputs)
    torch.testing.assert_close(together, inputs @ layer.weight.T + layer.bias, atol=2e-3, rtol=0)
    torch.testing.assert_close(
        together, torch.cat([layer(row) for row in inputs.split(1)]), atol=1e-5, rtol=0
    )
