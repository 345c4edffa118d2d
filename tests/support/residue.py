"""Looking for an erased id in Redis."""

_READERS = {
    b"string": ("GET",),
    b"hash": ("HGETALL",),
    b"set": ("SMEMBERS",),
    b"zset": ("ZRANGE", 0, -1),
    b"list": ("LRANGE", 0, -1),
    b"stream": ("XRANGE", "-", "+"),
}


def keys_holding(client, text):
    """The keys that have this ASCII text in their name or their content."""

    def content(key):
        command, *arguments = _READERS.get(client.type(key), ("GET",))
        return repr((key, client.execute_command(command, key, *arguments)))

    return [key for key in client.scan_iter(count=10_000) if text in content(key)]
