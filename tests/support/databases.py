"""Real PostgreSQL and MariaDB servers, and fixtures that give a test an empty database's URL."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from recsys.errors import UnavailableError
from recsys.tables.sql import connect
from tests.support.processes import HOST, Child, free_port

USER, PASSWORD = "shop", "test-only-password"
AS_ROOT = os.geteuid() == 0

_numbers = itertools.count()


def execute(url, *statements):
    """Run SQL statements, and return the last one's rows as tuples."""
    with connect(url) as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT", no_parameters=True)
        for statement in statements:
            result = connection.exec_driver_sql(statement)
        return [tuple(row) for row in result] if result.returns_rows else None


def _program(name, package):
    debian = ["/usr/sbin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, debian)]))
    if not found:
        pytest.skip(f"needs `{name}`, from the package {package}")
    return Path(found).resolve()


@contextmanager
def _serving(command, folder, url, stop, **options):
    server = Child(command, folder / "log", cwd=folder, **options)
    try:
        server.wait_until(lambda: execute(url, "SELECT 1"), url, ignoring=UnavailableError)
        yield url
    finally:
        server.send_signal(stop)
        server.wait()


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg")
    initdb = _program("initdb", "postgresql")
    # PostgreSQL refuses to run as root, and nobody else may enter root's pytest folders.
    owner = {"user": "nobody"} if AS_ROOT else {}
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        (folder / "password").write_text(PASSWORD)
        if AS_ROOT:
            shutil.chown(folder, "nobody")
        options = ["-U", USER, "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale"]
        create = [initdb, "-D", "data", "--no-sync", *options]
        subprocess.run(create, cwd=folder, check=True, stdout=subprocess.DEVNULL, **owner)
        serve = [initdb.with_name("postgres"), "-D", "data", "-F", "-h", HOST, "-p", port, "-k", ""]
        url = f"postgresql://{USER}:{PASSWORD}@{HOST}:{port}/postgres"
        with _serving(serve, folder, url, signal.SIGQUIT, **owner):
            yield url


@pytest.fixture(scope="session")
def mariadb_server(tmp_path_factory):
    pytest.importorskip("pymysql")
    mariadbd = _program("mariadbd", "mariadb-server-core")
    install = _program("mariadb-install-db", "mariadb-server-core")
    folder, port = tmp_path_factory.mktemp("mariadb"), free_port()
    options = ["--no-defaults", f"--datadir={folder}/data", "--skip-name-resolve"]
    options += ["--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=0"]
    options += ["--user=root"] if AS_ROOT else []
    subprocess.run([install, *options, "--skip-test-db"], check=True, capture_output=True)
    (folder / "init.sql").write_text(f"GRANT ALL ON *.* TO {USER} IDENTIFIED BY '{PASSWORD}';\n")
    options += [f"--init-file={folder}/init.sql", "--character-set-server=utf8mb4"]
    options += [f"--bind-address={HOST}", f"--port={port}", "--socket=socket"]
    url = f"mysql://{USER}:{PASSWORD}@{HOST}:{port}/mysql"
    with _serving([mariadbd, *options], folder, url, signal.SIGKILL):
        yield url


def _new_database(server):
    name = f"test{next(_numbers)}"
    execute(server, f"CREATE DATABASE {name}")
    return f"{server.rpartition('/')[0]}/{name}"


@pytest.fixture
def postgres(postgres_server):
    return _new_database(postgres_server)


@pytest.fixture
def mariadb(mariadb_server):
    return _new_database(mariadb_server)


@pytest.fixture
def sqlite(tmp_path):
    pytest.importorskip("sqlalchemy")
    return f"sqlite:///{tmp_path}/shop.db"


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def database(request):
    """Runs the test once on each kind of database."""
    return request.getfixturevalue(request.param)
