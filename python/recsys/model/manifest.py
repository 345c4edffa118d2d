"""What describes a stored model, the same in files and in Redis."""

import zlib

import msgspec
from msgspec import Struct

from recsys.errors import InputError
from recsys.model import vectors
from recsys.model.model import Info, Model

FORMAT = 1


class Manifest(Struct, frozen=True):
    format: int
    info: Info
    created: float
    items: int
    users: int
    dimensions: int
    #: CRC-32 of the items' binary form. The users have none, since erasure edits them in place.
    checksum: int


def describe(model: Model, now: float) -> Manifest:
    checksum = 0
    for piece in vectors.encode(model.items):
        checksum = zlib.crc32(piece, checksum)
    items, dimensions = model.items.matrix.shape
    return Manifest(FORMAT, model.info, now, items, len(model.users.ids), dimensions, checksum)


def parse(data: bytes) -> Manifest:
    try:
        manifest = msgspec.json.decode(data, type=Manifest)
    except msgspec.DecodeError as error:
        raise InputError(f"the manifest is damaged: {error}") from None
    if manifest.format != FORMAT:
        raise InputError(f"the model is in format {manifest.format}; this version reads {FORMAT}")
    return manifest


def restore(manifest: Manifest, items: bytes, users: bytes | None = None) -> Model:
    """The model, from the binary form of its vectors."""
    if zlib.crc32(items) != manifest.checksum:
        raise InputError("the item vectors are damaged: their checksum is wrong")
    decoded = vectors.decode(items)
    nobody = vectors.Vectors([], decoded.matrix[:0])
    return Model(manifest.info, decoded, nobody if users is None else vectors.decode(users))
