"""Every setting, with its default."""

from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta, Struct

from recsys.events.records import Event
from recsys.settings.analytics import Analytics, Dimension
from recsys.settings.api import Api
from recsys.settings.operations import Arm, Schedule, check_experiments
from recsys.settings.placements import Placement, check_placements
from recsys.settings.ranking import Ranking
from recsys.settings.retention import Retention
from recsys.settings.text import Text
from recsys.settings.training import Training

EventField: Any = Literal[Event.__struct_fields__]


class Streaming(Struct, frozen=True, forbid_unknown_fields=True):
    """How dataflows read their logs."""

    #: A batch closes at this many records, after this long, or when its log has no more. It
    #: closes sooner while Redis is slow to apply it.
    batch_records: Annotated[int, Meta(gt=0)] = 4_000_000
    batch_ms: Annotated[float, Meta(gt=0)] = 500
    #: Records a second for each input, over all workers.
    rate_limit: Annotated[float, Meta(gt=0)] | None = None
    #: Events with one `id` and item count once when their times are at most this far apart.
    dedup_hours: Annotated[float, Meta(gt=0)] = 24
    #: Carry on when Kafka has deleted records that nobody read, instead of stopping.
    skip_expired: bool = False

    @property
    def dedup_seconds(self) -> float:
        return self.dedup_hours * 3600


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    home: Path = Path(".recsys")
    redis_url: str | None = None
    events: str | None = None
    articles: str | None = None
    orders: str | None = None
    payments: str | None = None
    #: The Kafka topic for edits, erasures, merges and pins. With it, machines share no folder.
    control: str | None = None
    follow: bool = True
    views: Path | None = None
    timezone: str = "UTC"
    api_key: str | None = None
    #: A folder or an fsspec URL; `archive` under `home` by default.
    archive: str | None = None
    #: Passed on to every Kafka client.
    kafka: dict[str, str | int | bool] = {}
    #: Where an event's fields stand in a schema of your own, as dotted paths.
    fields: dict[EventField, str] = {}
    #: Weights that add to the built-in actions or change them: 0 is an exposure, below 0 a dislike.
    actions: dict[str, Annotated[float, Meta(ge=-1000, le=1000)]] = {}
    stream: Streaming = Streaming()
    retention: Retention = Retention()
    training: Training = Training()
    ranking: Ranking = Ranking()
    text: Text = Text()
    api: Api = Api()
    analytics: Analytics = Analytics()
    dimensions: dict[str, Dimension] = {}
    schedule: Schedule = Schedule()
    placements: dict[str, Placement] = {}
    experiments: dict[str, dict[str, Arm]] = {}

    def __post_init__(self) -> None:
        self.api.check(self.api_key)
        check_placements(self.placements, self.ranking)
        check_experiments(self.experiments, self.ranking, self.placements)
        for name, weight in self.actions.items():
            if weight and name.strip().lower() in ("exposure", "tag_interest"):
                raise ValueError(f"actions.{name} must be 0: recsys itself logs these events")
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f"timezone {self.timezone!r} is unknown; use a name such as Europe/Paris"
            ) from None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def __repr__(self) -> str:
        # URLs, the key and Kafka's settings can hold secrets.
        return f"Settings(home={str(self.home)!r}, ...)"
