"""Looking for an erased id in Redis."""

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
