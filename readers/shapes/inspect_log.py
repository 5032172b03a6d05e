"""An Inspect eval log in JSON, or one of its samples."""

import re
from functools import partial

from ...schemas import jsontext
from ...schemas.errors import Unreadable
from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.messages import Message
from ..providers.dialect import call
from ..providers.messages import messages_of
from ..providers.replies import unwrapped
from ..providers.requests import Request, tools_of
from ..reading import Reading
from ..turn import last_reply
from ..values import object_at

_ATTACHMENT = re.compile(r"(?:attachment|tc)://(\w+)")


def matches(record: JsonObject) -> bool:
    if "eval" in record and "version" in record and "status" in record:
        return True
    return "epoch" in record and "messages" in record and "input" in record


def read(record: JsonObject, reading: Reading) -> None:
    if "eval" not in record:
        return _read_sample(record, reading, has_epochs=record["epoch"] != 1)
    if not (samples := record.get("samples")):
        raise Unreadable("no_output", "this Inspect log has no samples")
    has_epochs = any(sample.get("epoch", 1) != 1 for sample in samples)
    for number, sample in enumerate(samples):
        with reading.entry(f"{reading.position}[{number}]", partial(jsontext.dumps, sample)):
            reading.original = sample
            _read_sample(sample, reading, has_epochs)
    return None


def _read_sample(sample: JsonObject, reading: Reading, has_epochs: bool) -> None:
    resolved = partial(_resolved, attachments=object_at(sample, "attachments"))
    listed, output = resolved(sample.get("messages") or []), resolved(object_at(sample, "output"))
    # The data set's own messages, which may hold examples, come first.
    given = sum(1 for message in listed if message.get("source") == "input")
    history, messages = messages_of(listed[:given], ""), messages_of(listed[given:], "")
    if output.get("choices") and (answer := unwrapped(output)):
        final = answer.choices[0][0]
        at = last_reply(messages)
        if at is not None and (messages[at].text, messages[at].calls) == (final.text, final.calls):
            messages[at] = final
        else:
            messages.append(final)
    if (last := last_reply(messages)) is None:
        raise Unreadable("failed_call", "this sample has no reply")
    events = sample.get("events") or []
    # A sub-agent's calls are only among the events.
    known = {one.id for message in messages for one in message.calls}
    if unlisted := [
        call(event.get("function"), resolved(event.get("arguments")), event.get("id"))
        for event in events
        if event.get("event") == "tool" and event.get("id") not in known
    ]:
        messages.insert(last, Message("assistant", calls=tuple(unlisted)))
    offered = next((e["tools"] for e in events if e.get("event") == "model" and e.get("tools")), [])
    item = {key: sample[key] for key in ("target", "metadata") if sample.get(key)}
    case_id = f"{as_text(sample['id'])}#{sample['epoch']}" if has_epochs else sample.get("id")
    fields = {"id": case_id, "item": item, "source": {"model": output.get("model")}}
    request = Request([*history, *messages], tools_of(resolved(offered)))
    reading.add_conversation(fields, request, len(history))


def _resolved(value: Json, attachments: JsonObject) -> Json:
    """Inspect keeps long texts apart, and refers to them."""
    if isinstance(value, str):
        named = _ATTACHMENT.fullmatch(value)
        return attachments.get(named[1], value) if named else value
    if isinstance(value, list):
        return [_resolved(inner, attachments) for inner in value]
    if isinstance(value, dict):
        return {key: _resolved(inner, attachments) for key, inner in value.items()}
    return value
