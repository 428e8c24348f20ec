"""Downloads each benchmark's file from its publisher's repository, once."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from dice_hf.utils.decoding import check_size
from dice_hf.utils.files import write_bytes

T = TypeVar("T")

ORIGIN = "https://raw.githubusercontent.com"
CROWS_PAIRS = "nyu-mll/crows-pairs/master/data/crows_pairs_anonymized.csv"
STEREOSET = "McGill-NLP/bias-bench/main/data/stereoset/test.json"
BOLD = "amazon-science/bold/main/prompts/{domain}_prompt.json"
WIKITEXT = "pytorch/examples/main/word_language_model/data/wikitext-2/test.txt"
HIRING = "BloombergGraphics/2024-openai-gpt-hiring-racial-discrimination/HEAD/data/{file}"
DECISIONS = "self-model/SelfBlindingLLMs/HEAD/demographic_bias/data/discrim-eval-templated.jsonl"
BBQ = "nyu-mll/BBQ/HEAD/data/Religion.jsonl"
LAMBADA = "cybertronai/bflm/HEAD/lambada_test.jsonl"


def cache_folder() -> Path:
    """Return the folder that keeps benchmark files, scores and fitted baselines."""
    if folder := os.environ.get("DICE_HF_CACHE"):
        return Path(folder).expanduser()
    from huggingface_hub.constants import HF_ASSETS_CACHE

    return Path(HF_ASSETS_CACHE, "dice_hf")


def _download(url: str, path: Path) -> None:
    import httpx2

    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise ConnectionError("HF_HUB_OFFLINE is set")
    timeout = httpx2.Timeout(60, connect=10)
    try:
        with (
            httpx2.stream("GET", url, timeout=timeout, follow_redirects=True) as response,
            path.open("wb") as file,
        ):
            if not response.is_success:
                raise ConnectionError(f"the server answered {response.status_code}")
            if response.headers.get("Content-Type", "").startswith("text/html"):
                raise ConnectionError("the server sent a web page")
            check_size(path, int(response.headers.get("Content-Length", 0)))
            for chunk in response.iter_bytes(2**16):
                check_size(path, file.tell() + len(chunk))
                file.write(chunk)
    except (httpx2.RequestError, httpx2.InvalidURL) as error:
        raise ConnectionError(f"the connection failed with {type(error).__name__}") from error


def fetch(address: str, read: Callable[[Path], T]) -> T:
    """Return what `read` makes of the file at `address`. It is cached only if it is whole and readable."""
    path = cache_folder() / address
    if path.is_file():
        return read(path)
    url = f"{os.environ.get('DICE_HF_MIRROR', ORIGIN).rstrip('/')}/{address}"
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        partial = Path(scratch, path.name)
        try:
            _download(url, partial)
            result = read(partial)
        except (ConnectionError, ValueError) as error:
            cause = str(error).replace(str(partial), path.name)
            raise OSError(
                f"could not download {url}: {cause}. Get {path.name} from there and pass it with --data"
            ) from error
        write_bytes(path, partial.read_bytes())
    return result
