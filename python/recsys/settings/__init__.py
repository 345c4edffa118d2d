"""Settings: `recsys.toml` in the working folder, overridden by `RECSYS_<NAME>`."""

from recsys.settings.core import Settings
from recsys.settings.loading import environment, load

__all__ = ["Settings", "environment", "load"]
