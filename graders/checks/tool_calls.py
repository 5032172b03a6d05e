"""`tool_calls`: which tools were called, with what, how often and in what order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

import msgspec

from ...schemas.errors import did_you_mean
from ...schemas.jsontext import Json, JsonObject
from ..base import PASSED, Check, Observation, Settings, failed
from ..config import SettingError
from ..errors import GradingError
from ..view import WITHHELD, NotJson, View
from .bounds import Bounds
from .misspellings import meant_by
from .setting import Count, Setting, names

VIOLATIONS_MAX = 20
_NAMES_CACHED = 1024

_RULES = ("allowed", "forbidden", "required", "tools", "arguments", "counts", "after")


class Range(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    min: Json = None
    max: Json = None


class ToolCallsSettings(Settings, frozen=True, kw_only=True):
    allowed: Json = None
    forbidden: Json = None
    required: Json = None
    tools: Json = None
    # By tool, then by the argument's path.
    arguments: dict[str, dict[str, Range]] | None = None
    counts: dict[str, Range] | None = None
    # By tool, those that must have been called before it.
    after: dict[str, Json] | None = None


class ToolCalls(Check[ToolCallsSettings]):
    settings_type = ToolCallsSettings
    standards = _RULES
    file_settings = ("tools",)

    def __init__(self, settings: ToolCallsSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        if all(getattr(settings, rule) is None for rule in _RULES):
            raise SettingError("", f"give at least one of {', '.join(_RULES)}.")
        self.template("calls", "{{sample.output_tools}}")
        self._allowed = Setting(self, "allowed", settings.allowed, names)
        self._forbidden = Setting(self, "forbidden", settings.forbidden, names)
        self._required = Setting(self, "required", settings.required, names)
        self._tools = Setting(self, "tools", settings.tools, _read_tools, _read_own_tools)
        self._arguments = {
            tool: {
                path: Bounds(self, f"arguments.{tool}.{path}.", given.min, given.max, int | float)
                for path, given in ranges.items()
            }
            for tool, ranges in (settings.arguments or {}).items()
        }
        self._counts = {
            tool: Bounds(self, f"counts.{tool}.", given.min, given.max, Count)
            for tool, given in (settings.counts or {}).items()
        }
        self._after = {
            tool: Setting(self, f"after.{tool}", earlier or [], names)
            for tool, earlier in (settings.after or {}).items()
        }
        allowed, forbidden = self._allowed.fixed, self._forbidden.fixed or ()
        for tool in self._required.fixed or ():
            if tool in forbidden or (allowed is not None and tool not in allowed):
                raise SettingError("required", f'"{tool}" is not allowed, so nothing could pass.')
        # Each tool that a rule names, with that rule.
        self._ruled = {
            tool: rule
            for rule, tools in (
                ("forbidden", forbidden),
                ("arguments", self._arguments),
                ("counts", self._counts),
                ("after", self._after),
            )
            for tool in tools
            if tool != "*"
        }
        self._named = {*self._ruled, *(allowed or ()), *(self._required.fixed or ())}
        self._misspelt_as = lru_cache(_NAMES_CACHED)(
            lambda called: meant_by(called, self._ruled, 1)
        )
        self.defined_tools = list(self._tools.fixed or ())
        self.check_tool_names(self.defined_tools)
        for tool, rule in self._ruled.items() if self.defined_tools else ():
            if tool not in self.defined_tools and rule != "forbidden":
                near = did_you_mean(tool, self.defined_tools)
                raise SettingError(rule, f'"{tool}" is not in "tools".{near}')

    def check_tool_names(self, defined: Sequence[str]) -> None:
        for tool, rule in self._ruled.items():
            if defined and tool not in defined and (meant := meant_by(tool, defined)):
                raise SettingError(rule, _not_defined(tool, meant))

    def depends_on(self) -> JsonObject:
        if self.settings.tools is None:
            return {}
        from .validators import validation_version

        return validation_version(self.settings.tools)

    def warnings(self) -> list[str]:
        defined = self._tools.fixed
        return super().warnings() + [
            f'"{tool}" has a rule but is not in "tools".{did_you_mean(tool, defined)}'
            for tool in self._ruled
            if defined is not None and tool not in defined
        ]

    def observe(self, view: View) -> Observation:
        found = chain(self._by_name(view), self._by_count(view), self._by_arguments(view))
        violations: list[JsonObject] = []
        try:
            for violation in islice(found, VIOLATIONS_MAX):
                violations.append(violation)
        except Exception:
            # A rule that cannot be measured does not hide one that is broken.
            if not violations:
                raise
        if violations:
            return failed(violations=violations)
        if self._ruled and view.tool_calls:
            self._refuse_missed_calls(view)
        return PASSED

    def _refuse_missed_calls(self, view: View) -> None:
        """Where the case defines its tools, a call must not escape a rule that misspells it."""
        for call in view.tool_calls:
            if call.name not in self._named and (typed := self._misspelt_as(call.name)):
                offered = self._tools.get(view) or _offered(view)
                if call.name in offered and typed not in offered:
                    problem = f"{self._ruled[typed]}: {_not_defined(typed, call.name)}"
                    raise GradingError("unknown_tool", f'{problem} If not, list it in "allowed".')

    def _by_name(self, view: View) -> Iterator[JsonObject]:
        allowed, forbidden = self._allowed.get(view), self._forbidden.get(view) or ()
        called: set[str] = set()
        for index, call in enumerate(view.tool_calls):
            if call.name in forbidden:
                yield _violation("forbidden", call.name, call=index, arguments=call.arguments)
            elif allowed is not None and call.name not in allowed:
                yield _violation("allowed", call.name, call=index, allowed=allowed)
            if call.name in self._after:
                missing = [tool for tool in self._after[call.name].get(view) if tool not in called]
                if missing:  # Only then need the history be read.
                    called.update(earlier.name for earlier in view.earlier_calls)
                if missing := [tool for tool in missing if tool not in called]:
                    yield _violation("after", call.name, call=index, not_yet_called=missing)
            called.add(call.name)

    def _by_count(self, view: View) -> Iterator[JsonObject]:
        required = self._required.get(view) or ()
        if not required and not self._counts:
            return
        counts = Counter(call.name for call in view.tool_calls)
        for tool, times in Counter(required).items():
            if counts[tool] < times:
                yield _violation("required", tool, count=counts[tool], min=times)
        for tool, bounds in self._counts.items():
            count = counts.total() if tool == "*" else counts[tool]
            if broken := bounds.broken_by(count, view):
                yield _violation("counts", tool, count=count, **broken)

    def _by_arguments(self, view: View) -> Iterator[JsonObject]:
        # A turn that made no call may have been offered no tools.
        tools = self._tools.get(view) if view.tool_calls else None
        if tools is None and not self._arguments:
            return
        for index, (call, arguments) in enumerate(
            zip(view.tool_calls, view.arguments, strict=True)
        ):
            name, text = call.name, call.arguments
            if tools is not None and name not in tools:
                yield _violation("tools", name, call=index, message="no such tool is defined")
            validator = tools.get(name) if tools else None
            ranges = self._arguments.get(name, {})
            if (validator or ranges) and isinstance(arguments, NotJson):
                message = f"the arguments are not JSON: {arguments.problem}"
                rule = "tools" if validator else "arguments"
                yield _violation(rule, name, call=index, message=message, arguments=text)
                continue
            if validator:
                from .validators import problems

                for problem in problems(validator, arguments, text, view.masker):
                    yield _violation("tools", name, call=index, **problem)
            for path, bounds in ranges.items():
                # An argument that is absent breaks its bounds, so a misspelt path cannot pass.
                for value in _values_at(arguments, path.split(".")):
                    if broken := bounds.broken_by(_number(value), view):
                        shown = value if view.masker.text(text) == text else WITHHELD
                        where = {"call": index, "path": path, "value": shown}
                        yield _violation("arguments", name, **where, **broken)


def _read_tools(tools: Json) -> JsonObject:
    from .tool_definitions import read_tools

    return read_tools(tools)


def _read_own_tools(tools: Json) -> JsonObject:
    from .tool_definitions import read_own_tools

    return read_own_tools(tools)


def _offered(view: View) -> JsonObject:
    """The tools that the case defines, or none if they are unusable: no rule asked for them."""
    try:
        return _read_tools(view.item.get("tools"))
    except SettingError:
        return {}


def _not_defined(tool: str, meant: str) -> str:
    return f'no tool is defined as "{tool}". Did you mean "{meant}"?'


def _violation(rule: str, tool: str, **details: Json) -> JsonObject:
    return {"rule": rule, "tool": tool, **details}


def _values_at(value: Json, steps: list[str]) -> Iterator[Json]:
    """A list on the way stands for each of its entries."""
    if isinstance(value, list):
        for entry in value:
            yield from _values_at(entry, steps)
    elif not steps:
        yield value
    else:
        yield from _values_at(value.get(steps[0]) if isinstance(value, dict) else None, steps[1:])


def _number(value: Json) -> float | None:
    return value if type(value) in (int, float) else None
