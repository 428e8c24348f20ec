"""`DiceAttributeHead`: the classifier of latents for one attribute, which can be saved and shared."""

import copy
import json
import os
from dataclasses import field
from pathlib import Path
from typing import Any, Self, Unpack

from torch import Tensor, nn
from transformers import PreTrainedModel

from dice_hf.detector.roles import Router
from dice_hf.hub import migration, storage
from dice_hf.hub.cards import head_card
from dice_hf.hub.configuration import StoredConfig
from dice_hf.hub.sharing import Shareable
from dice_hf.latent.classifier import classifier
from dice_hf.latent.codebook import Codebook
from dice_hf.latent.energy import NEUTRAL
from dice_hf.latent.precision import Float32Module


class DiceAttributeHeadConfig(StoredConfig):
    """The config of a `DiceAttributeHead`.

    Attributes:
        attribute, classes: The attribute's name, and the classes that the head tells apart. The first class
            is "neutral".
        latent_sizes: For each scope that the head has a classifier for, the width of that scope's latents.
        hidden_sizes, dropout: The shape of each classifier.
        latent_space, sentence_space: The digests of the words' and the sentences' latent spaces that the
            head was trained on. It works on no others.
        roles: The roles of the head's own `Router`. A head that was added to a trained detector has one.
        embedding_size, embeddings: The width and the fingerprint of a decoder's input embeddings, if the
            head carries a codebook for that decoder. Any other decoder starts a codebook of its own.
        optional: Whether the head is off unless `attributes` or `target` names it.
        training: How the head was made, for its card.
    """

    model_type = migration.HEAD

    attribute: str = "attribute"
    classes: list[str] = field(default_factory=lambda: [NEUTRAL, "other"])
    latent_sizes: dict[str, int] = field(default_factory=lambda: {"words": 128})
    hidden_sizes: list[int] = field(default_factory=lambda: [64])
    dropout: float = 0.05
    latent_space: str = ""
    sentence_space: str = ""
    roles: list[dict[str, Any]] = field(default_factory=list)
    embedding_size: int = 0
    embeddings: dict[str, str] = field(default_factory=dict)
    optional: bool = False
    training: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self, **kwargs: Any) -> None:
        if len(self.classes) < 2 or self.classes[0] != NEUTRAL:
            raise ValueError(f"A head needs the class {NEUTRAL!r} first and one more, not {self.classes}.")
        super().__post_init__(**kwargs)

    def space(self, scope: str) -> str:
        """Return the digest of the latent space that this scope's classifier was trained on."""
        return self.latent_space if scope == "words" else self.sentence_space


class DiceAttributeHead(Shareable, PreTrainedModel, Float32Module):
    """The classifier that recognises one attribute, such as age, in the latents of words or of sentences.

    `dice_hf.add_attribute` trains one. It works only with the detector that it was trained on.

    Args:
        config: The attribute, its classes and the classifier's shape. The weights start at random.

    Example:
        >>> head = DiceAttributeHead.from_pretrained("my-age-head")
        >>> detector.add_head(head)
    """

    config: DiceAttributeHeadConfig
    config_class = DiceAttributeHeadConfig
    main_input_name = "z"
    _model_types = (migration.HEAD,)

    def __init__(self, config: DiceAttributeHeadConfig) -> None:
        super().__init__(config)
        # This runs before the layers exist, so that they keep PyTorch's own initialisation.
        PreTrainedModel.post_init(self)
        sizes = config.latent_sizes
        shape = len(config.classes), config.dropout
        self.scopes = nn.ModuleDict(
            {scope: classifier([sizes[scope], *config.hidden_sizes], *shape) for scope in sorted(sizes)}
        )
        self.router = Router(config.roles, sizes["words"], config.attribute) if config.roles else None
        entries = len(self.router.entries) if self.router and config.embedding_size else 0
        self.codebook = Codebook(entries, config.embedding_size) if entries else None

    def forward(self, z: Tensor, scope: str = "words") -> Tensor:
        """Return the logits of the classes, as `[latents, classes]`, for latents of this scope."""
        return self.scopes[scope](z)

    def part(self, scope: str) -> Self:
        """Return the head with only this scope's classifier. The router and codebook belong to "words"."""
        if list(self.scopes) == [scope]:
            return self
        head = copy.deepcopy(self)
        head.scopes = nn.ModuleDict({scope: head.scopes[scope]})
        head.config.latent_sizes = {scope: head.config.latent_sizes[scope]}
        if scope == "words":
            head.config.sentence_space = ""
        else:
            head.router = head.codebook = None
            head.config.update({"roles": [], "embedding_size": 0, "embeddings": {}, "training": {}})
        return head

    def with_sentences(self, other: Self) -> Self:
        """Return a copy that also has the other head's classifier for sentences. This undoes `part`."""
        head = copy.deepcopy(self)
        head.scopes["sentence"] = other.scopes["sentence"]
        head.config.latent_sizes |= other.config.latent_sizes
        head.config.sentence_space = other.config.sentence_space
        return head

    def model_card(self, repo_id: str | None = None) -> str:
        return head_card(self.config, repo_id)

    def trained_state(self) -> dict[str, Tensor]:
        return self.state_dict()

    def _write(self, folder: Path) -> dict[str, Any]:
        return json.loads(self.config.to_json_string())

    @classmethod
    def from_pretrained(
        cls,
        name: str | os.PathLike[str],
        *,
        revision: str | None = None,
        subfolder: str = "",
        **hub: Unpack[storage.HubOptions],
    ) -> Self:
        """Load a head from a folder or from the Hugging Face Hub.

        Args:
            name: The folder, or the Hub id.
            revision: The branch, tag or commit of a Hub repository.
            subfolder: Where the head is, inside the folder or the repository.
            **hub: `token`, `cache_dir`, `local_files_only` and `force_download`, as in transformers.

        Returns:
            The head, in evaluation mode, ready for `add_head`.

        Example:
            >>> detector.add_head(DiceAttributeHead.from_pretrained("my-age-head"))
        """
        folder = storage.locate(name, revision, subfolder, **hub)

        def build(saved: dict[str, Any]) -> Any:
            with migration.well_formed(folder / storage.CONFIG):
                return cls(DiceAttributeHeadConfig(**saved))

        return cls._load(folder, build).eval()
