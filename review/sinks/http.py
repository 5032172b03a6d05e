"""One HTTP request for a sink, and what its failure means. No error names the address."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from ...graders.config import SettingError
from ...graders.judges.remote import is_http_url
from ...graders.judges.transport import retry_after_s
from .base import FeedSettings, Held, Sink

F = TypeVar("F", bound=FeedSettings)

JSON = {"Content-Type": "application/json"}

_REPLY_BYTES_MAX = 64 * 1024 * 1024
# These say that the request was wrong. Whether every request would be, only the sink can tell.
_REFUSALS = (400, 409, 413, 422)


class HttpReply(NamedTuple):
    status: int
    body: bytes
    wait_s: float

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def is_refusal(self) -> bool:
        return self.status in _REFUSALS

    def held(self, cure: str) -> Held:
        """This reply as an error. `cure` is added where waiting will not help."""
        answered = f"it answered {self.status}"
        if self.status in (408, 425, 429) or self.status >= 500:
            return Held(answered, self.wait_s)
        if 300 <= self.status < 400:
            cure = "redirects are not followed, so give the final URL"
        return Held(f"{answered}: {cure}", self.wait_s, needs_person=True)


class HttpSink(Sink[F]):
    _session: aiohttp.ClientSession | None = None

    async def request(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]
    ) -> HttpReply:
        self._session = self._session or aiohttp.ClientSession(
            headers={"User-Agent": "vetoline"},
            timeout=aiohttp.ClientTimeout(total=self.settings.timeout_s),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        try:
            async with self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False, proxy=_proxy(url)
            ) as response:
                reply = bytearray()
                async for chunk in response.content.iter_any():
                    reply += chunk
                    if len(reply) > _REPLY_BYTES_MAX:
                        raise Held("its answer is larger than 64 MiB", needs_person=True)
                return HttpReply(response.status, bytes(reply), retry_after_s(response.headers))
        except TimeoutError:
            raise Held(f"it gave no answer within {self.settings.timeout_s:g} s") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise Held(f"the connection failed ({type(error).__name__})") from None

    def secret_url(self, variable: str) -> str:
        url = self.secret(variable)
        if not is_http_url(url):
            raise self.unusable(variable, 'a URL that begins "https://"')
        return url

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()


def checked_url(url: str, example: str, secret_key: str) -> str:
    if not is_http_url(url):
        raise SettingError("url", f'expected a URL such as "{example}".')
    if "@" in urlsplit(url.strip()).netloc:
        raise SettingError(
            "url", f'it holds a login. Keep that out of the file, with "{secret_key}".'
        )
    return url.strip()


def _proxy(url: str) -> str | None:
    """aiohttp's `trust_env` would also send the logins in ~/.netrc."""
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
