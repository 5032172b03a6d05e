"""Shows a command's result: on the terminal or as JSON, and in the files that were asked for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..schemas.errors import UserError
from ..streams.private_files import open_private
from . import formats
from .document import Document
from .terminal import note, print_json


@dataclass(frozen=True)
class Destination:
    as_json: bool = False
    # By format: "junit", "markdown" or "html".
    files: Mapping[str, Path] = field(default_factory=dict)

    def protect(self, inputs: Iterable[Path | None], out: Path | None = None) -> None:
        """Refuse to overwrite an input, before any work is done. `out` is the `--out` option."""
        taken = {path.resolve() for path in inputs if path}
        for name, path in {**self.files, **({"out": out} if out else {})}.items():
            if path.resolve() in taken:
                raise UserError(f"--{name} would overwrite {path}. Choose another name.")
            taken.add(path.resolve())


def emit(result: object, document: Document, to: Destination) -> None:
    """The JSON is the result's own fields, or what its `as_json` method returns if it has one."""
    for warning in document.warnings:
        note(warning)
    if to.as_json:
        print_json(getattr(result, "as_json", lambda: result)())
    else:
        formats.show(document)
    for name, path in to.files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        text = _drawn(name, document)
        with open(path, "w", encoding="utf-8", opener=open_private) as file:
            file.write(text)


def _drawn(name: str, document: Document) -> str:
    if name == "html":
        # Jinja is slow to load.
        from .rendering import html_page

        return html_page(document)
    return formats.junit(document) if name == "junit" else formats.markdown(document)
