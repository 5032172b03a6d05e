"""The grader types: ours, and those that other packages declare. Each loads only when used."""

from collections.abc import Iterator
from functools import cached_property
from pkgutil import resolve_name

from ..schemas.errors import did_you_mean, quoted
from .base import AnyGrader, Check, IsolatedCheck, Judge
from .config import SettingError

ENTRY_POINT_GROUP = "vetoline.graders"

_BUILT_IN = {
    "citations": "vetoline.graders.checks.citations:Citations",
    "expression": "vetoline.graders.checks.expression:Expression",
    "json_schema": "vetoline.graders.checks.json_schema:JsonSchema",
    "length": "vetoline.graders.checks.length:Length",
    "numeric": "vetoline.graders.checks.numeric:Numeric",
    "pii_scan": "vetoline.graders.checks.pii_scan:PiiScan",
    "python": "vetoline.graders.checks.python:Python",
    "regex": "vetoline.graders.checks.regex:Regex",
    "secret_scan": "vetoline.graders.checks.secret_scan:SecretScan",
    "string_check": "vetoline.graders.checks.string_check:StringCheck",
    "text_similarity": "vetoline.graders.checks.text_similarity:TextSimilarity",
    "tool_calls": "vetoline.graders.checks.tool_calls:ToolCalls",
    "label_model": "vetoline.graders.judges.label_model:LabelModel",
    "score_model": "vetoline.graders.judges.score_model:ScoreModel",
    "pairwise": "vetoline.graders.judges.pairwise:Pairwise",
    "multi": "vetoline.graders.multi:Multi",
}
# By type and metric. This metric needs a call, and so is a judge.
_BY_METRIC = {("text_similarity", "cosine"): "vetoline.graders.judges.cosine:Cosine"}


class Catalog:
    """No package can replace a built-in type, so a version always means the same code."""

    def names(self) -> list[str]:
        return list(dict.fromkeys([*_BUILT_IN, *sorted(self._installed)]))

    def classes(self) -> Iterator[tuple[str, type[AnyGrader]]]:
        """Every class, with the name of its type."""
        yield from ((name, self.find(name)) for name in self.names())
        yield from ((name, self.find(name, metric)) for name, metric in _BY_METRIC)

    def find(self, name: str, metric: str = "") -> type[AnyGrader]:
        if name in _BUILT_IN:
            return resolve_name(_BY_METRIC.get((name, metric), _BUILT_IN[name]))
        if name not in self._installed:
            near, known = did_you_mean(name, self.names()), quoted(self.names())
            cure = f"Use one of {known}, or install the package that has it."
            raise SettingError("type", f'"{name}" is not known.{near} {cure}')
        target, *others = sorted(self._installed[name])
        if others:
            raise SettingError("type", f'"{name}" is both {target} and {others[0]}. Uninstall one.')
        try:
            kind = resolve_name(target)
        except Exception as error:
            problem = f"{target}, which does not load ({type(error).__name__}: {error})"
            raise SettingError("type", f'"{name}" is {problem}. Mend its package.') from None
        if not (isinstance(kind, type) and issubclass(kind, Check | IsolatedCheck | Judge)):
            problem = f"{target}, which is not a subclass of Check, IsolatedCheck or Judge"
            raise SettingError("type", f'"{name}" is {problem}. Mend its package.')
        return kind

    @cached_property
    def _installed(self) -> dict[str, set[str]]:
        # It is slow to load, and most graders files name only built-in types.
        from importlib.metadata import entry_points

        found: dict[str, set[str]] = {}
        for entry in entry_points(group=ENTRY_POINT_GROUP):
            found.setdefault(entry.name.lower(), set()).add(entry.value)
        return found


CATALOG = Catalog()
