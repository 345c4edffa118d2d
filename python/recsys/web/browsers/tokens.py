"""User tokens: `KIND.USER.EXPIRY.SIGNATURE`. Any server with the same keys can check one."""

import base64
import hmac
import secrets
import time
from typing import NamedTuple

from litestar.exceptions import NotAuthorizedException
from msgspec import Struct

from recsys.events.records import GUEST
from recsys.settings import Settings

#: A site asks for a new token with each page, so a stolen one need not last.
USER_SECONDS = 24 * 3600
#: A guest's token is their only identity, so it lasts as long as their profile.
GUEST_SECONDS = 400 * 24 * 3600


class UserToken(Struct, frozen=True):
    user: str
    token: str


class Bearer(NamedTuple):
    user: str
    guest: bool


class Tokens:
    def __init__(self, settings: Settings) -> None:
        # Without an API key, only this machine is answered, and it may do anything anyway.
        self._secret = f"user tokens {settings.api_key} {settings.api.public_key}".encode()

    def new_guest(self) -> UserToken:
        return self._issue("g", GUEST + secrets.token_hex(12), GUEST_SECONDS)

    def for_user(self, user: str) -> UserToken:
        return self._issue("u", user, USER_SECONDS)

    def check(self, token: str) -> Bearer:
        claims, _, signature = token.rpartition(".")
        if not token.isascii() or not hmac.compare_digest(self._sign(claims), signature):
            raise NotAuthorizedException("the user token is not one that this site gave out")
        kind, user, expiry = claims.split(".")
        if time.time() >= int(expiry):
            raise NotAuthorizedException("the user token has expired; get a new one")
        return Bearer(base64.urlsafe_b64decode(user + "==").decode(), kind == "g")

    def _issue(self, kind: str, user: str, seconds: int) -> UserToken:
        claims = f"{kind}.{_base64(user.encode())}.{int(time.time()) + seconds}"
        return UserToken(user, f"{claims}.{self._sign(claims)}")

    def _sign(self, claims: str) -> str:
        return _base64(hmac.digest(self._secret, claims.encode(), "sha256"))


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
