"""Fills the templates. Every value is escaped, and a name that is missing is an error."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..schemas.jsontext import as_text
from . import charts, marking, wording

STATIC = Path(__file__).parent / "static"


def render(template: str, **values: object) -> str:
    return environment().get_template(template).render(values)


@cache
def environment() -> Environment:
    """`static/` is on the path too, so that a page that must stand alone can include its style."""
    made = Environment(
        loader=FileSystemLoader([STATIC.parent / "templates", STATIC]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.filters.update(
        age=wording.age,
        duration=wording.duration,
        text=as_text,
        counted=wording.counted,
        dollars=wording.dollars,
        percent=wording.percent,
        number="{:,.0f}".format,
    )
    made.globals.update(Part=charts.Part, stack=charts.stack, column_chart=charts.column_chart)
    made.globals.update(arranged=marking.arranged)
    return made


def _shown(value: object) -> object:
    """Escaping does not stop text from reordering what stands around it. Markup is ours."""
    return wording.printable(value.replace("\r\n", "\n")) if type(value) is str else value
