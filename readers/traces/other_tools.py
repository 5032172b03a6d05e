"""A span of no known convention that names a tool, as those of MCP clients and servers do."""

import re
from functools import lru_cache

from .recorded import RawSpan, Recorded

# A name with a number in its key is of a tool on offer. A process has arguments of its own.
_USES = re.compile(
    r"(?P<name>(?:\D*[._])?tool(?:[._]?call)?[._]?name)"
    r"|(?P<id>.*tool[._]?call[._]?id)"
    r"|(?P<input>(?!process\.|container\.)(?:.*[._])?(?:args|arguments?|input|parameters)(?:\..*)?)",
    re.IGNORECASE,
)


def read(span: RawSpan) -> Recorded | None:
    given = span.attributes
    by_use = {_use_of(key): value for key, value in given.items()}
    if "name" not in by_use and given.get("mcp.method.name") != "tools/call":
        return None
    inputs = {key: value for key, value in given.items() if _use_of(key) == "input"}
    return Recorded(
        "tool",
        input=next(iter(inputs.values())) if len(inputs) == 1 else inputs or None,
        tool_name=by_use.get("name") or span.name.removeprefix("tools/call "),
        call_id=by_use.get("id"),
    )


@lru_cache(4096)
def _use_of(key: str) -> str | None:
    match = _USES.fullmatch(key[:256])
    return match and match.lastgroup
