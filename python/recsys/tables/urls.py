"""What kind of server a URL names, its options, and showing one without its secrets."""

import re
from pathlib import Path
from urllib.parse import quote, unquote

#: What a URL that names no driver gets. The `sql` extra installs these.
DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}
_SCHEME = re.compile(r"([a-z]+)(\+\w+)?://")
_PASSWORD = re.compile(r"(://[^:/]*):.*@", re.DOTALL)
_SECRET_OPTION = re.compile(r"(?i)([?&][\w-]*(?:pass|pwd|secret|token|key|sig|cred)[\w-]*=)[^&]*")


def with_sqlite_as_url(text: str) -> str:
    """A SQLite file's path becomes its URL; any other text stays."""
    path, mark, options = text.partition("?")
    if "://" not in text and path.lower().endswith((".db", ".sqlite", ".sqlite3")):
        return f"sqlite:///{Path(path).expanduser().resolve()}{mark}{options}"
    return text


def is_redis(url: str) -> bool:
    return url.startswith(("redis://", "rediss://", "unix://", "redis+sentinel://"))


def is_database(url: str) -> bool:
    """Whether this is one of the known databases, or any other written `dialect+driver://`."""
    match = _SCHEME.match(url)
    if match is None or match[1].startswith("redis"):
        return False
    return match[1] in DRIVERS or match[2] is not None


def redact(url: str) -> str:
    """Any URL, fit for a message."""
    return _PASSWORD.sub(r"\1:***@", _SECRET_OPTION.sub(r"\1***", url))


def with_options(url: str, **options: str | None) -> str:
    """Add those that have a value, such as a database's `table` or `query`."""
    for name, value in options.items():
        if value:
            url += f"{'&' if '?' in url else '?'}{name}={quote(value)}"
    return url


def split_options(url: str, *names: str) -> tuple[str, dict[str, str]]:
    """The URL without these options, and their values. The driver's own stay as written."""
    base, _, tail = url.partition("?")
    options = [option.partition("=") for option in tail.split("&") if option]
    ours = {name: unquote(value) for name, _, value in options if name in names}
    theirs = "&".join("".join(option) for option in options if option[0] not in names)
    return f"{base}?{theirs}" if theirs else base, ours
