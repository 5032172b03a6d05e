"""A scripted OpenAI-compatible server on loopback, for tests and benchmarks.

    with JudgeServer(lambda request: verdict("fail")) as server:
        ...  # base URL: server.url; what it was sent: server.requests

A script takes a `Request` and returns a `Reply`, the judge's text, a dict to send as that text,
or None for the default: the first label that the request offers, or a score of 1. It may be
async, or one such value itself. Assign to `server.script` to swap it.

As a process, `python judge_server.py [--port N] [--delay SECONDS]` prints its URL and serves.
"""

import argparse
import asyncio
import inspect
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Request:
    path: str
    query: dict
    headers: dict  # Names in lower case.
    body: dict
    number: int  # From 0, in order of arrival.

    @property
    def text(self):
        """All that the messages say."""
        contents = [message["content"] for message in self.body.get("messages", [])]
        return "\n".join(c if isinstance(c, str) else json.dumps(c) for c in contents)

    @property
    def labels(self):
        """Those that its `response_format` offers."""
        schema = self.body.get("response_format", {}).get("json_schema", {}).get("schema", {})
        return schema.get("properties", {}).get("label", {}).get("enum", [])


@dataclass
class Reply:
    """`content` is the judge's text; `body` replaces the whole completion."""

    content: object = None
    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    finish_reason: str = "stop"
    # Members to add to the completion or to replace in it, such as "usage".
    extra: dict = field(default_factory=dict)
    delay_s: float = 0
    drip_s: float = 0  # The pause after each byte.
    disconnect: bool = False


HANG = Reply(delay_s=3600)


def verdict(label, reason="Scripted.", **options):
    return Reply({"reason": reason, "label": label}, **options)


def failure(status, message="Scripted failure.", *, headers=None, **error):
    body = {"error": {"message": message, **error}}
    return Reply(body=body, status=status, headers=headers or {})


def in_turn(*replies):
    """A script that gives these replies in order, and the last one from then on."""
    left = list(replies)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


class JudgeServer:
    def __init__(self, script=None, *, port=0, record=True):
        self.script = script
        self.requests = []
        self.open = 0
        self.most_open = 0
        self._port = port
        self._record = record
        self._count = 0

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def reset(self, script=None):
        """Make a shared server as good as new."""
        self.script, self.requests, self.most_open, self._count = script, [], 0, 0

    async def _start(self):
        app = web.Application(client_max_size=64 * 1024 * 1024)
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=4096).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}/v1"

    async def _stop(self):
        await self._runner.cleanup()
        left = asyncio.all_tasks() - {asyncio.current_task()}
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    async def _handle(self, http):
        headers = {name.lower(): value for name, value in http.headers.items()}
        body = json.loads(await http.read())
        request = Request(http.path, dict(http.query), headers, body, self._count)
        self._count += 1
        if self._record:
            self.requests.append(request)
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        try:
            reply = self.script(request) if callable(self.script) else self.script
            reply = await reply if inspect.isawaitable(reply) else reply
            return await _send(http, request, reply if isinstance(reply, Reply) else Reply(reply))
        finally:
            self.open -= 1


async def _send(http, request, reply):
    if reply.delay_s:
        await asyncio.sleep(reply.delay_s)
    if reply.disconnect:
        http.transport.abort()
        return web.Response()
    body = _completion(request, reply) | reply.extra if reply.body is None else reply.body
    data = body if isinstance(body, bytes) else _text(body).encode()
    headers = {"content-type": "application/json", **reply.headers}
    if not reply.drip_s:
        return web.Response(body=data, status=reply.status, headers=headers)
    response = web.StreamResponse(status=reply.status, headers=headers)
    await response.prepare(http)
    with suppress(ConnectionError):
        for byte in data:
            await response.write(bytes([byte]))
            await asyncio.sleep(reply.drip_s)
    return response


def _completion(request, reply):
    model = request.body["model"]
    if request.path.endswith("/embeddings"):
        # Letter counts: texts that share more letters lie closer.
        letters = "abcdefghijklmnopqrstuvwxyz"
        data = [{"embedding": [*map(text.count, letters)]} for text in request.body["input"]]
        return {"model": model, "data": data, "usage": {"prompt_tokens": 100}}
    content = reply.content
    if content is None:
        answer = {"label": request.labels[0]} if request.labels else {"score": 1}
        content = {"reason": "Scripted.", **answer}
    message = {"role": "assistant", "content": _text(content)}
    if reply.content is None and request.body.get("tool_choice") == "required":
        # The benchmark's peer takes its verdict as a tool call.
        function = {
            "name": request.body["tools"][0]["function"]["name"],
            "arguments": _text({"reason": "Scripted.", "pass": True, "score": 1}),
        }
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
    return {
        "id": f"chatcmpl-{request.number}",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A scripted judge on loopback.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--delay", type=float, default=0, help="seconds before each reply")
    options = parser.parse_args()
    with JudgeServer(Reply(delay_s=options.delay), port=options.port, record=False) as server:
        print(server.url, flush=True)
        with suppress(KeyboardInterrupt):
            threading.Event().wait()
