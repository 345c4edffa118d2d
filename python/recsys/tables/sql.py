"""Connections to SQL databases, with errors that name the fix and never show a password."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from recsys.errors import InputError, MissingExtraError, RecsysError, UnavailableError
from recsys.tables.urls import DRIVERS, redact

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine


@contextmanager
def connect(url: str) -> Iterator["Connection"]:
    """A SQLAlchemy connection. Database errors inside the block come out as ours."""
    engine = _engine(url)
    from sqlalchemy.exc import SQLAlchemyError

    def explain(error: Exception) -> str:
        # The driver's own error leaves out the statement and its rows.
        reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        return f"{redact(url)}: {reason}"

    try:
        connection = engine.connect()
    except (SQLAlchemyError, TypeError) as error:  # A driver's TypeError is an unknown option.
        raise UnavailableError(f"cannot connect to {explain(error)}") from None
    try:
        with connection:
            yield connection
    except (SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        raise RecsysError(explain(error)) from None


def _engine(url: str) -> "Engine":
    try:
        import sqlalchemy
    except ImportError:
        raise MissingExtraError("a SQL database", "sql") from None
    try:
        parsed = sqlalchemy.make_url(url)
        if "@" in (parsed.host or ""):  # Part of the password would be looked up, and shown.
            raise InputError(f"{redact(url)}: write the @ in the password as %40")
        parsed = parsed.set(drivername=DRIVERS.get(parsed.drivername, parsed.drivername))
        return sqlalchemy.create_engine(parsed, poolclass=sqlalchemy.NullPool)
    except InputError:
        raise
    except ImportError as error:
        if "+" not in url.partition(":")[0]:
            raise MissingExtraError("a SQL database", "sql") from None
        raise RecsysError(f"the driver is not installed; run: pip install {error.name}") from None
    except (sqlalchemy.exc.ArgumentError, ValueError):
        example = "postgresql://user:password@host/database"
        raise InputError(f"{redact(url)} is not a database URL such as {example}") from None
