import pytest

from benchmarks.growing_files import CASES


@pytest.mark.parametrize("name", CASES)
def test_a_growth_case_reads_an_input_that_grows_with_its_scale(tmp_path, name):
    sizes = []
    for scale in (10, 1):
        call = CASES[name](scale, tmp_path)
        sizes += [path.stat().st_size for path in tmp_path.iterdir()]
    assert call() and 9.9 < sizes[0] / sizes[1] < 12
