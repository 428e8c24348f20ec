"""What models, detectors and heads have in common as things to save and share."""

import os
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo

from dice_hf import storage
from dice_hf.hub import cards, pushing


class Shareable:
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

    def _finish_saving(
        self,
        directory: str | os.PathLike[str],
        push_to_hub: bool = False,
        repo_id: str | None = None,
        **options: Any,
    ) -> None:
        """Write the card, and honour `save_pretrained(push_to_hub=True)`. Sharding options do not apply."""
        folder = Path(directory)
        cards.write_card(folder, self.model_card(repo_id), self._inherited_card)
        if self._training_log and not (folder / storage.TRAINING_LOG).exists():
            (folder / storage.TRAINING_LOG).write_bytes(self._training_log)
        if push_to_hub:
            self._inherit(folder)
            known = ("commit_message", "private", "token", "revision", "create_pr")
            passed = {name: options[name] for name in known if name in options}
            self.push_to_hub(repo_id or folder.resolve().name, **passed)
