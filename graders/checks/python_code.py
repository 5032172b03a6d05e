"""Reads a `python` grader's code at load, without running any of it."""

import ast
from collections.abc import Iterator
from importlib.util import decode_source, find_spec
from pathlib import Path
from typing import NamedTuple

from ...schemas.errors import did_you_mean
from ..config import SettingError

SOURCE_FILE = "<source>"


class Code(NamedTuple):
    # None for `source`.
    module: str | None
    function: str
    # The text of the code and of the files beside it that it imports, by relative path.
    files: dict[str, str]


def from_source(source: str, folder: Path) -> Code:
    _check_defines(_parse(source, SOURCE_FILE), "grade", folder)
    return Code(None, "grade", _with_imports({SOURCE_FILE: source}, folder))


def from_import_path(path: str, folder: Path) -> Code:
    """`rules.refunds:grade`, `rules.refunds.grade` or `rules/refunds.py:grade`."""
    module, _, function = path.rpartition(":" if ":" in path else ".")
    module = module.removeprefix("./").removesuffix(".py").replace("/", ".")
    if not all(module.split(".")) or not function.isidentifier():
        raise SettingError("", 'expected "module:function", within the graders file\'s folder.')
    files = list(_files_of(module, folder))
    stem = module.replace(".", "/")
    if not files or files[-1] not in (f"{stem}.py", f"{stem}/__init__.py"):
        raise SettingError("", f"there is no {stem}.py beside the graders file.")
    texts = _with_imports({file: _read(file, folder) for file in files}, folder)
    _check_defines(_parse(texts[files[-1]], files[-1]), function, folder)
    return Code(module, function, texts)


def _check_defines(tree: ast.Module, function: str, folder: Path) -> None:
    names = [
        node.id if isinstance(node, ast.Name) else getattr(node, "asname", None) or node.name
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.alias)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    ]
    if function not in names and "*" not in names:
        near = did_you_mean(function, names)
        raise SettingError("", f"the code does not define {function}(sample, item).{near}")
    for node in tree.body:
        for module in _imported(node, []):
            top = module.partition(".")[0]
            is_local = (folder / top).is_dir() or (folder / f"{top}.py").is_file()
            if not getattr(node, "level", 0) and not is_local and find_spec(top) is None:
                raise SettingError("", f'it imports "{top}". Install that beside vetoline.')


def _with_imports(files: dict[str, str], folder: Path) -> dict[str, str]:
    waiting = list(files)
    while waiting:
        file = waiting.pop()
        for node in ast.walk(_parse(files[file], file)):
            for module in _imported(node, file.split("/")[:-1]):
                for found in _files_of(module, folder):
                    if found not in files:
                        files[found] = _read(found, folder)
                        waiting.append(found)
    return files


def _imported(node: ast.AST, package: list[str]) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    base = package[: len(package) - node.level + 1] if node.level else []
    return [".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names]


def _files_of(module: str, folder: Path) -> Iterator[str]:
    """The files under `folder` that importing `module` would run, outermost first."""
    parts = module.split(".")
    for depth in range(1, len(parts) + 1):
        stem = "/".join(parts[:depth])
        yield from (f for f in (f"{stem}/__init__.py", f"{stem}.py") if (folder / f).is_file())


def _read(file: str, folder: Path) -> str:
    try:
        return decode_source((folder / file).read_bytes())
    except OSError as error:
        raise SettingError("", f"{file}: {error.strerror}.") from None
    except (SyntaxError, UnicodeDecodeError):
        raise SettingError("", f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def _parse(text: str, file: str) -> ast.Module:
    try:
        return ast.parse(text, file)
    except (SyntaxError, ValueError) as error:
        line, problem = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise SettingError("", f"{file}, line {line}: not valid Python: {problem}.") from None
