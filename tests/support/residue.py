"""Looking for an erased id in Redis and in files."""

from contextlib import suppress

import pyarrow.parquet

_READERS = {
    b"string": ("GET",),
    b"hash": ("HGETALL",),
    b"set": ("SMEMBERS",),
    b"zset": ("ZRANGE", 0, -1),
    b"list": ("LRANGE", 0, -1),
    b"stream": ("XRANGE", "-", "+"),
}


def keys_holding(client, *texts):
    """The keys that have any of these ASCII texts in their name or their content."""

    def content(key):
        command, *arguments = _READERS.get(client.type(key), ("GET",))
        return repr((key, client.execute_command(command, key, *arguments)))

    held = {key: content(key) for key in client.scan_iter(count=10_000)}
    return [key for key, found in held.items() if any(text in found for text in texts)]


def files_holding(folder, *texts):
    """The files under a folder that have any of these ASCII texts, also inside Parquet."""
    held = {path: _content(path) for path in folder.rglob("*") if path.is_file()}
    return [path for path, found in held.items() if any(text.encode() in found for text in texts)]


def traces(site, text):
    """The files in the site's data folder and the keys in its Redis that have the text."""
    return files_holding(site.home, text) + keys_holding(site.redis, text)


def readable(name, content):
    """A file's bytes, or the values in them if it is Parquet."""
    if name.endswith(".parquet"):
        with suppress(pyarrow.ArrowInvalid):  # A temporary file may be half written.
            table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)).read()
            return repr(table.to_pydict()).encode()
    return content


def _content(path):
    with suppress(FileNotFoundError):
        return readable(path.name, path.read_bytes())
    return b""
