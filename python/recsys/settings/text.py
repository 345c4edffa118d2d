"""The `[text]` section."""

from msgspec import Struct


class Text(Struct, frozen=True, forbid_unknown_fields=True):
    #: A sentence encoder in ONNX form: its name on the Hugging Face hub, or a folder.
    model: str | None = None
