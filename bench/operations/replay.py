"""Replaying URLs at a fixed rate, whether or not the earlier requests have been answered."""

import asyncio
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import uvloop

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_CONNECTIONS = 200


@dataclass
class Replies:
    #: From when each request was due, so a stalled server cannot hide its queue.
    seconds: list = field(default_factory=list)
    #: Statuses, and the names of exceptions.
    outcomes: Counter = field(default_factory=Counter)
    degraded: int = 0


def replay(url, paths, rate, over):
    """GET each of `paths` until `over()` is true."""
    return uvloop.run(_replay(urlsplit(url), paths, rate, over))


async def _replay(address, paths, rate, over):
    replies, idle, tasks = Replies(), [], set()
    slots = asyncio.Semaphore(_CONNECTIONS)

    async def ask(path, due):
        try:
            async with slots, asyncio.timeout(30):
                while idle and idle[-1][0].at_eof():
                    idle.pop()[1].close()
                reader, writer = (
                    idle.pop()
                    if idle
                    else await asyncio.open_connection(address.hostname, address.port)
                )
                writer.write(f"GET {path} HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(_LENGTH.search(head)[1]))
                idle.append((reader, writer))
            replies.outcomes[int(head[9:12])] += 1
            replies.degraded += path.startswith("/v1") and b'"degraded":true' in body
        except (OSError, EOFError) as error:
            replies.outcomes[type(error).__name__] += 1
        replies.seconds.append(time.perf_counter() - due)

    began = time.perf_counter()
    for number, path in enumerate(paths):
        if over():
            break
        due = began + number / rate
        await asyncio.sleep(max(due - time.perf_counter(), 0))
        tasks.add(task := asyncio.create_task(ask(path, min(due, time.perf_counter()))))
        task.add_done_callback(tasks.discard)
    await asyncio.gather(*tasks)
    for _, writer in idle:
        writer.close()
    return replies
