"""Limits on what each user and each address may ask of one server in a minute."""

import ipaddress
import sqlite3
import time
from contextlib import nullcontext, suppress
from hashlib import blake2b
from pathlib import Path

from litestar.exceptions import TooManyRequestsException

from recsys import files
from recsys.web.reading import AnyRequest

_MINUTE = 60
#: An address may stand for an office or a mobile network, so it gets this many users' allowance.
_USERS_AN_ADDRESS = 20
_MOST_PROXIES = 20
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS spent (who BLOB PRIMARY KEY, cost INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS minute AS SELECT 0.0 AS until;
"""
_SPEND = """
INSERT INTO spent VALUES (?1, ?2) ON CONFLICT DO UPDATE SET cost = cost + ?2 RETURNING cost
"""


class RateLimit:
    """For one event loop. Workers count together, in a database in their `shared` folder."""

    def __init__(self, per_minute: int, shared: Path | None) -> None:
        self._per_minute = per_minute
        self._database = sqlite3.connect(shared / "rates.db" if shared else ":memory:")
        with files.locked(shared / "rates.lock") if shared else nullcontext():
            self._database.executescript(_SCHEMA)

    def spend(self, request: AnyRequest, user: str | None, cost: int = 1) -> None:
        """Count a request, or refuse it with a 429, which costs nothing."""
        limits = {("address", _address(request)): self._per_minute * _USERS_AN_ADDRESS}
        if user is not None:
            limits["user", user] = self._per_minute
        run, now = self._database.execute, time.monotonic()
        with self._database:
            if run("UPDATE minute SET until = ? WHERE until <= ?", (now + _MINUTE, now)).rowcount:
                run("DELETE FROM spent")
        with self._database:
            for who, limit in limits.items():
                digest = blake2b(ascii(who).encode(), digest_size=12).digest()  # No id is stored.
                if run(_SPEND, (digest, cost)).fetchall()[0][0] > limit:
                    [(until,)] = run("SELECT until FROM minute")
                    raise TooManyRequestsException(
                        f"this {who[0]} has used its {limit:,} lists and events for this minute",
                        headers={"retry-after": str(min(int(until - now) + 1, _MINUTE))},
                    )


def _address(request: AnyRequest) -> str:
    """The nearest public address in the chain of proxies. A client can forge only those beyond."""
    forwarded = ",".join(request.headers.getall("x-forwarded-for", [])).split(",")
    chain = [each.strip() for each in forwarded[-_MOST_PROXIES:] if each.strip()]
    chain.append(request.client.host if request.client else "")
    for written in reversed(chain):
        with suppress(ValueError):
            if (address := ipaddress.ip_address(written)).is_global:
                # One subscriber has a whole /64 of IPv6.
                return (getattr(address, "ipv4_mapped", None) or address).packed[:8].hex()
    return chain[0][:64]
