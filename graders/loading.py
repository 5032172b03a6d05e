"""Builds the graders that a graders file defines."""

from collections.abc import Iterable
from pathlib import Path

from ..schemas.errors import UserError, did_you_mean, quoted
from ..schemas.jsontext import Json, JsonObject, as_text
from .base import AnyGrader
from .config import SettingError, convert, read_document
from .masking import Masker
from .registry import TYPES, grader_class
from .templates import has_fields


def build_graders(document: Json, folder: Path, judge_model: str | None = None) -> list[AnyGrader]:
    """Files are named relative to `folder`. `judge_model` replaces every judge's model."""
    key = "graders"
    entries = document.get(key) if isinstance(document, dict) else document
    if not isinstance(entries, list) or not entries:
        raise SettingError("", 'expected a list of graders, or an object with one in "graders".')
    graders: dict[str, AnyGrader] = {}
    for index, entry in enumerate(entries):
        try:
            grader = build_grader(entry, folder, judge_model)
            if grader.name in graders:
                raise SettingError("name", f'"{grader.name}" is used twice. Rename one.')
        except SettingError as error:
            raise error.under(f"{key}[{index}]") from None
        graders[grader.name] = grader
    return list(graders.values())


def build_grader(entry: Json, folder: Path, judge_model: str | None = None) -> AnyGrader:
    if not isinstance(entry, dict) or "type" not in entry:
        raise SettingError("", 'a grader is an object with "type" and "name".')
    type_name = as_text(entry["type"])
    if type_name not in TYPES:
        near = did_you_mean(type_name, TYPES)
        raise SettingError("type", f'"{type_name}" is not known.{near} Use one of {quoted(TYPES)}.')
    kind = grader_class(type_name)
    entry = {**entry, **_files_read(entry, kind.file_settings, folder)}
    if isinstance(entry.get("slices"), dict):
        entry["slices"] = slice_lists(entry["slices"])
    if judge_model and "model" in kind.settings_type.__struct_fields__:
        entry["model"] = judge_model
    return kind(convert(entry, kind.settings_type), folder)


def masker_for(graders: Iterable[AnyGrader]) -> Masker:
    return Masker([grader.finder for grader in graders if grader.finder])


def slice_lists(slices: JsonObject) -> dict[str, list[str]]:
    """Slice values as a case has them, as text; one value stands for a list of one."""
    return {
        name: [as_text(value) for value in (values if isinstance(values, list) else [values])]
        for name, values in slices.items()
    }


def _files_read(entry: JsonObject, keys: Iterable[str], folder: Path) -> JsonObject:
    contents = {}
    for key in keys:
        name = entry.get(key)
        if isinstance(name, str) and not has_fields(name):
            try:
                contents[key] = read_document(folder / name)
            except UserError as error:
                raise SettingError(key, str(error)) from None
    return contents
