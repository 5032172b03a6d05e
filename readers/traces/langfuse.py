"""The attributes of Langfuse's SDK, as which its exported observations are read too."""

from ...schemas.jsontext import as_text
from .recorded import RawSpan, Recorded
from .steps import Kind

TYPE, INPUT, OUTPUT = (f"langfuse.observation.{name}" for name in ("type", "input", "output"))
_KINDS: dict[str, Kind] = {"generation": "model", "tool": "tool", "agent": "agent"}
_KINDS |= {"retriever": "retrieval", "embedding": "other"}


def read(span: RawSpan) -> Recorded | None:
    given = span.attributes
    if TYPE not in given and INPUT not in given and OUTPUT not in given:
        return None
    output = given.get(OUTPUT)
    kind = _KINDS.get(as_text(given.get(TYPE)).lower())
    return Recorded(kind, given.get(INPUT), output=output, documents=output)
