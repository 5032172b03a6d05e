"""The grader types. A new one is a module and a line here; it is imported only when used."""

from importlib import import_module

from .base import AnyGrader

TYPES = {
    "citations": "checks.citations:Citations",
    "expression": "checks.expression:Expression",
    "json_schema": "checks.json_schema:JsonSchema",
    "length": "checks.length:Length",
    "numeric": "checks.numeric:Numeric",
    "pii_scan": "checks.pii_scan:PiiScan",
    "python": "checks.python:Python",
    "regex": "checks.regex:Regex",
    "secret_scan": "checks.secret_scan:SecretScan",
    "string_check": "checks.string_check:StringCheck",
    "text_similarity": "checks.text_similarity:TextSimilarity",
    "tool_calls": "checks.tool_calls:ToolCalls",
    "label_model": "judges.label_model:LabelModel",
    "score_model": "judges.score_model:ScoreModel",
    "pairwise": "judges.pairwise:Pairwise",
    "multi": "multi:Multi",
}
_COSINE = "judges.cosine:Cosine"


def grader_class(type_name: str, metric: object = None) -> type[AnyGrader]:
    """One metric of `text_similarity` needs a call, and so is a judge."""
    is_cosine = type_name == "text_similarity" and str(metric).strip().lower() == "cosine"
    module, _, name = (_COSINE if is_cosine else TYPES[type_name]).partition(":")
    return getattr(import_module(f".{module}", __package__), name)
