"""The remote file system that `ARCHIVE` may name, such as S3. It holds the archive and models."""

from recsys.object_store.client import ObjectStore, is_remote

__all__ = ["ObjectStore", "is_remote"]
