"""Redis users with few rights, and Sentinels with a password."""

import re
from pathlib import Path

import pytest

import recsys.store
from recsys.errors import StoreError
from recsys.settings import load
from recsys.store import connect, jobs, permissions
from recsys.store.connection import translate_errors
from tests.support.api import Api
from tests.support.processes import HOST
from tests.support.redis_servers import RedisServer

MANUAL = (Path(__file__).parents[2] / "docs" / "permissions.md").read_text()
RULES, CLUSTER_RULES = (each.split() for each in re.findall(r"ACL SETUSER recsys (.*)", MANUAL))


def log_in(site, server, *rules):
    server.client.execute_command("ACL", "SETUSER", "recsys", "reset", *rules)
    site.set(redis_url=f"redis://recsys:PASSWORD@{HOST}:{server.port}/0")


def test_a_site_works_with_the_listed_commands_and_nothing_dangerous(site, own_redis):
    login_and_keys = [rule for rule in RULES if rule[0] not in "+-"]
    log_in(site, own_redis, *login_and_keys, *(f"+{name}" for name in permissions.COMMANDS))
    api = Api(site)
    api.add("a", title="Apples")
    api.apply(*({"user": user, "item": item} for user in ("ann", "bob") for item in "ab"))
    assert set(api.recommended("cy")) == {"a", "b"}
    assert api.delete("/v1/users/ann").status_code == 204
    assert not own_redis.client.exists("recsys:u:ann")
    site.recsys("verify")
    refused = {entry["object"] for entry in own_redis.client.acl_log(128)}
    assert refused - {"client|setinfo", "waitaof"} == {"info"}
    assert "see to it that maxmemory-policy is noeviction" in api.flow.output


def test_the_list_has_every_command_that_the_code_sends(shared_redis):
    folder = Path(recsys.store.__file__).parent
    python = "".join(path.read_text() for path in folder.glob("*.py"))
    scripts = "".join(path.read_text() for path in folder.rglob("*.lua"))
    called = re.findall(r"\b(?:client|server|pipeline|batch)\.([a-z]+)", python)
    named = re.findall(r"""["']([A-Z]+)["']""", python + scripts)
    commands = {name.decode().upper() for name in shared_redis.client.command_list()}
    used = {name.upper() for name in called + named} & commands
    # Redis never refuses HELLO, only the local Redis gets BGREWRITEAOF, and the rest are optional.
    assert used - {*permissions.COMMANDS} <= {"HELLO", "BGREWRITEAOF", "INFO", "WAITAOF"}


def test_the_rules_in_the_manual_are_enough(site, own_redis, cluster):
    log_in(site, own_redis, *RULES)
    with connect(load()) as store:
        jobs.check_safe(store)
    try:
        for server in cluster.servers:
            log_in(site, server, *RULES, *CLUSTER_RULES)
        with connect(load()) as store:
            jobs.check_safe(store)
            assert len(store.tags) == 16
    finally:
        for server in cluster.servers:
            server.client.acl_deluser("recsys")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("-time -xadd", r"lacks \+time \+xadd;"),
        ("resetkeys ~recsys* ~u*", r"lacks ~ch:\*;"),
        ("-set", r"lacks \+set or ~recsys:"),
        ("-@scripting", "'eval'"),
    ],
)
def test_what_is_missing_is_named_before_any_write(site, own_redis, change, named):
    log_in(site, own_redis, *RULES, *change.split())
    with connect(load()) as store, pytest.raises(StoreError, match=named):
        jobs.check_safe(store)
    assert own_redis.client.dbsize() == 0


def test_sentinels_with_a_password_of_their_own(site, tmp_path):
    with RedisServer(tmp_path / "primary", "requirepass first", aof=False) as primary:
        watch = [f"sentinel monitor main {HOST} {primary.port} 1", "sentinel auth-pass main first"]
        folder, login = tmp_path / "sentinel", "requirepass se+c&ond"
        with RedisServer(folder, *watch, login, aof=False, flags=["--sentinel"]) as sentinel:
            url = f"redis+sentinel://:first@{HOST}:{sentinel.port}/main/0"
            site.set(redis_url=f"{url}?sentinel_password=se+c%26ond")
            with connect(load()) as store:
                jobs.check_safe(store)
            for query in ("", "?sentinel_password=mistaken"):
                site.set(redis_url=url + query)
                refusal = pytest.raises(StoreError, match="Sentinels refused us")
                with connect(load()) as store, refusal, translate_errors():
                    store.client.ping()
