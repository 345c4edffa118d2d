"""Real Redis or Valkey: one server, a pair under Sentinel, and a Cluster.

RECSYS_TEST_REDIS names another server program to test against.
"""

import os
import signal
import subprocess
import time
from contextlib import AbstractContextManager
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from recsys.store.local.binary import check_aof_binary, server_binary
from tests.support.processes import HOST, Child, free_port, wait_until

SLOTS = 16384
FAILURE_TIMEOUT_MS = 1000


def program():
    return Path(os.environ.get("RECSYS_TEST_REDIS") or server_binary())


class RedisServer(AbstractContextManager):
    """A running server. `config` holds lines of redis.conf."""

    def __init__(self, folder, *config, aof=True, flags=(), binary=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://{HOST}:{self.port}/0"
        self.client = self.connect()
        self._flags, self._binary = flags, binary or program()
        persistence = ["appendonly yes", "aof-load-truncated no"] if aof else []
        lines = [f"bind {HOST}", f"port {self.port}", 'save ""', *persistence, *config]
        (self.folder / "redis.conf").write_text("\n".join(lines) + "\n")
        self.start()

    def connect(self, db=0):
        return redis.Redis(HOST, self.port, db, retry=Retry(NoBackoff(), 0))

    def start(self):
        command = [self._binary, self.folder / "redis.conf", *self._flags]
        self.process = Child(command, self.folder / "redis.log", cwd=self.folder)
        self.process.wait_until(self._answers, "Redis", ignoring=redis.ConnectionError)

    def _answers(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True

    def kill(self):
        self.process.stop()

    def restart(self):
        self.kill()
        self.start()

    def cut_aof(self, fraction):
        """Lose the last `fraction` of a stopped server's log, as in a power cut, and repair it."""
        folder = self.folder / "appendonlydir"
        manifest = folder / "appendonly.aof.manifest"
        newest = folder / manifest.read_text().splitlines()[-1].split()[1]
        os.truncate(newest, int(newest.stat().st_size * (1 - fraction)))
        repair = [check_aof_binary(self._binary), "--fix", newest]
        subprocess.run(repair, input=b"y\n", capture_output=True, check=True)

    def __exit__(self, *_):
        self.kill()


class SentinelGroup(AbstractContextManager):
    """A primary, its replica, and one Sentinel that watches them."""

    name = "main"

    def __init__(self, folder):
        quick = ["repl-diskless-sync-delay 0"]
        first = RedisServer(folder / "first", *quick)
        second = RedisServer(folder / "second", *quick, f"replicaof {HOST} {first.port}")
        self.servers = [first, second]
        wait_until(lambda: _in_sync(second), "the replica")
        self.sentinel = RedisServer(
            folder / "sentinel",
            f"sentinel monitor {self.name} {HOST} {first.port} 1",
            f"sentinel down-after-milliseconds {self.name} {FAILURE_TIMEOUT_MS}",
            f"sentinel failover-timeout {self.name} {3 * FAILURE_TIMEOUT_MS}",
            aof=False,
            flags=["--sentinel"],
        )
        self.url = f"redis+sentinel://{HOST}:{self.sentinel.port}/{self.name}/0"

    @property
    def primary(self):
        port = self.sentinel.client.sentinel_master(self.name)["port"]
        return next(server for server in self.servers if server.port == port)

    @property
    def replica(self):
        primary = self.primary
        return next(server for server in self.servers if server is not primary)

    @property
    def client(self):
        return self.primary.client

    def fail_over(self):
        """`kill -9` the primary, wait for its replica's promotion, and rejoin it as the replica."""
        wait_until(self._can_fail_over, "a replica that Sentinel can promote")
        lost, promoted = self.primary, self.replica
        _kill_ahead_of(lost, [promoted])
        wait_until(lambda: self.primary is promoted, "the failover")
        with (lost.folder / "redis.conf").open("a") as config:
            config.write(f"replicaof {HOST} {promoted.port}\n")
        lost.start()

    def _can_fail_over(self):
        known = self.sentinel.client.sentinel_slaves(self.name)
        return _in_sync(self.replica) and any(not each["is_sdown"] for each in known)

    def __exit__(self, *_):
        for server in [self.sentinel, *self.servers]:
            server.kill()


class RedisCluster(AbstractContextManager):
    """Three primaries, each with a replica if `replicated`."""

    def __init__(self, folder, *, replicated=False):
        bus_ports = [free_port() for _ in range(6 if replicated else 3)]
        self.servers = [
            RedisServer(
                folder / f"node-{port}",
                "cluster-enabled yes",
                f"cluster-port {port}",
                f"cluster-node-timeout {FAILURE_TIMEOUT_MS if replicated else 15_000}",
                "cluster-replica-validity-factor 0",
                "cluster-allow-replica-migration no",
                "repl-diskless-sync-delay 0",
            )
            for port in bus_ports
        ]
        for number, server in enumerate(self.servers[:3]):
            first, last = SLOTS * number // 3, SLOTS * (number + 1) // 3 - 1
            _cluster(server, "ADDSLOTSRANGE", first, last)
            _cluster(server, "SET-CONFIG-EPOCH", number + 1)
        for number, server in enumerate(self.servers):
            for other, bus_port in zip(self.servers[:number], bus_ports, strict=False):
                _cluster(server, "MEET", HOST, other.port, bus_port)
        for primary, replica in zip(self.servers, self.servers[3:], strict=False):
            wait_until(
                lambda p=primary, r=replica: _cluster(r, "REPLICATE", _cluster(p, "MYID")),
                "the nodes to meet",
                ignoring=redis.ResponseError,
            )
        wait_until(self.is_whole, "the cluster")
        self.url = self.servers[0].url
        self.client = redis.RedisCluster(HOST, self.servers[0].port)

    @property
    def primaries(self):
        return [server for server in self.servers if server.client.role()[0] == b"master"]

    def is_whole(self):
        """Every node sees every slot served, and every replica follows its primary."""
        primaries = self.primaries
        return len(primaries) == 3 and all(
            server.client.cluster("INFO")["cluster_state"] == "ok"
            and (server in primaries or _in_sync(server))
            for server in self.servers
        )

    def lose(self, primary):
        """`kill -9` a primary and start it again, after its replica (if any) has taken over."""
        wait_until(self.is_whole, "the cluster")
        heirs = [
            server
            for server in self.servers
            if server.client.info("replication").get("master_port") == primary.port
        ]
        _kill_ahead_of(primary, heirs)
        for heir in heirs:
            wait_until(lambda h=heir: h.client.role()[0] == b"master", "the failover")
        primary.start()
        wait_until(self.is_whole, "the cluster")

    def __exit__(self, *_):
        for server in self.servers:
            server.kill()


def _kill_ahead_of(primary, replicas):
    """Kill a primary whose last moment of writes never reached its replicas."""
    for replica in replicas:
        replica.process.send_signal(signal.SIGSTOP)
    primary.client.client_kill_filter(_type="replica")
    time.sleep(0.15)
    primary.kill()
    for replica in replicas:
        replica.process.send_signal(signal.SIGCONT)


def _cluster(server, *arguments):
    return server.client.execute_command("CLUSTER", *arguments)


def _in_sync(replica):
    return replica.client.info("replication").get("master_link_status") == "up"
