"""Where the API may listen. Light to import."""

import errno
import ipaddress
import socket

from recsys.errors import SettingsError
from recsys.settings import Settings

HOST = "127.0.0.1"
PORT = 8000


def is_loopback(host: str) -> bool:
    """Whether a name or an address always means this machine, whatever DNS says."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def check_address(
    settings: Settings, host: str, port: int, *, shared: bool = False
) -> tuple[str, int]:
    """The address and port to listen on, if they are allowed and free. Port 0 picks one.

    With `shared`, other workers may be listening there.
    """
    if not settings.api_key and not is_loopback(host):
        raise SettingsError(
            f"listening on {host!r} needs a key, or anyone who reaches it could read and write:"
            " set RECSYS_API_KEY"
        )
    # The server shares its port with any other that asks, so a second one would start in silence.
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family, reuse_port=shared) as probe:
            address, port = probe.getsockname()[:2]
    except (OSError, OverflowError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            cause += "; stop what is running there, or choose another with --port"
        raise SettingsError(f"cannot listen on {host} port {port}: {cause}") from None
    return address, port


def url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
