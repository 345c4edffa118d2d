"""With `control` set, several machines run, and nothing that counts may lie on just one of them."""

from recsys.errors import SettingsError
from recsys.settings.core import Settings

#: How a setting that names a topic starts.
KAFKA = "kafka://"


def check_shared(settings: Settings) -> None:
    """Refuse settings under which each machine would have results of its own."""
    if settings.control and (problem := _problem(settings, settings.control)):
        raise SettingsError(f"bad setting: with `control`, {problem}")


def _problem(settings: Settings, control: str) -> str | None:
    if not control.startswith(KAFKA):
        return "write kafka://HOST:PORT/TOPIC, or leave it out on one machine"
    if not settings.events:
        return "`events` must be a Kafka topic, or each machine would keep its posts to itself"
    for name in ("events", "articles", "orders", "payments"):
        if (where := getattr(settings, name)) and not where.startswith(KAFKA):
            return f"`{name}` must be a Kafka topic: a log file is on one machine"
        if where and where.rpartition("/")[2] == control.rpartition("/")[2]:
            return f"`{name}` must be another topic: the control topic is for recsys alone"
    if "://" not in (settings.archive or ""):
        return "`archive` must be on an object store, as in s3://BUCKET/recsys"
    if not settings.redis_url:
        return "`redis_url` must be set, or each machine would start a Redis of its own"
    return None
