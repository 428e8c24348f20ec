"""Uploads a model, a detector or a head to the Hub, in one commit."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

import httpx2
from huggingface_hub import CommitInfo, CommitOperationAdd, HfApi, ModelCard
from huggingface_hub.errors import HfHubHTTPError, RemoteEntryNotFoundError, RevisionNotFoundError

from dice_hf.hub.cards import CARD, edited_card


class PushOptions(TypedDict, total=False):
    """The keyword arguments of `push_to_hub`. They are transformers', with `subfolder` added."""

    commit_message: str | None
    commit_description: str | None
    private: bool | None
    token: bool | str | None
    revision: str | None
    create_pr: bool
    subfolder: str
    tags: list[str] | None
    max_shard_size: int | str | None
    """Not used: the weights are small, and never sharded."""


@contextmanager
def _plain_errors(repo_id: str) -> Iterator[None]:
    """Turn a failure to connect or to authenticate into an error that says what to do."""
    try:
        yield
    except httpx2.TransportError as error:
        raise ConnectionError(f"Cannot reach the Hub to push {repo_id} ({error}). Try again.") from error
    except HfHubHTTPError as error:
        if error.response.status_code not in (401, 403):
            raise
        raise PermissionError(
            f"The Hub refused to write to {repo_id}. Give a token with write access, by `hf auth login` or "
            f"HF_TOKEN. The cause: {error}"
        ) from error


def push(
    repo_id: str,
    save: Callable[[Path], None],
    make_card: Callable[[str], str],
    kind: str,
    options: PushOptions,
) -> CommitInfo:
    """Upload the files that `save` writes to a folder. `kind` names them in the default commit message."""
    revision, subfolder = options.get("revision"), options.get("subfolder", "")
    if Path(subfolder).is_absolute() or ".." in Path(subfolder).parts:
        raise ValueError(f"subfolder must be a path inside the repository, not {subfolder!r}.")
    api = HfApi(token=options.get("token"))
    with tempfile.TemporaryDirectory() as scratch, _plain_errors(repo_id):
        folder = Path(scratch, "files")
        # Save first, so that nothing is created on the Hub if saving fails.
        save(folder)
        repo_id = api.create_repo(repo_id, private=options.get("private"), exist_ok=True).repo_id
        if revision and revision != "main" and not revision.startswith("refs/pr/"):
            api.create_branch(repo_id, branch=revision, exist_ok=True)

        card = folder / CARD
        if edited_card(card) is None:
            remote = _card_edited_on_the_hub(api, repo_id, revision, subfolder, Path(scratch, "cache"))
            card.write_bytes(remote or make_card(repo_id).encode(errors="replace"))
        if tags := options.get("tags"):
            tagged = ModelCard.load(card)
            tagged.data["tags"] = list(dict.fromkeys([*(tagged.data.get("tags") or []), *tags]))
            tagged.save(card)

        files = [
            CommitOperationAdd(Path(subfolder, path.relative_to(folder)).as_posix(), path)
            for path in sorted(folder.rglob("*"))
            if path.is_file()
        ]
        return api.create_commit(
            repo_id,
            files,
            commit_message=options.get("commit_message") or f"Upload {kind}",
            commit_description=options.get("commit_description"),
            revision=revision,
            create_pr=options.get("create_pr", False),
        )


def _card_edited_on_the_hub(
    api: HfApi, repo_id: str, revision: str | None, subfolder: str, cache: Path
) -> bytes | None:
    try:
        path = api.hf_hub_download(repo_id, CARD, subfolder=subfolder, revision=revision, cache_dir=cache)
    except (RemoteEntryNotFoundError, RevisionNotFoundError):
        return None
    return edited_card(Path(path))
