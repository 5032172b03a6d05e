"""OpenTelemetry `gen_ai.evaluation.result` events, as log records over OTLP/HTTP."""

import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote, urlsplit

from google.protobuf.message import DecodeError
from msgspec.structs import replace
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, LogRecord

from ...graders.config import SettingError
from ...policy.routes import AUDIT
from ...schemas.alerts import Alert
from ...schemas.jsontext import Json, as_text
from ...schemas.records import Decision, Grade, Review
from ...schemas.times import Timestamp, epoch_ms
from .base import FeedSettings, Refused, Sent
from .http import HttpReply, HttpSink, checked_url
from .views import explanation

EVENT = "gen_ai.evaluation.result"
_PATH = "/v1/logs"
_EXPLANATION_CHARS_MAX = 2000


class OtlpSettings(FeedSettings, frozen=True, kw_only=True):
    url: str
    headers_env: str | None = None
    service_name: str = "vetoline"
    # By default it takes every decision, unless it names routes.
    decisions: bool | None = None
    alerts: bool = False


class Otlp(HttpSink[OtlpSettings]):
    settings_type = OtlpSettings
    batch_max = 100

    def __init__(self, settings: OtlpSettings) -> None:
        if settings.decisions is None:
            settings = replace(settings, decisions=not settings.routes)
        super().__init__(settings)
        if AUDIT in self.routes:
            raise SettingError(
                "routes", f'an event is a verdict, which "{AUDIT}" hides. Remove that route.'
            )
        if self.routes and settings.decisions:
            raise SettingError("routes", '"decisions" covers every route. Remove one of the two.')
        url = urlsplit(checked_url(settings.url, "http://collector:4318", "headers_env"))
        self._url = url._replace(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl()
        self._headers: dict[str, str] = {}

    def read_secrets(self) -> None:
        if not (variable := self.settings.headers_env):
            return
        for pair in filter(str.strip, self.secret(variable).split(",")):
            found = re.fullmatch(r"\s*([\w.-]+)\s*=([ -~]+)", unquote(pair), re.ASCII)
            if not found:
                raise self.unusable(variable, 'headers in the form "name=value,name=value"')
            self._headers[found[1].lower()] = found[2].strip()

    async def send(self, records: Sequence[Sent]) -> None:
        # A decision that is on two routes is one evaluation.
        distinct = {r.decision_id if isinstance(r, Review) else id(r): r for r in records}
        events = [event for record in distinct.values() for event in _events(record)]
        reply = await self._export(events)
        # An empty request is valid, so a collector that refuses it refuses them all.
        if reply.is_refusal and (await self._export([])).ok:
            raise Refused(f"the collector answered {reply.status}")
        if not reply.ok:
            raise reply.held("check its URL and headers, and that it takes logs as protobuf")
        if rejected := _rejected(reply.body):
            message = f"the collector rejected {rejected} of the {len(events)} events in a request"
            raise Refused(f"{message}, and does not say which", in_part=True)

    async def _export(self, events: Sequence[LogRecord]) -> HttpReply:
        request = ExportLogsServiceRequest()
        if events:
            logs = request.resource_logs.add()
            service = {"service.name": self.settings.service_name}
            logs.resource.attributes.extend(_attributes(service))
            logs.scope_logs.add(scope={"name": "vetoline"}, log_records=events)
        headers = {**self._headers, "content-type": "application/x-protobuf"}
        return await self.request("POST", self._url, request.SerializeToString(), headers)


def _events(record: Sent) -> Iterator[LogRecord]:
    if isinstance(record, Alert):
        keys = ("id", "state", "kind", "subject", "case_ids", "freezes")
        about = {f"vetoline.alert.{key}": getattr(record, key) for key in keys}
        event = _event("vetoline.alert", record.at, _attributes(about))
        event.body.string_value = record.message
        yield event
        return
    source = record.source
    trace_id, span_id = _id(source.get("trace_id"), 16), _id(source.get("span_id"), 8)
    shared = _attributes(
        {
            "gen_ai.response.id": as_text(source.get("response_id") or "") or None,
            "gen_ai.conversation.id": record.conversation_id,
            "vetoline.case.id": record.case_id,
            "vetoline.case.key": record.case_key,
            "vetoline.decision.id": record.decision_id if isinstance(record, Review) else record.id,
            "vetoline.decision.revision": record.revision,
            "vetoline.policy.id": record.policy.id,
        }
    )
    graded = (_of_grade(grade) for grade in record.grades if grade.status != "skipped")
    for own in (*graded, _of_disposition(record)):
        event = _event(EVENT, record.decided_at, [*_attributes(own), *shared])
        if trace_id:
            event.trace_id, event.span_id = trace_id, span_id
        yield event


def _of_grade(grade: Grade) -> dict[str, Json]:
    """A grader's failure has no label or score, so that it never looks like a verdict."""
    failed = grade.status == "error"
    return {
        "gen_ai.evaluation.name": grade.grader,
        "gen_ai.evaluation.score.label": None if failed else grade.label or grade.status,
        "gen_ai.evaluation.score.value": None if failed else grade.score,
        "gen_ai.evaluation.explanation": explanation(grade)[:_EXPLANATION_CHARS_MAX] or None,
        "error.type": as_text(grade.evidence.get("code") or "_OTHER") if failed else None,
        "vetoline.grade.status": grade.status,
        "vetoline.grader.version": grade.version,
    }


def _of_disposition(record: Decision | Review) -> dict[str, Json]:
    return {
        "gen_ai.evaluation.name": "disposition",
        "gen_ai.evaluation.score.label": record.disposition,
        "gen_ai.evaluation.explanation": ", ".join(reason.code for reason in record.reasons),
        "vetoline.vetoed": record.vetoed,
    }


def _event(name: str, at: Timestamp, attributes: Sequence[KeyValue]) -> LogRecord:
    nanoseconds = epoch_ms(at) * 1_000_000
    return LogRecord(
        event_name=name,
        time_unix_nano=nanoseconds,
        observed_time_unix_nano=nanoseconds,
        severity_number=SEVERITY_NUMBER_INFO,
        attributes=attributes,
    )


def _attributes(values: Mapping[str, Json]) -> list[KeyValue]:
    return [KeyValue(key=key, value=_value(v)) for key, v in values.items() if v is not None]


def _value(value: Json) -> AnyValue:
    match value:
        case bool():
            return AnyValue(bool_value=value)
        case int():
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
        case list():
            return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    return AnyValue(string_value=value)


def _id(value: Json, size: int) -> bytes:
    """A trace or span id as bytes. A malformed one is dropped, or the request would fail."""
    is_valid = isinstance(value, str) and re.fullmatch(f"[0-9a-fA-F]{{{2 * size}}}", value)
    return bytes.fromhex(value) if is_valid and value.strip("0") else b""


def _rejected(body: bytes) -> int:
    try:
        return ExportLogsServiceResponse.FromString(body).partial_success.rejected_log_records
    except DecodeError:
        return 0  # Some receivers say "OK", or answer in JSON.
