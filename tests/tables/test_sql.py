import sys

import pytest

from recsys.errors import InputError, RecsysError, UnavailableError
from recsys.tables.urls import is_database, redact
from tests.support.databases import PASSWORD, execute


def test_a_failed_statement_names_the_cause_but_no_password(database):
    assert execute(database, "SELECT 1, '100%'") == [(1, "100%")]
    with pytest.raises(RecsysError, match="missing_table") as caught:
        execute(database, "SELECT * FROM missing_table")
    assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize("server", ["postgres_server", "mariadb_server"])
def test_a_wrong_password_is_not_repeated(server, request):
    url = request.getfixturevalue(server).replace(PASSWORD, "mistaken")
    with pytest.raises(UnavailableError, match="password") as caught:
        execute(url, "SELECT 1")
    assert "mistaken" not in str(caught.value)


@pytest.mark.parametrize("url", ["mysql://me:se@cret@127.0.0.1/a", "mysql://me:cret@127.0.0.1:x/a"])
def test_a_malformed_url_is_refused_without_its_password(url):
    with pytest.raises(InputError) as caught:
        execute(url, "SELECT 1")
    assert "cret" not in str(caught.value)


@pytest.mark.parametrize("module", ["sqlalchemy", "psycopg"])
def test_a_missing_library_gives_the_install_command(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(RecsysError, match=r'pip install "\.\[sql\]"'):
        execute("postgresql://127.0.0.1/shop", "SELECT 1")


def test_secrets_in_options_are_hidden():
    assert redact("mysql://h/db?password=abc&table=t") == "mysql://h/db?password=***&table=t"


def test_only_database_schemes_are_databases():
    assert all(map(is_database, ["sqlite:///a.db", "postgres://h/d", "mssql+pyodbc://h/d"]))
    assert not any(map(is_database, ["a.csv", "memory://a.csv", "redis://h", "redis+cluster://h"]))
