"""Grades cases from Python: in a notebook, a test or a service."""

from ..schemas.errors import UserError
from ..schemas.records import Decision, Grade, Reason
from .contracts import LoadedContract, load_contract
from .decisions import Decisions
from .grading import grade, grade_async

__all__ = [
    "Decision",
    "Decisions",
    "Grade",
    "LoadedContract",
    "Reason",
    "UserError",
    "grade",
    "grade_async",
    "load_contract",
]
