"""What a request is answered. OTLP has its own messages, in the encoding of the request."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from aiohttp import web
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from ...graders.masking import Masker
from ...schemas.records import DeadLetter

PROTOBUF = "application/x-protobuf"
SIGNALS: dict[str, Literal["traces", "logs"]] = {"/v1/traces": "traces", "/v1/logs": "logs"}

_PROBLEMS_SHOWN = 10
# Short, because an exporter gives up at once if the wait is longer than the time it has left.
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class RequestRefused(Exception):
    """The whole request is refused. The message names the cause and the cure."""

    def __init__(self, status: int, cause: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.cause = cause


def refused(request: web.Request, refusal: RequestRefused) -> web.Response:
    message = Masker().text(str(refusal))
    if request.path in SIGNALS:
        response = _otlp(request, Status(message=message))
    else:
        response = web.json_response({"cause": refusal.cause, "message": message})
    response.set_status(refusal.status)
    response.headers.update(_HEADERS.get(refusal.status, {}))
    return response


def accepted(
    request: web.Request, outputs: int, letters: Sequence[DeadLetter], skipped: Counter[str]
) -> web.Response:
    problems = [
        {"position": one.position, "cause": one.cause, "message": Masker().text(one.message)}
        for one in letters[:_PROBLEMS_SHOWN]
    ]
    if request.path not in SIGNALS:
        counts = {"accepted": outputs, "unreadable": len(letters), "skipped": skipped}
        return web.json_response({**counts, "problems": problems})
    is_traces = SIGNALS[request.path] == "traces"
    reply = ExportTraceServiceResponse() if is_traces else ExportLogsServiceResponse()
    if letters:
        field = "rejected_spans" if is_traces else "rejected_log_records"
        setattr(reply.partial_success, field, len(letters))
        reply.partial_success.error_message = "{position}: {message}".format_map(problems[0])
    return _otlp(request, reply)


def _otlp(request: web.Request, message: Message) -> web.Response:
    if request.content_type == PROTOBUF:
        return web.Response(body=message.SerializeToString(), content_type=PROTOBUF)
    return web.json_response(json_format.MessageToDict(message))
