"""Fills the console's templates."""

from pathlib import Path

from ..reporting.rendering import environment
from .marking import arranged
from .previews import as_line

STATIC = Path(__file__).parent / "static"

_TEMPLATES = environment(STATIC.parent / "templates")
_TEMPLATES.globals.update(arranged=arranged, as_line=as_line)


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
