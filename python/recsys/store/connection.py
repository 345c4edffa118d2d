"""Connecting to a single server, Sentinel or Cluster."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError

from recsys.errors import SettingsError, StoreError, UnavailableError
from recsys.settings import Settings
from recsys.store import local
from recsys.store.keys import Key
from recsys.store.shards import cluster_tags, shard_of

_REFUSALS = (exceptions.AuthenticationError, exceptions.NoPermissionError)
_OUTAGES = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ClusterError,
    exceptions.RedisClusterException,
    exceptions.ReadOnlyError,
    exceptions.TryAgainError,
    exceptions.OutOfMemoryError,
)
_OUTAGE_REPLIES = ("BUSY", "MISCONF", "NOREPLICAS", "non local key", "cluster is down")


@contextmanager
def translate_errors() -> Iterator[None]:
    """Turn the client's errors into UnavailableError (try again) or StoreError (do not)."""
    try:
        yield
    except _REFUSALS as error:
        raise StoreError(f"Redis refused us; check REDIS_URL: {error}") from None
    except MasterNotFoundError as error:
        # Its text describes each Sentinel's client, with the connection's options.
        if any(refusal.__name__ in str(error) for refusal in _REFUSALS):
            raise StoreError(
                "the Sentinels refused us; check ?sentinel_password=... in REDIS_URL"
            ) from None
        raise UnavailableError("Redis is unavailable: no Sentinel names a primary") from None
    except (exceptions.RedisError, exceptions.RedisClusterException) as error:
        if isinstance(error, _OUTAGES) or any(word in str(error) for word in _OUTAGE_REPLIES):
            raise UnavailableError(f"Redis is unavailable: {error}") from None
        raise StoreError(f"Redis: {error}") from None


class Store:
    """A Redis deployment, connected at first use. Safe to share between threads."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self.settings = settings
        self._options: dict[str, Any] = {
            "protocol": 2,
            "socket_timeout": timeout,
            "socket_connect_timeout": min(timeout, 2),
            # By default the client repeats a command whose reply was lost.
            "retry": Retry(NoBackoff(), 0),
        }

    @cached_property
    def client(self) -> Any:
        """A `redis.Redis` or a `redis.RedisCluster`. Replies are bytes."""
        url = self.settings.redis_url
        if url is None:
            return local.client(self.settings.home, self._options)
        try:
            if url.startswith("redis+sentinel://"):
                return _sentinel(url, self._options)
            # The client would take any other path for database 0.
            if not url.startswith("unix:") and not re.fullmatch(r"/?\d*/?", urlsplit(url).path):
                raise ValueError("the database is not a number")
            single = redis.Redis.from_url(url, **self._options)
        except ValueError:
            raise SettingsError(
                "REDIS_URL is not redis://HOST:PORT/DB, rediss://..., unix://PATH?db=DB"
                " or redis+sentinel://HOST:PORT,HOST:PORT/SERVICE/DB, where DB is a number"
            ) from None
        if hello(single)["mode"] != "cluster":
            return single
        single.close()
        return redis.RedisCluster.from_url(url, require_full_coverage=False, **self._options)

    @property
    def _clustered(self) -> bool:
        return isinstance(self.client, redis.RedisCluster)

    @cached_property
    def tags(self) -> tuple[str, ...]:
        """Each shard's key prefix: a hash tag on Cluster, and otherwise empty."""
        return cluster_tags() if self._clustered else ("",)

    def shard(self, route: str) -> int:
        return shard_of(route, len(self.tags))

    def name(self, key: Key) -> str:
        """The key's name in this deployment."""
        return self.tags[self.shard(key.route)] + key.name

    def names(self, key: Key) -> list[str]:
        """The names of a key that every shard has."""
        return [tag + key.name for tag in self.tags]

    def primaries(self) -> list[Any]:
        """A client for each server that takes writes."""
        if self._clustered:
            return [self.client.get_redis_connection(n) for n in self.client.get_primaries()]
        return [self.client]

    def server_of(self, name: str) -> Any:
        """The client of the one server that holds a key."""
        if self._clustered:
            return self.client.get_redis_connection(self.client.get_node_from_key(name))
        return self.client

    def scan(self, pattern: str) -> Iterator[bytes]:
        """The full names of the keys that match, in any shard."""
        for server in self.primaries():
            yield from server.scan_iter(("{*}" if self.tags[0] else "") + pattern, count=5000)

    def unlink(self, names: Iterator[bytes]) -> None:
        """Delete any number of keys, a few thousand to a command."""
        while some := list(itertools.islice(names, 5000)):
            self.client.unlink(*some)

    def close(self) -> None:
        if client := self.__dict__.pop("client", None):
            client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(settings: Settings, timeout: float = 10) -> Store:
    """The Redis of `REDIS_URL`, or the local one, which starts when it is first needed."""
    return Store(settings, timeout)


def hello(server: Any) -> dict[str, str]:
    """A server's `version` and `mode`. Any user may ask this way, while INFO is `@dangerous`."""
    reply = server.execute_command("HELLO")
    facts = dict(zip(reply[::2], reply[1::2], strict=True))
    return {name: facts[name.encode()].decode() for name in ("version", "mode")}


def _sentinel(url: str, options: dict[str, Any]) -> Any:
    parts = urlsplit(url)
    hosts = [urlsplit(f"//{host}") for host in parts.netloc.rpartition("@")[2].split(",")]
    service, _, db = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError("no service")
    login = {name: unquote(v) for name in ("username", "password") if (v := getattr(parts, name))}
    addresses = [(host.hostname, host.port or 26379) for host in hosts]
    # A plus sign in a password stands for itself, as it does before the `@`.
    query = dict(parse_qsl(parts.query.replace("+", "%2B")))
    if query.keys() - {"sentinel_username", "sentinel_password"}:
        raise SettingsError(
            "the options of a Sentinel URL are sentinel_username and sentinel_password"
        )
    own_login = {name.removeprefix("sentinel_"): value for name, value in query.items()}
    sentinel: Any = redis.Sentinel
    return sentinel(addresses, sentinel_kwargs=options | own_login, **options).master_for(
        service, db=int(db or 0), **login
    )
