"""What models, detectors and heads have in common as things to save and share."""

import os
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo

from dice_hf.hub import cards, pushing, storage


class Shareable:
    """Saves itself whole or not at all, with a card, and can be pushed to the Hub."""

    _inherited_card: bytes | None = None
    _training_log: bytes | None = None

    def model_card(self, repo_id: str | None = None) -> str:
        """The generated card, whose example loads `repo_id`."""
        raise NotImplementedError

    def push_to_hub(self, repo_id: str, **options: Any) -> CommitInfo:
        """Upload the weights, config, card and any tokenizer. See `dice_hf.hub.pushing.push`."""
        return pushing.push(self, repo_id, **options)

    def _inherit(self, folder: Path) -> None:
        """Remember the files that a later save cannot make again."""
        log = folder / storage.TRAINING_LOG
        self._training_log = log.read_bytes() if log.is_file() else None
        self._inherited_card = cards.edited_card(folder / cards.CARD)

    def _write(self, folder: Path) -> dict[str, Any]:
        """Write all files but the card and the config. Returns the config."""
        raise NotImplementedError

    def _save(
        self,
        directory: str | os.PathLike[str],
        push_to_hub: bool = False,
        repo_id: str | None = None,
        **options: Any,
    ) -> None:
        """Save to a folder, and push if asked. Of transformers' options, those for sharding do not apply."""
        folder = Path(directory)
        with storage.replacing(folder) as fresh:
            storage.write_config(fresh, self._write(fresh))
            # A card that someone has edited stays.
            card = cards.edited_card(folder / cards.CARD) or self._inherited_card
            (fresh / cards.CARD).write_bytes(card or self.model_card(repo_id).encode(errors="replace"))
            if self._training_log and not (folder / storage.TRAINING_LOG).exists():
                (fresh / storage.TRAINING_LOG).write_bytes(self._training_log)
        if push_to_hub:
            self._inherit(folder)
            known = ("commit_message", "private", "token", "revision", "create_pr")
            passed = {name: options[name] for name in known if name in options}
            self.push_to_hub(repo_id or folder.resolve().name, **passed)
