"""A sentence encoder in ONNX form, run by fastembed. It needs the `text` extra."""

import hashlib
import json
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys.content.terms import plain
from recsys.errors import InputError, MissingExtraError
from recsys.events.items import Item

#: Where the hub's models keep their weights. Quantised ones come last, because their vectors vary
#: a little with the rest of the batch.
_WEIGHTS = ("onnx/model.onnx", "model.onnx", "onnx/model_quantized.onnx", "model_quantized.onnx")
_POOLING = "1_Pooling/config.json"
#: About 250 tokens, the length on which most of these models were trained.
_CHARACTERS = 1000


def passage(item: Item) -> str:
    """What the encoder reads of an item."""
    return " ".join(f"{item.title or ''} {plain(item.text or '')}".split())[:_CHARACTERS]


class Encoder:
    """`model` is a folder or a name on the Hugging Face hub. It is loaded on first use."""

    def __init__(self, model: str) -> None:
        if find_spec("fastembed") is None:
            raise MissingExtraError("text.model", "text")
        self._model, self._folder = model, Path(model).expanduser()
        self._session: Any = None
        if self._folder.is_dir():
            with (self._folder / _weights(self._folder)).open("rb") as file:
                self._fingerprint = hashlib.file_digest(file, "sha256").digest()
        elif model.startswith((".", "/", "~")):
            raise InputError(f"text.model: there is no folder {model}")
        else:
            self._fingerprint = hashlib.sha256(model.encode()).digest()

    def digest(self, text: str) -> bytes:
        """Eight bytes that change with the text or the model, and so with the vector."""
        data = text.encode(errors="replace")
        return hashlib.blake2b(data, digest_size=8, key=self._fingerprint).digest()

    def encode(self, texts: Sequence[str]) -> NDArray[np.int8]:
        """A row for each text, scaled to fill a byte. Only its direction has a meaning."""
        vectors = np.array(list(self.load().embed(texts, batch_size=16)))
        scaled = vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True).clip(1e-9))
        return np.asarray(scaled.round(), np.int8)

    def load(self) -> Any:
        if self._session is None:
            self._session = self._open()
        return self._session

    def _open(self) -> Any:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        folder = self._folder if self._folder.is_dir() else self._download()
        config = json.loads(path.read_text()) if (path := folder / _POOLING).exists() else {}
        pooling = PoolingType.CLS if config.get("pooling_mode_cls_token") else PoolingType.MEAN
        name = f"recsys/{os.urandom(8).hex()}"  # fastembed registers each name once.
        source = ModelSource(hf=self._model)
        TextEmbedding.add_custom_model(name, pooling, True, source, 0, _weights(folder))
        # One thread, so that a backlog leaves the other cores to requests.
        return TextEmbedding(name, str(folder), threads=1, specific_model_path=str(folder))

    def _download(self) -> Path:
        from huggingface_hub import snapshot_download

        for weights in _WEIGHTS:
            try:
                folder = Path(snapshot_download(self._model, allow_patterns=["*.json", weights]))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"text.model: cannot download {self._model}; check the name, or give a folder"
                    f" that holds the model: {error}"
                ) from None
            if (folder / weights).exists():
                break
        return folder


def _weights(folder: Path) -> str:
    for name in _WEIGHTS:
        if (folder / name).exists():
            return name
    raise InputError(f"text.model: {folder} has none of {', '.join(_WEIGHTS)}")
