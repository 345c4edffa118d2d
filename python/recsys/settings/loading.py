"""Reading the settings from `recsys.toml` and the environment."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from recsys.errors import SettingsError, plain_message
from recsys.settings.core import Settings
from recsys.settings.placements import Placement
from recsys.settings.sharing import check_shared

FILE = "recsys.toml"
_PREFIX = "RECSYS_"
_INHERITED = "RECSYS_INHERITED_SETTINGS"
_DEFAULTS: dict[str, Any] = msgspec.structs.asdict(Settings())
_BOOLEANS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def load(environment: Mapping[str, str] = os.environ, folder: Path = Path()) -> Settings:
    """The settings of `recsys.toml` in `folder`, overridden by `RECSYS_<NAME>` variables."""
    if _INHERITED in environment:
        values = msgspec.json.decode(environment[_INHERITED])
    else:
        values = _from_file(folder / FILE)
        for variable, text in environment.items():
            # RECSYS_TEST_* belongs to the test suite, and an empty variable counts as unset.
            if variable.startswith(_PREFIX) and not variable.startswith("RECSYS_TEST_") and text:
                _override(values, variable, text)
    try:
        # The second pass makes a default of 24 into 24.0, as a child process reads it. Jobs'
        # fingerprints would tell the two apart.
        settings = _convert(msgspec.to_builtins(_convert(values), enc_hook=os.fspath))
    except msgspec.ValidationError as error:
        message = plain_message(error)
        if "`placements[...]" in message:  # msgspec leaves out the keys of a dict.
            message = message.replace("[...]", f".{_bad_placement(values['placements'])}", 1)
        raise SettingsError(f"bad setting: {message}") from None
    check_shared(settings)
    return msgspec.structs.replace(settings, home=(folder / settings.home.expanduser()).absolute())


def _convert(values: dict[str, Any]) -> Settings:
    return msgspec.convert(values, Settings, strict=False, dec_hook=lambda _, path: Path(path))


def environment(settings: Settings) -> dict[str, str]:
    """The environment in which a child process's `load` gives exactly `settings`."""
    return {**os.environ, _INHERITED: msgspec.json.encode(settings, enc_hook=os.fspath).decode()}


def _bad_placement(written: dict[str, Any]) -> str:
    for name, table in written.items():
        try:
            msgspec.convert(table, Placement, strict=False)
        except msgspec.ValidationError:
            return name
    return "NAME"


def _from_file(path: Path) -> dict[str, Any]:
    try:
        written = tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(f"{path}: {error}") from None
    values = {}
    for name, value in written.items():
        if name.lower() not in _DEFAULTS:
            raise _unknown(f"{name} in {path}", name.lower(), _DEFAULTS)
        if isinstance(_DEFAULTS[name.lower()], msgspec.Struct) and isinstance(value, dict):
            value = {field.lower(): inner for field, inner in value.items()}
        values[name.lower()] = value
    if isinstance(values.get("kafka"), dict):
        values["kafka"] = _dotted(values["kafka"])
    return values


def _dotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted `sasl.password` as nested tables; Kafka wants the one name."""
    flat = {}
    for name, value in table.items():
        nested = isinstance(value, dict)
        flat.update(_dotted(value, f"{prefix}{name}.") if nested else {prefix + name: value})
    return flat


def _override(values: dict[str, Any], variable: str, text: str) -> None:
    name = variable.removeprefix(_PREFIX).lower()
    section, _, field = name.partition("_")
    table = _DEFAULTS.get(section)
    if name in _DEFAULTS:
        values[name] = _spelt(text, _DEFAULTS[name])
    elif isinstance(table, dict):
        field = field.replace("_", ".") if section == "kafka" else field
        values.setdefault(section, {})[field] = text
    elif isinstance(table, msgspec.Struct) and field in table.__struct_fields__:
        values.setdefault(section, {})[field] = _spelt(text, getattr(table, field))
    else:
        inner = [
            f"{outer}_{each}"
            for outer, default in _DEFAULTS.items()
            for each in getattr(default, "__struct_fields__", ())
        ]
        raise _unknown(variable, variable, (_PREFIX + n.upper() for n in [*_DEFAULTS, *inner]))


def _spelt(text: str, default: object) -> str:
    return _BOOLEANS.get(text.lower(), text) if isinstance(default, bool) else text


def _unknown(where: str, name: str, known: Iterable[str]) -> SettingsError:
    near = difflib.get_close_matches(name, list(known), n=1, cutoff=0.75)
    return SettingsError(f"unknown setting {where}" + "".join(f"; did you mean {n}?" for n in near))
