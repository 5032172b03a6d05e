"""Makes cases of records in our own shape, and dead letters of what cannot be one."""

from base64 import b64decode, b64encode

from . import jsontext
from .errors import Unreadable
from .jsontext import Json, JsonObject, as_text, digest_bytes, dumps
from .records import Case, DeadLetter
from .times import Timestamp

INPUT_BYTES_MAX = 8 * 1024 * 1024
# Ids, slices and sources are repeated in every decision.
METADATA_BYTES_MAX = 64 * 1024
_CUT_PAYLOAD_BYTES = 64 * 1024
# A key begins as the unsliced key does, so that an index on keys finds a case by either.
SHARED_DIGITS = 8
_CONTENT_DIGITS = 16
_GROUPS = ("item", "sample", "slices", "labels", "source")
_OBJECT_OR_NULL = {dict, type(None)}


def make_case(record: JsonObject, position: str, received_at: Timestamp) -> Case:
    """The case for `{"id", "item", "sample", ...}`. With no id, its position is its id."""
    item, sample, slices, labels, source = groups = [*map(record.get, _GROUPS)]
    if not _OBJECT_OR_NULL.issuperset(map(type, groups)):
        _require_objects(groups)
    sample = {**sample} if sample else {}
    text, tools = sample.get("output_text"), sample.get("output_tools")
    if not isinstance(text, str):
        sample["output_text"] = "" if text is None else as_text(text)
    if tools is None:
        sample["output_tools"] = []
    elif not isinstance(tools, list):
        raise Unreadable("bad_field", '"sample.output_tools" must be a list of tool calls')
    case_id = _identifier(record.get("id")) or position
    conversation_id = _identifier(record.get("conversation_id"))
    item, labels, source = item or {}, labels or {}, source or {}
    slices = {name: as_text(v) for name, v in slices.items() if v is not None} if slices else {}
    content = _within_limits(
        [case_id, item, sample], [case_id, conversation_id, slices, source, labels]
    )
    case_key, unsliced_key = digest_bytes(content), None
    if slices:
        unsliced_key = case_key
        own = digest_bytes(dumps([unsliced_key, slices], sort_keys=True))
        case_key = unsliced_key[:SHARED_DIGITS] + own[SHARED_DIGITS:]
    after_id = len(dumps(case_id)) + len("[,")
    return Case(
        id=case_id,
        case_key=case_key,
        content_key=digest_bytes(content[after_id:])[:_CONTENT_DIGITS],
        unsliced_key=unsliced_key,
        item=item,
        sample=sample,
        slices=slices,
        labels=labels,
        conversation_id=conversation_id,
        source=source,
        received_at=received_at,
    )


def require_whole(case: Case) -> None:
    """A case that came ready-made must be as `make_case` would have left it."""
    text, tools = case.sample.get("output_text"), case.sample.get("output_tools")
    if not (isinstance(text, str) and isinstance(tools, list)):
        raise Unreadable("bad_field", '"sample" must have "output_text" and "output_tools"')
    metadata = [case.id, case.conversation_id, case.slices, case.source, case.labels]
    _within_limits([case.id, case.item, case.sample], metadata)


def _within_limits(content: list[Json], metadata: list[Json]) -> bytes:
    """The content as it is digested."""
    try:
        written = jsontext.dumps_record(content, sort_keys=True)
        metadata_bytes = len(jsontext.dumps_record(metadata))
    except ValueError as error:
        raise Unreadable("past_limit", str(error)) from None
    if len(written) > INPUT_BYTES_MAX + METADATA_BYTES_MAX:
        raise too_large()
    if metadata_bytes > METADATA_BYTES_MAX:
        raise Unreadable("past_limit", "its id, slices, source and labels take more than 64 KiB")
    return written


def as_output(case: Case) -> JsonObject:
    """The JSON for `outputs` from which intake makes this same case."""
    return {
        "id": case.id,
        "item": case.item,
        "sample": case.sample,
        "slices": case.slices,
        "labels": case.labels,
        "conversation_id": case.conversation_id,
        "source": case.source,
    }


def too_large() -> Unreadable:
    return Unreadable("past_limit", "it is larger than the limit of 8 MiB")


def dead_letter(
    problem: Unreadable, payload: bytes, position: str, stage: str, at: Timestamp
) -> DeadLetter:
    cut = len(payload) > INPUT_BYTES_MAX
    kept = payload[:_CUT_PAYLOAD_BYTES] if cut else payload
    try:
        text, encoding = kept.decode(), "text"
    except UnicodeDecodeError:
        text, encoding = b64encode(kept).decode(), "base64"
    return DeadLetter(
        id=jsontext.digest([stage, position, digest_bytes(kept)]),
        stage=stage,
        cause=problem.cause,
        message=str(problem),
        position=position,
        payload=text,
        encoding=encoding,
        cut=cut,
        at=at,
    )


def _require_objects(groups: list[Json]) -> None:
    for key, value in zip(_GROUPS, groups, strict=True):
        if not isinstance(value, dict | None):
            raise Unreadable("bad_field", f'"{key}" must be a JSON object')


def _identifier(value: Json) -> str | None:
    return None if value is None or value == "" else as_text(value)


def payload_of(letter: DeadLetter) -> bytes:
    return b64decode(letter.payload) if letter.encoding == "base64" else letter.payload.encode()
