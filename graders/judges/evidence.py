"""The entries of a judge's `evidence`: templates of the case, and fixed texts such as a policy."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from ...schemas.errors import UserError
from ..config import SettingError, read_text
from ..templates import Template
from .prompting import PartTemplate
from .remote import STANDARD

_FILE_NAME = re.compile(
    r"\S+\.(md|markdown|txt|rst|json|jsonl|ya?ml|csv|tsv|html?|xml|pdf|docx?|j2|jinja2?|prompt)",
    re.IGNORECASE,
)
_FIELD_NAME = re.compile(r"\{?(item|sample)\.[\w.\[\]]+\}?")
_PATH_CHARS_MAX = 200


class FixedText(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Text that is the same for every case, from a file or written out. It is no template."""

    file: str | None = None
    text: str | None = None


Evidence = dict[str, str | FixedText]


def fixed_text(given: FixedText, folder: Path, key: str) -> str:
    if (given.file is None) == (given.text is None):
        raise SettingError(key, 'give either "file" or "text".')
    try:
        text = read_text(folder / given.file) if given.file else given.text or ""
    except UserError as error:
        raise SettingError(key, str(error)) from None
    if not text.strip():
        raise SettingError(key, "its text is empty.")
    # A checkout on Windows must give the same version.
    return text.replace("\r\n", "\n")


def refuse_bare_name(source: str, folder: Path, key: str, file_cure: str = "") -> None:
    """A judge that is sent the name of a file or a field answers without its content."""
    name = source.strip()
    if _FIELD_NAME.fullmatch(name):
        braced = "{{" + name.strip("{}") + "}}"
        raise SettingError(key, f'it shows nothing of the case. Write "{braced}".')
    is_path = len(name.encode()) < _PATH_CHARS_MAX and "{{" not in name
    if is_path and (_FILE_NAME.fullmatch(name) or (folder / name).is_file()):
        cure = file_cure or f'To send the file\'s text, write {{"file": "{name}"}}.'
        raise SettingError(key, f'the judge would be sent only the name "{name}". {cure}')


def essential_fields(reads: Mapping[str, Template]) -> set[str]:
    """The fields of `item` without which a verdict means nothing: the question, what the output
    is measured against, or the only one. Any other, such as an order, may rightly be null."""
    named = [
        (key, f.text) for key, one in reads.items() for f in one.fields if f.namespace == "item"
    ]
    if len(fields := {text for _, text in named}) == 1:
        return fields
    return {
        text
        for key, text in named
        if "question" in f"{key} {text}".casefold() or STANDARD.search(f"{key} {text}")
    }


def evidence_part(name: str, entry: str | FixedText) -> PartTemplate:
    if isinstance(entry, str):
        return PartTemplate(f"{name}:\n{entry}")
    return PartTemplate(f"{name}:\n{entry.text}", "fixed")
