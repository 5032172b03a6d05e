"""`expression`: a CEL condition over the case is true."""

from contextlib import suppress
from pathlib import Path

from ...schemas.jsontext import JsonObject
from ..base import PASSED, Check, Observation, Settings, failed
from ..cel import CelCondition
from ..errors import GradingError
from ..view import View


class ExpressionSettings(Settings, frozen=True, kw_only=True):
    expr: str


class Expression(Check[ExpressionSettings]):
    settings_type = ExpressionSettings

    def __init__(self, settings: ExpressionSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        self._expr = CelCondition(settings.expr, "expr")
        for field in self._expr.fields:
            self.template(field, f"{{{{{field}}}}}")

    def depends_on(self) -> JsonObject:
        return self._expr.depends_on()

    def observe(self, view: View) -> Observation:
        if self._expr.holds(view):
            return PASSED
        values = {}
        for field, template in self.reads.items():
            # A branch that was not taken may name a field that the case lacks.
            with suppress(GradingError):
                values[field] = template.value(view)
        return failed(expr=self.settings.expr, values=values)
