"""An archive on a remote file system, such as S3: its outages, and its old versions."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from recsys.errors import RecsysError, UnavailableError

#: For each archive's URL: until when it counts as away, and why.
_outages: dict[str, tuple[float, str]] = {}


def is_s3(url: str) -> bool:
    return url.startswith(("s3://", "s3a://"))


def options(url: str) -> dict[str, Any]:
    """Try a request twice. Our callers try again later, and have other work to do meanwhile."""
    from fsspec.config import conf

    own = conf.get("s3", {}).get("config_kwargs", {})
    return {"config_kwargs": {"retries": {"total_max_attempts": 2}} | own} if is_s3(url) else {}


@contextmanager
def translate_errors(url: str) -> Iterator[None]:
    """Turn a failure into UnavailableError, and then fail at once for five times as long."""
    until, cause = _outages.get(url, (0, ""))
    if (began := time.monotonic()) < until:
        raise UnavailableError(cause)
    try:
        yield
    except (FileNotFoundError, RecsysError):
        raise
    except Exception as error:  # Each store's client has errors of its own.
        now, cause = time.monotonic(), f"the archive's store is unavailable: {error}"
        _outages[url] = now + min(max(5 * (now - began), 1), 60), cause
        raise UnavailableError(cause) from None


class RemoteFiles:
    """An fsspec file system whose methods run under `translate_errors`."""

    def __init__(self, files: Any, url: str) -> None:
        self._files, self._url = files, url

    def __getattr__(self, name: str) -> Any:
        return translate_errors(self._url)(getattr(self._files, name))


def remove_old_versions(files: Any, root: str, chosen: Callable[[str], bool]) -> None:
    """Delete what an S3 bucket keeps of replaced and deleted files, by their paths below `root`."""
    bucket, _, prefix = f"{root}/".partition("/")
    after: dict[str, str] = {}
    old = []
    while True:
        try:
            page = files.call_s3("list_object_versions", Bucket=bucket, Prefix=prefix, **after)
        except PermissionError:
            # That is needed only with versioning, which any file's description shows.
            if any(
                files.info(path, refresh=True).get("VersionId") for path in files.find(root)[:1]
            ):
                raise PermissionError("a versioned bucket needs s3:ListBucketVersions") from None
            return
        old += [each for each in page.get("Versions", ()) if not each["IsLatest"]]
        if not page.get("IsTruncated"):
            break
        after = {"KeyMarker": page["NextKeyMarker"], "VersionIdMarker": page["NextVersionIdMarker"]}
    for each in old:
        if chosen(each["Key"].removeprefix(prefix)):
            key, version = each["Key"], each["VersionId"]
            files.call_s3("delete_object", Bucket=bucket, Key=key, VersionId=version)
