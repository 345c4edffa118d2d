"""Events from a web server's access log, in the combined or the common format."""

import hashlib
import re
from datetime import datetime
from functools import lru_cache
from urllib.parse import unquote

from recsys.errors import InputError
from recsys.events.forms import MAX_ID_LENGTH
from recsys.events.records import DEFAULT_CHANNEL, Event
from recsys.events.times import FUTURE_SECONDS

_QUOTED = rb'"([^"\\]*(?:\\.[^"\\]*)*)"'
#: Behind a proxy, X-Forwarded-For stands first (Apache) or last (nginx). It starts with the client.
_LINE = re.compile(
    rb"([^\s,]+)(?:, ?[^\s,]+)* \S+ (\S+) \[([^]]+)\] %s (\d{3}) \S+(?: %s %s)?"
    % (_QUOTED, _QUOTED, _QUOTED)
    + rb'(?: "(\d+(?:\.\d+){3}|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]+)[",:])?'
)
#: User agents that say that they are no person. Cubot makes phones.
_CRAWLER = re.compile(
    rb"(?i)(?<!cu)bot\b|crawl|spider|slurp|\+https?://|facebookexternalhit|headless|lighthouse"
)


def is_request(line: bytes) -> bool:
    return _LINE.match(line) is not None


def parse_request(line: bytes, item_url: str | None, now: float) -> list[Event] | None:
    """A click for a GET of an item's page that succeeded, and no event for any other request.

    None if the line is not from an access log. The user is the login name, or else a digest of
    the client's address and the browser. A declared crawler gives no event.
    """
    if not (found := _LINE.match(line)):
        return None
    if item_url is None:
        raise InputError("this is an access log; set analytics.item_url, as ^/article/(\\d+)")
    address, login, written, request, status, _, browser, forwarded = found.groups(b"")
    method, _, rest = request.decode(errors="replace").partition(" ")
    if method != "GET" or not (status.startswith(b"2") or status == b"304"):
        return []
    if not (page := re.search(item_url, rest.partition(" ")[0])):
        return []
    if _is_crawler(browser):
        return []
    named = page.groupdict()
    item = unquote((named["item"] if "item" in named else page[1]) or "")
    if login == b"-":
        user = hashlib.blake2b((forwarded or address) + b" " + browser, digest_size=8).hexdigest()
    else:
        user = login.decode(errors="replace")
    channel = unquote(named.get("channel") or DEFAULT_CHANNEL)
    if max(len(user), len(item), len(channel)) > MAX_ID_LENGTH:
        raise InputError(f"an id is longer than {MAX_ID_LENGTH} characters")
    if (time := _seconds(written)) > now + FUTURE_SECONDS:
        raise InputError(f"`time`: {written.decode()} is more than a day in the future")
    return [Event(user, item, time, channel=channel)] if item else []


@lru_cache(4096)
def _is_crawler(browser: bytes) -> bool:
    return bool(_CRAWLER.search(browser))


@lru_cache(4096)
def _seconds(written: bytes) -> float:
    return datetime.strptime(written.decode(), "%d/%b/%Y:%H:%M:%S %z").timestamp()
