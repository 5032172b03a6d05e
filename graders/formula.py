"""The arithmetic of `calculate_output`. It is parsed by Python, but never run as Python."""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

from ..schemas.errors import did_you_mean, quoted
from .config import SettingError
from .errors import GradingError

Scores = Mapping[str, float]
Term = Callable[[Scores], float]

_KEY = "calculate_output"
_CHARS_MAX = 2_000
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?!\w|\s*\()")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_OF_ONE: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "floor": math.floor,
    "ceil": math.ceil,
    "exp": math.exp,
    "sqrt": math.sqrt,
    "log": math.log,
}
_OF_MANY: dict[str, Callable[..., float]] = {
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
}


class Formula:
    def __init__(self, source: str, names: Collection[str]) -> None:
        if len(source) > _CHARS_MAX:
            raise SettingError(_KEY, f"it is longer than the limit of {_CHARS_MAX:,} characters.")
        self._names = names
        # The prefix lets a grader's key be one of Python's keywords, such as "pass" or "class".
        python = _NAME.sub(r"_\g<0>", " ".join(source.split())).replace("^", "**")
        try:
            self._term = self._compile(ast.parse(python, mode="eval").body)
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
            raise _not_arithmetic() from None

    def value(self, scores: Scores) -> float:
        try:
            value = self._term(scores)
        except (ArithmeticError, ValueError) as error:
            raise GradingError("bad_formula", f"{_KEY} has no value here: {error}.") from None
        if not math.isfinite(value):
            raise GradingError("bad_formula", f"{_KEY} has no finite value here.")
        # So that 0.7 + 0.2 + 0.1 reaches a threshold of 1.
        return round(value, 12)

    def _compile(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=int(number) | float(number)):
                constant = float(number)
                return lambda _: constant
            case ast.Name(id=prefixed):
                name = prefixed[1:]
                if name not in self._names:
                    near = did_you_mean(name, self._names)
                    raise SettingError(_KEY, f'"{name}" is not a key of "graders".{near}')
                return lambda scores: scores[name]
            case ast.BinOp() if type(node.op) in _OPERATORS:
                apply, operands = _OPERATORS[type(node.op)], [node.left, node.right]
            case ast.UnaryOp() if type(node.op) in _OPERATORS:
                apply, operands = _OPERATORS[type(node.op)], [node.operand]
            case ast.Call(func=ast.Name(id=name), args=[_], keywords=[]) if name in _OF_ONE:
                apply, operands = _OF_ONE[name], node.args
            case ast.Call(func=ast.Name(id=name), args=[_, *_], keywords=[]) if name in _OF_MANY:
                apply, operands = _OF_MANY[name], node.args
            case _:
                raise _not_arithmetic()
        terms = [self._compile(operand) for operand in operands]
        return lambda scores: float(apply(*[term(scores) for term in terms]))


@lru_cache(maxsize=64)
def formula(source: str, names: tuple[str, ...]) -> Formula:
    return Formula(source, names)


def _not_arithmetic() -> SettingError:
    return SettingError(
        _KEY,
        'it is not a formula. Use the keys of "graders", numbers, parentheses, + - * / ^ '
        f"and the functions {quoted([*_OF_MANY, *_OF_ONE])}.",
    )
