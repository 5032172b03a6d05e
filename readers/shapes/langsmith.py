"""A LangSmith run, with any runs within it; or a batch as its SDK sends them."""

from collections.abc import Iterator

from ...schemas.jsontext import Json, JsonObject, as_text
from ..reading import Reading
from ..traces.openinference import KIND
from ..traces.recorded import RawSpan
from ..values import decoded, first_of, is_objects, object_at, plain_id
from .spans import SpanForm, time_ns


def matches(record: JsonObject) -> bool:
    if is_objects(posted := record.get("post")):
        record = posted[0]
    return "run_type" in record and "id" in record and "inputs" in record


def read(record: JsonObject, reading: Reading) -> None:
    SpanForm(_trace_id, _span).add_each(_runs_in(record), reading)


def _runs_in(record: JsonObject) -> Iterator[JsonObject]:
    if "run_type" not in record:
        # A run is posted when it begins, and patched when it ends.
        runs: dict[str, JsonObject] = {}
        for run in (*record["post"], *(record.get("patch") or ())):
            given = {key: value for key, value in run.items() if value is not None}
            runs[run["id"]] = runs.get(run["id"], {}) | given
        yield from runs.values()
        return
    yield record
    for child in decoded(record.get("child_runs")) or ():
        inherited = {"parent_run_id": record["id"], "trace_id": _trace_id(record)}
        yield from _runs_in(inherited | {k: v for k, v in child.items() if v is not None})


def _trace_id(run: JsonObject) -> str:
    return plain_id(run.get("trace_id") or run.get("parent_run_id") or run["id"])


def _span(run: JsonObject) -> RawSpan:
    extra = decoded(run.get("extra")) or {}
    metadata = object_at(extra, "metadata")
    # A run has the same kinds, input and output as an OpenInference span.
    named = {
        KIND: run.get("run_type"),
        "input.value": _unwrapped(run.get("inputs"), "input"),
        "output.value": _unwrapped(run.get("outputs"), "output", "outputs"),
        "llm.invocation_parameters": as_text(object_at(extra, "invocation_params")),
        "llm.model_name": metadata.get("ls_model_name"),
        "session.id": first_of(metadata, "session_id", "thread_id", "conversation_id"),
    }
    # A run's own "session_id" is its project.
    own = {key: value for key, value in run.items() if key != "session_id"}
    return RawSpan(
        trace_id=_trace_id(run),
        id=plain_id(run["id"]),
        parent=plain_id(run.get("parent_run_id")),
        name=as_text(run.get("name") or ""),
        start_ns=time_ns(run.get("start_time")),
        end_ns=time_ns(run.get("end_time")),
        failed=bool(run.get("error")),
        attributes={**own, **metadata, **{key: value for key, value in named.items() if value}},
    )


def _unwrapped(value: Json, *keys: str) -> Json:
    """LangSmith puts a value that is not an object under one key."""
    given = decoded(value)
    is_wrapped = isinstance(given, dict) and len(given) == 1 and next(iter(given)) in keys
    return first_of(given, *keys) if is_wrapped else given
