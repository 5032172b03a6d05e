"""Our own shape: `{"id", "item", "sample", "slices", "labels"}`."""

from ...schemas.errors import Unreadable, quoted
from ...schemas.jsontext import JsonObject
from ..providers.messages import calls_of
from ..providers.replies import conversation_in, is_foreign, may_be_wrapped, unwrapped
from ..reading import Reading
from . import flat
from .beside import meaning_of

_KEYS = {"id", "item", "sample", "slices", "labels", "conversation_id", "source", "metadata"}
_SAMPLE_KEYS = {"output_text", "output_tools", "first_step"}


def has_output(record: JsonObject) -> bool:
    sample = record.get("sample")
    return isinstance(sample, dict) and "output_text" in sample


def is_whole(record: JsonObject) -> bool:
    """Whether it is a case as it stands. With its calls given, its text is never an envelope."""
    if not has_output(record):
        return False
    sample = record["sample"]
    text = sample["output_text"]
    if not (sample.keys() <= _SAMPLE_KEYS and record.keys() <= _KEYS) and any(
        map(meaning_of, (*sample.keys() - _SAMPLE_KEYS, *record))
    ):
        return False
    if isinstance(text, str) and ("output_tools" in sample or not may_be_wrapped(text)):
        return True
    return not (unwrapped(text) or conversation_in(text) or is_foreign(text))


def matches(record: JsonObject) -> bool:
    if has_output(record):
        return True
    return ("item" in record or "sample" in record) and not flat.matches(record)


def read(record: JsonObject, reading: Reading) -> None:
    sample = record.get("sample") or {}
    if not isinstance(sample, dict):
        raise Unreadable("bad_field", '"sample" must be an object, such as {"output_text": "…"}')
    if "output_text" not in sample:
        _refuse_misplaced_output(record, sample, reading)
    if is_whole(record) or "output_text" not in sample:
        return reading.add({**record, "sample": sample})
    beside = record | {key: v for key, v in sample.items() if v and key not in _SAMPLE_KEYS}
    calls = calls_of(sample.get("output_tools"))
    return flat.add_output(record, sample["output_text"], calls, beside, reading)


def _refuse_misplaced_output(record: JsonObject, sample: JsonObject, reading: Reading) -> None:
    """A case may have no output, but one under another name must not be graded as empty."""
    strays = [f"sample.{key}" for key in sample if key != "output_tools"]
    strays += [key for key in record if key not in _KEYS]
    if strays:
        raise Unreadable(
            "unknown_shape",
            f'it has no "sample.output_text", but has {quoted(flat.shown_keys(strays))}. '
            "If the output is there, rename it or give --map output=PATH",
        )
    if not sample and (path := reading.mapping.paths.get("output")):
        raise Unreadable("unknown_shape", f'it has no output at "{path}"')
