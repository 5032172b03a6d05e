"""One request through the openai SDK, and what its failure means."""

import logging
import os
import re
import time
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from ...schemas.jsontext import Json, JsonObject, as_text, loads
from ..base import AnyGrader
from ..errors import GradingError
from .prices import Pricing
from .remote import RemoteSettings, is_http_url, public_url, remote_parts

if TYPE_CHECKING:
    import httpx2

OPENAI_URL = "https://api.openai.com/v1"
_OPENAI_KEY = "OPENAI_API_KEY"
_CONNECT_TIMEOUT_S = 10
_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|budget_exceeded|_(usage|spend)_limit_exceeded"
)
_MODERATED = re.compile(r"flagged|moderation|content.(policy|filter)|guardrail", re.IGNORECASE)
_TOO_LARGE = re.compile(r"request (is )?too large", re.IGNORECASE)
# The status of an error that names none, by a word in its type or code.
_STATUSES = {"rate_limit": 429, "api_key": 401, "invalid": 400, "content_filter": 400}
# Shorter keys are placeholders such as "none", which are also ordinary words.
_SECRET_CHARS_MIN = 6

# Whose trouble it is: this case's, perhaps every case's, or certainly every case's.
Scope = Literal["case", "maybe_all", "all"]


class CallFailed(GradingError):
    def __init__(
        self, code: str, message: str, scope: Scope, retry: bool = False, wait_s: float = 0
    ) -> None:
        super().__init__(code, message)
        self.scope = scope
        self.retry = retry
        self.wait_s = wait_s


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    key: str = field(repr=False)
    key_variable: str | None = field(compare=False)
    # Why it cannot be called, as a sentence.
    problem: str | None

    def secrets(self) -> list[str]:
        """Its credentials, the longest first, so that hiding one does not break up another."""
        if self.problem:
            return []
        parts = urlsplit(self.url)
        query = [value for name, value in parse_qsl(parts.query) if name != "api-version"]
        found = {self.key, unquote(parts.password or parts.username or ""), self.basic, *query}
        return sorted((s for s in found if len(s) >= _SECRET_CHARS_MIN), key=len, reverse=True)

    @property
    def basic(self) -> str:
        parts = urlsplit(self.url)
        user = unquote(f"{parts.username or ''}:{parts.password or ''}")
        return "" if user == ":" else b64encode(user.encode()).decode()


def address_of(settings: RemoteSettings) -> Address:
    """OPENAI_API_KEY goes to a grader's own `base_url` only if that is where it belongs."""
    shared = os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI_URL
    url = (settings.base_url or shared).strip().rstrip("/")
    if not is_http_url(url):
        problem = f'OPENAI_BASE_URL must be a URL such as "{OPENAI_URL}".'
        return Address("", "", None, problem)
    is_openai = f".{urlsplit(url).hostname}".endswith(".api.openai.com")
    variable = settings.api_key_env
    if variable is None and (is_openai or url == shared.rstrip("/")):
        variable = _OPENAI_KEY
    key = os.environ.get(variable, "").strip() if variable else ""
    problem = None
    if not key and (is_openai or settings.api_key_env):
        problem = f'The judge "{settings.name}" needs an API key: set {variable}.'
    elif not (key.isascii() and key.isprintable()):
        problem = f"{variable} holds characters that no API key has: set it again."
    return Address(url, key, variable, problem)


def pricing_of(settings: RemoteSettings) -> Pricing:
    return Pricing(settings.price, public_url(address_of(settings).url))


def endpoints_of(grader: AnyGrader) -> list[str]:
    """The URLs that the grader calls from this process, without credentials."""
    urls = {address_of(part.settings).url for part in remote_parts(grader).values()}
    return sorted(public_url(url) for url in urls if url)


class Transport:
    def __init__(self, address: Address, connections: int) -> None:
        from urllib.request import getproxies

        import httpx2
        import openai

        from .direct_http import DirectHttp

        # It logs each URL at INFO, with any credential in the query.
        logging.getLogger("httpx2").setLevel(logging.WARNING)
        self._address = address
        self._url = public_url(address.url)
        self._response_type = httpx2.Response
        self._refused, self._unreachable = openai.APIStatusError, openai.APIConnectionError
        limits = httpx2.Limits(max_connections=connections, max_keepalive_connections=connections)
        if getproxies().keys() & {"http", "https", "all"}:
            http_client = openai.DefaultAioHttpClient(limits=limits)
            # The SDK sets its own, and merging these into each request takes a tenth of its time.
            for name in ("Accept", "Connection", "User-Agent"):
                http_client.headers.pop(name, None)
        else:
            http_client = DirectHttp(limits, _CONNECT_TIMEOUT_S)

        class Client(openai.AsyncOpenAI):
            @cached_property
            def default_headers(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
                """Worked out once, and without those that describe this machine to the provider."""
                given = super().default_headers.items()
                return {k: v for k, v in given if v and not k.startswith("X-Stainless-")}

        self._client = Client(
            base_url=self._url,
            # The SDK insists on a key, even for a server that does not.
            api_key=address.key or "none",
            default_headers={"Authorization": f"Basic {address.basic}"} if address.basic else None,
            default_query=dict(parse_qsl(urlsplit(address.url).query)),
            http_client=http_client,
        )
        # With each request, since the SDK would deep-copy or make up those left out.
        self._options: openai.RequestOptions = {
            "max_retries": 0,
            # The SDK's timeouts are for each read; the caller sets one for the whole call.
            "timeout": httpx2.Timeout(None, connect=_CONNECT_TIMEOUT_S),
            "headers": {"x-stainless-retry-count": openai.omit},
            "params": {},
            "idempotency_key": "",
            "security": {"bearer_auth": True},
        }

    async def post(self, path: str, body: bytes) -> "httpx2.Response":
        try:
            # This skips the SDK's typed models, which cost half as much again as the call, and a
            # whole URL spares it a join.
            response = await self._client.post(
                self._url + path, cast_to=self._response_type, content=body, options=self._options
            )
        except self._refused as error:
            raise self._failure(error.status_code, error.body, error.response) from None
        except self._unreachable:
            message = f"The connection to {self._url} failed."
            raise CallFailed("unreachable", message, "maybe_all", retry=True) from None
        if error := _error_in(response.content):
            raise self._failure(_status_of(error), error, response)
        return response

    async def close(self) -> None:
        await self._client.close()

    def _failure(self, status: int, body: object, response: "httpx2.Response") -> CallFailed:
        # Gemini wraps its error in a list.
        body = body[0] if isinstance(body, list) and body else body
        body = body.get("error", body) if isinstance(body, dict) else body
        error = body if isinstance(body, dict) else {"message": body}
        answered = f"{self._url} answered {status}"
        if status == 401:
            # The body is left out, since providers quote the key in it, whole or in part.
            variable = self._address.key_variable
            cure = f"check {variable}" if variable else 'name its variable in "api_key_env"'
            return CallFailed("bad_key", f"{answered}: it wants a valid key; {cure}.", "all")
        detail = as_text(error.get("message") or body or "no reason given")
        if status == 402 or _SPENT.search(f"{error.get('type')} {error.get('code')}"):
            return CallFailed("quota_spent", f"{answered}: the quota is spent. {detail}", "all")
        message = f"{answered}: {detail}"
        # These two are about one input, though their statuses usually concern every call.
        if status == 403 and _MODERATED.search(as_text(error)):
            return CallFailed("content_filter", message, "case")
        if status == 429 and _TOO_LARGE.search(detail):
            return CallFailed("request_refused", message, "case")
        retry = response.headers.get("x-should-retry") != "false"
        if status in (408, 409, 429) or status >= 500:
            code = "rate_limited" if status == 429 else "server_error"
            return CallFailed(code, message, "maybe_all", retry, retry_after_s(response.headers))
        if status in (403, 404, 405):
            return CallFailed("not_served", message, "maybe_all")
        code = "content_filter" if error.get("code") == "content_filter" else "request_refused"
        return CallFailed(code, message, "case")


def _error_in(content: bytes) -> JsonObject | None:
    """A gateway that has sent its 200 can only put a later failure in the body."""
    try:
        reply: Json = loads(content) if b'"error"' in content else None
    except ValueError:
        return None
    match reply:
        case {"error": error} | [{"error": error}] | {"choices": [{"error": error}]} if error:
            return error if isinstance(error, dict) else {"message": error}
        case {"choices": [{"finish_reason": "error"}]}:
            return {"message": "The reply ended in an error."}
    return None


def _status_of(error: JsonObject) -> int:
    for key in ("code", "status"):
        if re.fullmatch("[45][0-9][0-9]", str(error.get(key))):
            return int(error[key])
    kind = f"{error.get('type')} {error.get('code')}"
    return next((status for word, status in _STATUSES.items() if word in kind), 502)


def retry_after_s(headers: Mapping[str, str]) -> float:
    """How long the server asks us to wait; 0 if it does not say."""
    milliseconds, after = (headers.get(h, "") for h in ("retry-after-ms", "retry-after"))
    for read in (
        lambda: float(milliseconds) / 1000,
        lambda: float(after),
        lambda: parsedate_to_datetime(after).timestamp() - time.time(),
    ):
        try:
            return max(0.0, read())
        except ValueError:
            continue
    return 0
