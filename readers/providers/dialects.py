"""The dialects that are known. A new one is a module and a line here."""

from functools import lru_cache

from ...schemas.jsontext import JsonObject
from . import (
    anthropic,
    bedrock,
    gemini,
    genai,
    langchain,
    ollama,
    openai_chat,
    openai_responses,
    pydantic_ai,
    sharegpt,
    vercel,
)
from .dialect import Dialect

# Where two could read an object, the first does.
DIALECTS = (
    openai_responses.DIALECT,
    anthropic.DIALECT,
    ollama.DIALECT,
    pydantic_ai.DIALECT,
    openai_chat.DIALECT,
    gemini.DIALECT,
    bedrock.DIALECT,
    langchain.DIALECT,
    vercel.DIALECT,
    sharegpt.DIALECT,
    genai.DIALECT,
)
PARTS = {kind: read for dialect in DIALECTS for kind, read in dialect.parts.items()}
KEYS = {key: read for dialect in DIALECTS for key, read in dialect.keys.items()}
TOOLS = [dialect.tool for dialect in DIALECTS if dialect.tool]
_MARKS = frozenset(mark for dialect in DIALECTS for mark in dialect.marks)


def dialects_of(value: JsonObject) -> list[Dialect]:
    """Those in which this object could be a message, a reply or a chunk."""
    return _marked_by(_MARKS.intersection(value))


@lru_cache(256)
def _marked_by(marks: frozenset[str]) -> list[Dialect]:
    return [dialect for dialect in DIALECTS if not marks.isdisjoint(dialect.marks)]
