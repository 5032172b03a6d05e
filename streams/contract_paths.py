"""Finds the graders and policy files that were not named. It loads nothing, so it is quick."""

from pathlib import Path

from ..schemas.errors import UserError

_SUFFIXES = (".json", ".yaml", ".yml")


def graders_here() -> Path | None:
    return _only(_found(Path(), "graders"), "graders")


def policy_of(graders: Path | None) -> Path | None:
    """The one beside these graders, or in the working folder."""
    return _only([*_policies_beside(graders), *_found(Path(), "policy")], "policy")


def new_policy_of(new_graders: Path, present: Path | None) -> Path | None:
    return _only([*_policies_beside(new_graders), *filter(None, [present])], "new-policy")


def _found(folder: Path, stem: str) -> list[Path]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return [
        path for path in paths if path.stem.lower() == stem and path.suffix.lower() in _SUFFIXES
    ]


def _policies_beside(graders: Path | None) -> list[Path]:
    return _found(graders.parent, "policy") if graders else []


def _only(candidates: list[Path], option: str) -> Path | None:
    found = list({path.resolve(): path for path in candidates}.values())
    if len(found) > 1:
        where = "are here" if found[0].parent == found[1].parent == Path() else "could be meant"
        raise UserError(f"Both {found[0]} and {found[1]} {where}. Choose one with --{option}.")
    return found[0] if found else None
