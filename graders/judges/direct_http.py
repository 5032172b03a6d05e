"""An HTTP client for the openai SDK that hands each request straight to aiohttp.

The SDK's own merges and copies headers, cookies and streams on the way there, which takes a
quarter of a call's CPU. This one sends only bodies of bytes, and knows no proxies.
"""

from typing import Any

import aiohttp
import httpx2


class DirectHttp(httpx2.AsyncClient):
    def __init__(self, limits: httpx2.Limits, connect_timeout_s: float) -> None:
        # Its own transport is never used, and would load the certificates a second time.
        super().__init__(transport=httpx2.AsyncBaseTransport())
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=httpx2.create_ssl_context(),
                limit=limits.max_connections or 0,
                keepalive_timeout=limits.keepalive_expiry,
            ),
            timeout=aiohttp.ClientTimeout(sock_connect=connect_timeout_s),
            # `httpx2.Response` decodes the body.
            headers={"Accept-Encoding": self.headers["Accept-Encoding"]},
            auto_decompress=False,
        )

    def build_request(self, method: str, url: Any, **given: Any) -> httpx2.Request:
        body = httpx2.ByteStream(given["content"])
        return httpx2.Request(
            method, url, params=given["params"], headers=given["headers"], stream=body
        )

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        url, headers, body = str(request.url), request.headers.multi_items(), request.read()
        try:
            async with self._session.post(url, headers=headers, data=body) as reply:
                received = httpx2.ByteStream(await reply.read())
        except aiohttp.ClientError as error:
            raise httpx2.TransportError(type(error).__name__) from None
        # Given as a stream, the body needs no headers to be worked out for it.
        response = httpx2.Response(
            reply.status, headers=reply.raw_headers, stream=received, request=request
        )
        response.read()
        return response

    async def aclose(self) -> None:
        await self._session.close()
