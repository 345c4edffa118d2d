import pytest

from recsys.errors import SettingsError
from recsys.settings import environment, load


def settings_of(folder, toml="", **variables):
    (folder / "recsys.toml").write_bytes(toml.encode())
    return load({f"RECSYS_{name}": value for name, value in variables.items()}, folder)


def test_variables_override_the_file(tmp_path):
    toml = 'events = "a.log"\nfollow = true\n[stream]\nbatch_ms = 5\nrate_limit = 9'
    found = settings_of(tmp_path, toml, FOLLOW="false", STREAM_BATCH_MS="7", TEST_DATA="x")
    assert (found.events, found.follow) == ("a.log", False)
    assert (found.stream.batch_ms, found.stream.rate_limit) == (7, 9)
    assert found.home == tmp_path / ".recsys"


def test_a_file_saved_on_windows_with_capitals_reads_the_same(tmp_path):
    saved = '\ufeffEVENTS = "点击.log"\r\n\r\n[Stream]\r\nBatch_MS = 5\r\n'
    assert settings_of(tmp_path, saved) == settings_of(
        tmp_path, 'events = "点击.log"\n[stream]\nbatch_ms = 5'
    )


def test_kafka_settings_keep_their_dotted_names(tmp_path):
    toml = '[kafka]\nsasl.username = "a"\n"security.protocol" = "SASL_SSL"'
    assert settings_of(tmp_path, toml, KAFKA_SASL_PASSWORD="b").kafka == {
        "sasl.username": "a",
        "security.protocol": "SASL_SSL",
        "sasl.password": "b",
    }


@pytest.mark.parametrize(
    ("toml", "variables", "message"),
    [
        ('redis_ulr = "x"', {}, "did you mean redis_url"),
        ("", {"EVENT": "x"}, "did you mean RECSYS_EVENTS"),
        ("", {"STREAM_RATELIMIT": "1"}, "did you mean RECSYS_STREAM_RATE_LIMIT"),
        ("[stream]\nbatch = 1", {}, "unknown field `batch`"),
        ("", {"FOLLOW": "perhaps"}, "follow"),
        ("", {"TIMEZONE": "Mars/Olympus"}, "timezone 'Mars/Olympus' is unknown"),
        ("[schedule]\nexport_n = 1001", {}, "1000.*export_n|export_n.*1,?000"),
        ("events = a.log", {}, "line 1"),
        ('[fields]\nusr = "uid"', {}, "usr"),
    ],
)
def test_a_mistake_is_named(tmp_path, toml, variables, message):
    with pytest.raises(SettingsError, match=message):
        settings_of(tmp_path, toml, **variables)


def test_a_child_process_gets_the_same_settings(tmp_path):
    found = settings_of(tmp_path, 'views = "v.sql"\n[kafka]\n"a.b" = 1', API_KEY="secret")
    assert load(environment(found), tmp_path / "elsewhere") == found
    assert "secret" not in repr(found)


def test_a_child_process_reads_the_very_same_numbers(tmp_path):
    settings = load({}, tmp_path)
    assert repr(load(environment(settings)).stream) == repr(settings.stream)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"CONTROL": "control.log"}, "kafka://HOST:PORT/TOPIC"),
        ({"EVENTS": ""}, "`events` must be a Kafka topic"),
        ({"ORDERS": "orders.log"}, "`orders` must be a Kafka topic"),
        ({"ARTICLES": "kafka://other:9092/control"}, "must be another topic"),
        ({"ARCHIVE": "/mnt/archive"}, "object store"),
        ({"REDIS_URL": ""}, "`redis_url` must be set"),
    ],
)
def test_several_machines_may_keep_nothing_to_themselves(changes, cause, tmp_path):
    shared = {"CONTROL": "kafka://k:9092/control", "EVENTS": "kafka://k:9092/events"}
    shared |= {"ARCHIVE": "s3://bucket/site", "REDIS_URL": "redis://r"}
    assert load({f"RECSYS_{name}": value for name, value in shared.items()}, tmp_path).control
    with pytest.raises(SettingsError, match=cause):
        load({f"RECSYS_{name}": value for name, value in (shared | changes).items()}, tmp_path)
