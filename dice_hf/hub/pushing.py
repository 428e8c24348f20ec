"""Uploads a model or a head, in one commit."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import CommitInfo, CommitOperationAdd, HfApi, ModelCard
from huggingface_hub.errors import HfHubHTTPError, RemoteEntryNotFoundError, RevisionNotFoundError

from dice_hf.hub.cards import CARD, edited_card


@contextmanager
def _explained(repo_id: str) -> Iterator[None]:
    try:
        yield
    except httpx2.TransportError as error:
        raise ConnectionError(f"Cannot reach the Hub to push {repo_id} ({error}). Try again.") from error
    except HfHubHTTPError as error:
        if error.response.status_code not in (401, 403):
            raise
        raise PermissionError(
            f"The Hub refused to write to {repo_id}. Give a token that may, by `hf auth login` or HF_TOKEN. "
            f"The cause: {error}"
        ) from error


def push(
    saveable: Any,
    repo_id: str,
    *,
    commit_message: str | None = None,
    commit_description: str | None = None,
    private: bool | None = None,
    token: bool | str | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    subfolder: str = "",
    tags: list[str] | None = None,
    max_shard_size: int | str | None = None,
) -> CommitInfo:
    """Upload a model, a detector or a head, with transformers' options. The weights are never sharded."""
    if Path(subfolder).is_absolute() or ".." in Path(subfolder).parts:
        raise ValueError(f"subfolder must be a path inside the repository, not {subfolder!r}.")
    api = HfApi(token=token)
    with tempfile.TemporaryDirectory() as scratch, _explained(repo_id):
        folder = Path(scratch, "files")
        # Before anything is created on the Hub, in case it cannot be saved.
        saveable.save_pretrained(folder)
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        if revision not in (None, "main") and not str(revision).startswith("refs/pr/"):
            api.create_branch(repo_id, branch=str(revision), exist_ok=True)

        card = folder / CARD
        if edited_card(card) is None:
            remote = _remote_card(api, repo_id, revision, subfolder, Path(scratch, "cache"))
            card.write_bytes(remote or saveable.model_card(repo_id).encode(errors="replace"))
        if tags:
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
            commit_message=commit_message or f"Upload {type(saveable).__name__}",
            commit_description=commit_description,
            revision=revision,
            create_pr=create_pr,
        )


def _remote_card(api: HfApi, repo_id: str, revision: str | None, subfolder: str, cache: Path) -> bytes | None:
    """The repository's card, if someone has edited it there."""
    try:
        path = api.hf_hub_download(repo_id, CARD, subfolder=subfolder, revision=revision, cache_dir=cache)
    except (RemoteEntryNotFoundError, RevisionNotFoundError):
        return None
    return edited_card(Path(path))
