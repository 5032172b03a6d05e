"""The folders depend on each other in one direction, and the pure ones stay pure."""

import ast
import tomllib
from pathlib import Path

import click
import pytest

from vetoline.cli.main import COMMANDS, vetoline

ROOT = Path(__file__).parent.parent
FOLDERS = [
    "schemas",
    "readers",
    "graders",
    "policy",
    "streams",
    "analytics",
    "reporting",
    "review",
    "audit",
    "quality",
    "api",
    "console",
    "cli",
]


def imports_in(folder):
    """(file, dotted name) for each import, with relative ones made absolute."""
    for path in (ROOT / folder).rglob("*.py"):
        package = ["vetoline", *path.relative_to(ROOT).parent.parts]
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else []
                module = [*base, *filter(None, [node.module])]
                yield from ((path, ".".join([*module, alias.name])) for alias in node.names)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_none_above_it(folder):
    above = tuple(f"vetoline.{name}." for name in FOLDERS[FOLDERS.index(folder) + 1 :])
    assert [found for found in imports_in(folder) if found[1].startswith(above)] == []


def test_the_policy_has_no_clock_or_io():
    impure = ("asyncio", "os", "pathlib", "random", "sqlite3", "time", "datetime")
    assert [found for found in imports_in("policy") if found[1].split(".")[0] in impure] == []


def test_one_module_alone_knows_faust():
    knowing = {
        path.name
        for folder in FOLDERS
        for path, name in imports_in(folder)
        if name.split(".")[0] == "faust"
    }
    assert knowing == {"batches.py"}


def test_every_folder_is_shipped():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    assert setuptools["package-dir"] == {f"vetoline.{folder}": folder for folder in FOLDERS}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example_in_its_help(name):
    command = vetoline.get_command(click.Context(vetoline), name)
    assert f"vetoline {name}" in command.help.partition("Example")[2]


def test_the_image_is_given_every_folder():
    assert {f"!{folder}" for folder in FOLDERS} <= set((ROOT / ".dockerignore").read_text().split())
