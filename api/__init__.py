"""Grades cases from Python: in a notebook, a test or a service."""

from ..schemas.errors import UserError
from ..schemas.records import Decision, Grade, Reason
from .grading import grade, grade_async

__all__ = ["Decision", "Grade", "Reason", "UserError", "grade", "grade_async"]
