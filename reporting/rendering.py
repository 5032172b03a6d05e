"""Fills the templates. Every value is escaped, and a name that is missing is an error."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..schemas.jsontext import as_text
from . import charts, wording
from .document import MARKS, Document

STATIC = Path(__file__).parent / "static"


def html_page(document: Document) -> str:
    """One page that needs no other file, no script and no network."""
    return environment().get_template("report.html").render(report=document)


def environment(*folders: Path) -> Environment:
    """Loads templates from these folders, then from our own. Ours include `static/`, so that a
    page that must stand alone can include its style."""
    made = Environment(
        loader=FileSystemLoader([*folders, STATIC.parent / "templates", STATIC]),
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
        points=wording.points,
        number="{:,.0f}".format,
    )
    made.globals.update(Part=charts.Part, stack=charts.stack, column_chart=charts.column_chart)
    made.globals.update(scale_of=charts.scale_of, marks=MARKS)
    return made


def _shown(value: object) -> object:
    """Neutralise control characters in plain text, which HTML escaping leaves as they are."""
    return wording.printable(value.replace("\r\n", "\n")) if type(value) is str else value
