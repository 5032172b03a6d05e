"""Builds the graders that a graders file defines."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from ..schemas.errors import UserError
from ..schemas.jsontext import Json, JsonObject, as_text
from ..schemas.records import Definition
from . import openai_evals
from .base import AnyGrader
from .catalog import CATALOG
from .config import SettingError, convert, read_document
from .masking import Masker
from .masking.personal_data import MASKED_BY_DEFAULT
from .spec import NOT_FOR_PARTS, GraderSpec
from .templates import has_fields


def build_graders(document: Json, folder: Path, judge_model: str | None = None) -> list[AnyGrader]:
    """Files are named relative to `folder`. `judge_model` replaces every judge's model."""
    saved = openai_evals.saved_in(document)
    graders: dict[str, AnyGrader] = {}
    entries = saved.graders if saved else _listed(document)
    for place, entry in entries.items():
        try:
            grader = build_grader(entry, folder, judge_model, saved=saved is not None)
            if grader.name in graders:
                raise SettingError("name", f'"{grader.name}" is used twice. Rename one.')
            if saved:
                openai_evals.check_fields(grader, saved.item_schema)
        except SettingError as error:
            raise error.under(place) from None
        graders[grader.name] = grader
    _check_together(dict(zip(entries, graders.values(), strict=True)))
    return list(graders.values())


def _check_together(by_place: Mapping[str, AnyGrader]) -> None:
    every = [(place, one) for place, g in by_place.items() for one in (g, *g.parts.values())]
    defined = [tool for _, grader in every for tool in grader.defined_tools]
    has_own_scan = any(grader.settings.type == "secret_scan" for grader in by_place.values())
    for place, grader in every:
        try:
            grader.check_tool_names(defined)
        except SettingError as error:
            raise error.under(place) from None
        # A formula could outweigh a leaked secret.
        if grader.settings.type == "secret_scan" and not has_own_scan:
            message = 'a "secret_scan" in a formula cannot veto. Add one as a grader of its own.'
            raise SettingError(place, message)


def build_grader(
    entry: Json, folder: Path, judge_model: str | None = None, *, saved: bool = False
) -> AnyGrader:
    """A grader `saved` from OpenAI may have keys that mean nothing here."""
    entry, kind = _typed(entry)
    keys = kind.settings_type.__struct_encode_fields__
    if saved and entry["type"] in openai_evals.TYPES:
        entry = openai_evals.without_extras(entry, keys)
    for key in kind.file_settings:
        if isinstance(name := entry.get(key), str) and not has_fields(name):
            try:
                entry[key] = read_document(folder / name)
            except UserError as error:
                raise SettingError(key, str(error)) from None
    if isinstance(entry.get("slices"), dict):
        entry["slices"] = slice_lists(entry["slices"])
    if judge_model and "model" in keys:
        entry["model"] = judge_model
    if entry["type"] in ("python", "multi"):  # OpenAI's own examples of these have no name.
        entry.setdefault("name", entry["type"])
    if entry["type"] == "python" and callable(entry.get("function")):
        from .checks.python_function import PythonFunction

        return PythonFunction(entry, folder)
    if entry["type"] != "multi":
        return kind(convert(entry, kind.settings_type), folder)

    from .multi import MultiSettings, multi_of

    settings = convert(entry, MultiSettings)
    parts = {}
    for key, part in settings.graders.items():
        try:
            part = _as_part(part, key, any_scale=settings.pass_threshold is not None)
            parts[key] = build_grader(part, folder, judge_model, saved=saved)
        except SettingError as error:
            raise error.under(f"graders.{key}") from None
    return multi_of(settings, folder, parts)


def masker_for(graders: Iterable[AnyGrader]) -> Masker:
    every = [one for grader in graders for one in (grader, *grader.parts.values())]
    by_default = set(MASKED_BY_DEFAULT).difference(*(grader.governs for grader in every))
    return Masker([grader.finder for grader in every if grader.finder], by_default)


def logged_masker(definitions: Iterable[Definition]) -> Masker:
    """Masks what these logged graders scanned for. Only their scans are built, and none is run."""
    specs = (GraderSpec.from_definition(one) for one in definitions if one.kind == "grader")
    scans = {(s.version, index): scan for s in specs for index, scan in enumerate(s.scans)}
    # Only the finder is wanted, and masking may have broken the templates.
    unused = ("applies", "input")
    try:
        return masker_for(
            build_grader({key: scan[key] for key in scan if key not in unused}, Path())
            for scan in scans.values()
        )
    except SettingError as error:
        raise UserError(
            f"Nothing is shown, as a logged scan cannot be built to mask it ({error}) "
            "Install its package here, or upgrade vetoline."
        ) from None


def slice_lists(slices: JsonObject) -> dict[str, list[str]]:
    """Slice values as a case has them, as text; one value stands for a list of one."""
    return {
        name: [as_text(value) for value in (values if isinstance(values, list) else [values])]
        for name, values in slices.items()
    }


def _listed(document: Json) -> JsonObject:
    entries = document.get("graders") if isinstance(document, dict) else document
    if not isinstance(entries, list) or not entries:
        raise SettingError("", 'expected a list of graders, or an object with one in "graders".')
    return {f"graders[{index}]": entry for index, entry in enumerate(entries)}


def _typed(entry: Json) -> tuple[JsonObject, type[AnyGrader]]:
    """A copy of the entry with its type spelt as the catalog has it, and that type's class."""
    if not isinstance(entry, dict) or "type" not in entry:
        raise SettingError("", 'a grader is an object with "type" and "name".')
    name, metric = (
        as_text(entry.get(key)).strip().lower() for key in ("type", "evaluation_metric")
    )
    return {**entry, "type": name}, CATALOG.find(name, metric)


def _as_part(entry: JsonObject, key: str, any_scale: bool) -> JsonObject:
    """Inside a `multi` only the score counts, so a part needs no name or threshold."""
    entry, kind = _typed(entry)
    if entry["type"] == "multi":
        raise SettingError("type", "a multi cannot hold a multi. Write one formula over all parts.")
    for outer in NOT_FOR_PARTS:
        if entry.get(outer):
            raise SettingError(outer, "it has no effect on a part. Put it on the multi.")
    entry["name"] = entry.get("name") or key
    if entry["type"] == "python" and not any_scale:
        # Full marks take code to score from 0 to 1, which it enforces when it has no threshold.
        return {**entry, "pass_threshold": None}
    takes_threshold = "pass_threshold" in kind.settings_type.__struct_fields__
    if takes_threshold and entry.get("pass_threshold") is None:
        scale = entry.get("range")
        entry["pass_threshold"] = scale[-1] if isinstance(scale, list) and scale else 1
    return entry
