"""MLflow's tracing, which writes every attribute as JSON."""

from ...schemas.jsontext import as_text
from ..values import unquoted
from .recorded import RawSpan, Recorded
from .steps import Kind

_KINDS: dict[str, Kind] = {"LLM": "model", "CHAT_MODEL": "model", "TOOL": "tool"}
_KINDS |= {"AGENT": "agent", "RETRIEVER": "retrieval", "RERANKER": "retrieval"}


def read(span: RawSpan) -> Recorded | None:
    given = span.attributes
    if "mlflow.spanType" not in given:
        return None
    output = unquoted(given.get("mlflow.spanOutputs"))
    return Recorded(
        _KINDS.get(as_text(given["mlflow.spanType"]).strip('"')),
        input=unquoted(given.get("mlflow.spanInputs")),
        tools=given.get("mlflow.chat.tools"),
        output=output,
        documents=output,
    )
