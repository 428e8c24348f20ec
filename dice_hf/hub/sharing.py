"""`Shareable`: the one way in which a model, a detector or a head is saved, loaded and pushed."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self, Unpack

import torch
from huggingface_hub import CommitInfo
from torch import Tensor

from dice_hf.hub import borrowing, cards, pushing, storage
from dice_hf.hub.pushing import PushOptions


class Shareable:
    """A module whose trained parts are stored in a folder or on the Hub, with a config and a card.

    A subclass defines `trained_state`, `model_card` and `_write`. Its `from_pretrained` calls `_load`.
    """

    _model_types: ClassVar[tuple[str, ...]]
    """The kinds of folder that it loads from. It saves the first, and is the detector of any other."""
    load_state_dict: Callable[..., Any]
    # Files of the folder that it was loaded from, which a later save could not make again.
    _edited_card: bytes | None = None
    _training_log: bytes | None = None

    def trained_state(self) -> dict[str, Tensor]:
        """Return the tensors that are saved: all but the base models' own weights."""
        raise NotImplementedError

    def model_card(self, repo_id: str | None = None) -> str:
        """Return the generated card, whose example loads `repo_id`."""
        raise NotImplementedError

    def _write(self, folder: Path) -> dict[str, Any]:
        """Write any files besides the weights, the card and the config, and return the config."""
        raise NotImplementedError

    def _check_saveable(self, state_dict: Mapping[str, Tensor] | None) -> None:
        """Raise if what is saved would load as something other than this."""

    def save_pretrained(
        self,
        save_directory: str | os.PathLike[str],
        *,
        state_dict: Mapping[str, Tensor] | None = None,
        is_main_process: bool = True,
        push_to_hub: bool = False,
        repo_id: str | None = None,
        **options: Any,
    ) -> None:
        """Save the trained parts with a config and a card, completely or not at all.

        The base models' weights are not saved: the config names them. A card that someone edited is kept.

        Args:
            save_directory: The folder. It is made if need be, and an earlier save in it is replaced.
            state_dict: The tensors to save in place of the current ones, as a `Trainer` passes them.
            is_main_process: False in the processes of a distributed run that must not write.
            push_to_hub: Whether to upload the result too.
            repo_id: The repository to upload to. The default is the folder's name.
            **options: Those of `push_to_hub`. transformers' options for sharding are accepted and not used.

        Example:
            >>> model.save_pretrained("my-dice")
        """
        if not is_main_process:
            return
        self._check_saveable(state_dict)
        folder = Path(save_directory)
        with storage.replacing(folder) as fresh:
            config = self._write(fresh)
            storage.write_weights(fresh, self._weights_to_save(state_dict))
            storage.write_config(fresh, config)
            card = cards.edited_card(folder / cards.CARD) or self._edited_card
            (fresh / cards.CARD).write_bytes(card or self.model_card(repo_id).encode(errors="replace"))
            if self._training_log:
                (fresh / storage.TRAINING_LOG).write_bytes(self._training_log)
        if push_to_hub:
            passed: Any = {name: options[name] for name in PushOptions.__annotations__ if name in options}
            self._edited_card = card
            save_again = partial(self.save_pretrained, state_dict=state_dict)
            self._push(repo_id or folder.resolve().name, save_again, passed)

    def _weights_to_save(self, state_dict: Mapping[str, Tensor] | None) -> dict[str, Tensor]:
        own = self.trained_state()
        if state_dict is None:
            return own
        if missing := [name for name in own if name not in state_dict]:
            raise ValueError(
                f"state_dict lacks {len(missing)} of the tensors that are saved (first: {missing[0]}). "
                "Pass the whole of state_dict(), or leave the option out."
            )
        return {name: state_dict[name] for name in own}

    def push_to_hub(self, repo_id: str, **options: Unpack[PushOptions]) -> CommitInfo:
        """Upload what `save_pretrained` writes to the Hugging Face Hub, in one commit.

        Args:
            repo_id: The repository, which is created if it does not exist.
            **options: `private`, `token`, `revision`, `create_pr`, `commit_message`, `commit_description`
                and `tags`, as in transformers; and `subfolder`, a path inside the repository.

        Returns:
            The commit, with its URL.

        Example:
            >>> model.push_to_hub("user/my-dice", private=True)
        """
        return self._push(repo_id, self.save_pretrained, options)

    def _push(self, repo_id: str, save: Callable[[Path], None], options: PushOptions) -> CommitInfo:
        if unknown := options.keys() - PushOptions.__annotations__.keys():
            raise ValueError(f"push_to_hub has no option {min(unknown)!r}.")
        return pushing.push(repo_id, save, self.model_card, type(self).__name__, options)

    @classmethod
    def _load(cls, folder: Path, build: Callable[[dict[str, Any]], Self]) -> Self:
        """Load a folder. `build` makes the module from the folder's config, and this fills in its weights."""
        config = storage.read_config(folder, *cls._model_types)
        # Building a module draws random numbers, and loading should not change the caller's sequence.
        with torch.random.fork_rng(devices=[]):
            loaded = build(config)
        weights = borrowing.load_weights(folder, config)
        if config["model_type"] == cls._model_types[0]:
            log = folder / storage.TRAINING_LOG
            loaded._training_log = log.read_bytes() if log.is_file() else None
            loaded._edited_card = cards.edited_card(folder / cards.CARD)
        else:
            weights = {
                name.removeprefix(borrowing.PREFIX): tensor
                for name, tensor in weights.items()
                if name.startswith(borrowing.PREFIX)
            }
        storage.check_weights(folder, weights, loaded.trained_state())
        loaded.load_state_dict(weights, strict=False)
        return loaded
