"""Requests to the store: their time limits, their failures, and a bucket's old versions."""

import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from recsys.errors import SettingsError
from recsys.object_store.outages import CircuitBreaker
from recsys.settings import Settings

_ANSWER_SECONDS = 5
#: Our callers try again later, and have other work to do meanwhile.
_S3_CONFIG = {"retries": {"total_max_attempts": 2}, "read_timeout": _ANSWER_SECONDS}
#: An upload fails if it is slower than this. No read timeout notices one that stalls.
_LEAST_BYTES_A_SECOND = 1 << 20


def is_remote(settings: Settings) -> bool:
    return "://" in (settings.archive or "")


class ObjectStore:
    """An fsspec file system whose methods raise UnavailableError while the store is away."""

    def __init__(self, url: str) -> None:
        import fsspec

        self._is_s3, options = url.startswith(("s3://", "s3a://")), {}
        if self._is_s3:
            own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
            options["config_kwargs"] = _S3_CONFIG | own
        try:
            files, self.root = fsspec.url_to_fs(
                url, use_listings_cache=False, skip_instance_cache=True, **options
            )
        except (ImportError, ValueError) as error:
            raise SettingsError(f"ARCHIVE: {error}") from None
        if self._is_s3:
            files.retries = 1  # Its tries would multiply those of the client beneath it.
        #: The file system itself, for libraries that take one.
        self.file_system = files
        self.guard = CircuitBreaker(partial(files.ls, self.root)).guard

    @staticmethod
    def of(settings: Settings) -> "ObjectStore":
        assert settings.archive
        return _shared(settings.archive.rstrip("/"), os.getpid())

    def __getattr__(self, name: str) -> Any:
        return self.guard()(getattr(self.file_system, name))

    def write(self, path: str, content: bytes | bytearray) -> None:
        """Write a file, which appears whole or not at all."""
        if self._is_s3:
            seconds = 2 * _ANSWER_SECONDS + len(content) / _LEAST_BYTES_A_SECOND
            self.pipe_file(path, content, timeout=seconds)
        else:
            folder = path.rpartition("/")[0]
            self.makedirs(folder, exist_ok=True)
            self.pipe_file(f"{folder}/.writing", bytes(content))
            self.mv(f"{folder}/.writing", path)

    def remove_old_versions(self, folder: str, chosen: Callable[[str], bool]) -> None:
        """Delete what an S3 bucket keeps of replaced and deleted files, by their paths in it."""
        if not self._is_s3:
            return
        bucket, _, prefix = f"{folder}/".partition("/")
        with self.guard():
            old = _old_versions(self.file_system, bucket, prefix)
        for key, version in old:
            if chosen(key.removeprefix(prefix)):
                self.call_s3("delete_object", Bucket=bucket, Key=key, VersionId=version)


@cache
def _shared(url: str, process: int) -> ObjectStore:
    """One for each process, as its connections and its thread do not survive a fork."""
    return ObjectStore(url)


def _old_versions(files: Any, bucket: str, prefix: str) -> list[tuple[str, str]]:
    after: dict[str, str] = {}
    old = []
    while True:
        try:
            page = files.call_s3("list_object_versions", Bucket=bucket, Prefix=prefix, **after)
        except PermissionError:
            # That is needed only with versioning, which any file's description shows.
            paths = files.find(f"{bucket}/{prefix}")[:1]
            if any(files.info(path, refresh=True).get("VersionId") for path in paths):
                raise PermissionError("a versioned bucket needs s3:ListBucketVersions") from None
            return []
        old += [each for each in page.get("Versions", ()) if not each["IsLatest"]]
        if not page.get("IsTruncated"):
            return [(each["Key"], each["VersionId"]) for each in old]
        after = {"KeyMarker": page["NextKeyMarker"], "VersionIdMarker": page["NextVersionIdMarker"]}
