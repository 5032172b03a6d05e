"""Grades cases, and asks about them, from Python: in a notebook, a test or a service."""

from importlib import import_module
from typing import TYPE_CHECKING

from ..schemas.errors import UserError
from ..schemas.records import Decision, Grade, Reason
from .contracts import LoadedContract, load_contract
from .decisions import Decisions
from .grading import grade, grade_async

if TYPE_CHECKING:
    from .questions import calibrate, compare, failures, gate, report

__all__ = [
    "Decision",
    "Decisions",
    "Grade",
    "LoadedContract",
    "Reason",
    "UserError",
    "calibrate",
    "compare",
    "failures",
    "gate",
    "grade",
    "grade_async",
    "load_contract",
    "report",
]


def __getattr__(name: str) -> object:
    """The questions load on first use, so that a program that only grades starts sooner."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".questions", __name__), name)


def __dir__() -> list[str]:
    return __all__
