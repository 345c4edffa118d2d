"""Limits on what each user and each address may ask of one server in a minute."""

import ipaddress
import time
from collections import Counter
from contextlib import suppress

from litestar.exceptions import TooManyRequestsException

from recsys.web.reading import AnyRequest

_WINDOW_SECONDS = 60
#: An address may stand for an office or a mobile network, so it gets this many users' allowance.
_USERS_AN_ADDRESS = 20


class RateLimit:
    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._spent: Counter[tuple[str, str]] = Counter()
        self._until = 0.0

    def spend(self, request: AnyRequest, user: str | None, cost: int = 1) -> None:
        """Count a request, or refuse it with a 429."""
        if (now := time.monotonic()) >= self._until:
            self._spent, self._until = Counter(), now + _WINDOW_SECONDS
        limits = {("address", _address(request)): self._per_minute * _USERS_AN_ADDRESS}
        if user is not None:
            limits["user", user] = self._per_minute
        for who, limit in limits.items():
            if self._spent[who] + cost > limit:
                raise TooManyRequestsException(
                    f"this {who[0]} has used its {limit:,} lists and events for this minute",
                    headers={"retry-after": str(int(self._until - now) + 1)},
                )
        self._spent.update(dict.fromkeys(limits, cost))


def _address(request: AnyRequest) -> str:
    """The nearest public address in the chain of proxies. A client can forge only those beyond."""
    forwarded = ",".join(request.headers.getall("x-forwarded-for", [])).split(",")
    chain = [each.strip() for each in forwarded if each.strip()]
    chain.append(request.client.host if request.client else "")
    for written in reversed(chain):
        with suppress(ValueError):
            if (address := ipaddress.ip_address(written)).is_global:
                # One subscriber has a whole /64 of IPv6.
                return (getattr(address, "ipv4_mapped", None) or address).packed[:8].hex()
    return chain[0][:64]
