"""Who may use the console, who they are, and whether a form came from the console itself."""

import hmac
import os
import re
import secrets
from dataclasses import dataclass, field
from urllib.parse import unquote

from aiohttp import web

from ..schemas.jsontext import repaired
from ..schemas.requests import NAME_CHARS_MAX

# The page's script sets it. It is a signature and not a proof; a proxy's header is the proof.
REVIEWER_COOKIE = "vetoline-reviewer"
_BROWSER_COOKIE = "vetoline-browser"
_SESSION_S = 30 * 86_400


@dataclass(frozen=True)
class ConsoleAccess:
    token: str = field(repr=False)
    reviewer_header: str | None = None

    @property
    def form_token(self) -> str:
        return self._derived("form")

    def is_token(self, given: str) -> bool:
        return _same(given.strip(), self.token)

    def admits(self, request: web.Request) -> bool:
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        return (
            _same(request.cookies.get(self._cookie, ""), self._derived("session"))
            or (scheme.lower() == "bearer" and self.is_token(bearer))
            or self.is_token(request.query.get("token", ""))
        )

    def sign_in(self, request: web.Request, response: web.StreamResponse) -> None:
        # Lax, so that a link from a chat or a ticket opens its case. Only a form changes anything.
        response.set_cookie(
            self._cookie,
            self._derived("session"),
            max_age=_SESSION_S,
            httponly=True,
            samesite="Lax",
            secure=request.headers.get("X-Forwarded-Proto") == "https",
        )

    def sent_this_form(self, request: web.Request, form_token: str) -> bool:
        from_here = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
        return from_here and _same(form_token, self.form_token)

    def reviewer(self, request: web.Request) -> str | None:
        if self.reviewer_header:
            name = request.headers.get(self.reviewer_header, "")
        else:
            name = unquote(request.cookies.get(REVIEWER_COOKIE, ""))
        return repaired(name).strip()[:NAME_CHARS_MAX] or None

    @property
    def _cookie(self) -> str:
        # Browsers share cookies between ports, and two consoles must not sign each other out.
        return f"vetoline-{self._derived('name')[:8]}"

    def _derived(self, purpose: str) -> str:
        return hmac.new(os.fsencode(self.token), purpose.encode(), "sha256").hexdigest()


def browser_of(request: web.Request) -> str:
    """The random id that tells apart reviewers who have not given a name."""
    known = request.cookies.get(_BROWSER_COOKIE, "")
    return known if re.fullmatch("[0-9a-f]{16}", known) else secrets.token_hex(8)


def remember_browser(response: web.StreamResponse, browser: str) -> None:
    response.set_cookie(_BROWSER_COOKIE, browser, max_age=_SESSION_S, httponly=True, samesite="Lax")


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))
