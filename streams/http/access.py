"""Who may make a request: whoever has the token or, with none, programs on this machine."""

import hmac
import os
from dataclasses import dataclass, field
from ipaddress import ip_address

from aiohttp import web

from ...schemas.errors import UserError
from .replies import RequestRefused

# A container's health check has no token, and learns nothing from this.
_OPEN_PATHS = ("/healthz",)
# No web page can be served from this name, by which a container reaches its host's loopback.
_DOCKER_HOST = "host.docker.internal"


@dataclass(frozen=True)
class Access:
    host: str
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.token and not _is_loopback(self.host):
            raise UserError(
                f"--host {self.host} can be reached from other machines, so it needs a token. "
                "Set VETOLINE_TOKEN, and have clients send it as a bearer token."
            )

    @classmethod
    def from_environment(cls, host: str) -> "Access":
        return cls(host, os.environ.get("VETOLINE_TOKEN", "").strip() or None)

    def check(self, request: web.Request) -> None:
        if request.path in _OPEN_PATHS:
            return
        if self.token:
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            matches = hmac.compare_digest(os.fsencode(given.strip()), os.fsencode(self.token))
            if not matches or scheme.lower() != "bearer":
                message = 'Send VETOLINE_TOKEN in the header "Authorization: Bearer TOKEN".'
                raise RequestRefused(401, "bad_token", message)
        elif _may_be_a_web_page(request):
            message = (
                "Without VETOLINE_TOKEN, only programs that call this machine's loopback address "
                "are served, and no web page."
            )
            raise RequestRefused(403, "forbidden", message)


def _may_be_a_web_page(request: web.Request) -> bool:
    """A browser names the page's origin in each POST, and its host even if that points here."""
    try:
        host = request.url.host or ""
    except ValueError:
        return True
    return "Origin" in request.headers or not (_is_loopback(host) or host == _DOCKER_HOST)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
