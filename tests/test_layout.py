"""The folders depend on each other in one direction, and a name has one meaning."""

import ast
import re
import sys
import tomllib
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import click
import pytest

from vetoline.cli.main import COMMANDS, vetoline

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
# Each imports only from those before it.
FOLDERS = [
    *("schemas", "readers", "graders", "policy", "streams", "analytics", "reporting"),
    *("review", "audit", "quality", "api", "console", "cli"),
]
PATHS = {
    ".".join(["vetoline", *path.relative_to(ROOT).with_suffix("").parts]): path
    for folder in FOLDERS
    for path in sorted((ROOT / folder).rglob("*.py"))
    if "starter" not in path.parts
}


@cache
def nodes_of(module):
    return list(ast.walk(ast.parse(PATHS[module].read_bytes())))


def names_imported(nodes, package):
    """Wherever they are: at the top, inside functions, or under TYPE_CHECKING."""
    for node in nodes:
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
            # As `pkgutil.resolve_name` takes it.
            case ast.Constant(value=str(text)) if re.fullmatch(r"vetoline\.[\w.]+:\w+", text):
                yield text.partition(":")[0]
            case ast.Call(func=ast.Name("import_module") | ast.Attribute(attr="import_module")):
                yield from modules_matching(node.args[0], package)


def modules_matching(argument, package):
    """Every module that this argument of `import_module` could name."""
    parts = argument.values if isinstance(argument, ast.JoinedStr) else [argument]
    name = "".join(part.value if isinstance(part, ast.Constant) else "*" for part in parts)
    pattern = re.escape(resolve_name(name, package)).replace(r"\*", r"\w+")
    return [module for module in PATHS if re.fullmatch(pattern, module)]


def own_module(name):
    """The module that holds this name. A package's own code is `package.__init__`."""
    while name not in PATHS and f"{name}.__init__" not in PATHS and "." in name:
        name = name.rpartition(".")[0]
    return next((one for one in (name, f"{name}.__init__") if one in PATHS), None)


@cache
def imports_of(module):
    return set(names_imported(nodes_of(module), module.rpartition(".")[0]))


def own_imports():
    return [
        (module, target)
        for module in PATHS
        for target in map(own_module, imports_of(module))
        if target not in (None, module)
    ]


def libraries_of(module):
    return {name.partition(".")[0] for name in imports_of(module)} - {"vetoline"}


def cycle_in(imports):
    """An import counts between the two modules or packages at which its ends part ways."""
    graph = defaultdict(set)
    for importer, target in imports:
        ends = importer.split("."), target.split(".")
        depth = next(n for n, (a, b) in enumerate(zip(*ends, strict=False), 1) if a != b)
        graph[".".join(ends[0][:depth])].add(".".join(ends[1][:depth]))
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_a_folder_imports_only_from_those_before_it():
    def place(module):
        return FOLDERS.index(module.split(".")[1])

    assert [(a, b) for a, b in own_imports() if place(a) < place(b)] == []


def test_no_two_modules_or_packages_import_each_other():
    assert cycle_in(own_imports()) == []


def test_a_cycle_is_found_at_any_depth_and_by_any_kind_of_import():
    assert cycle_in([("v.a.x", "v.b.y"), ("v.b.z", "v.a.w")])
    assert cycle_in([("v.a.x", "v.a.y"), ("v.a.y", "v.a.z"), ("v.a.z", "v.a.x")])
    assert not cycle_in([("v.a.x", "v.b.y"), ("v.b.y", "v.b.z")])
    for source in (
        "def f():\n    from .commands import tail",
        "if TYPE_CHECKING:\n    import vetoline.cli.commands.tail",
        "import_module(f'.commands.{name}', __package__)",
        "TYPES = {'tail': 'vetoline.cli.commands.tail:tail'}",
    ):
        names = names_imported(ast.walk(ast.parse(source)), "vetoline.cli")
        assert "vetoline.cli.commands.tail" in map(own_module, names), source


def test_a_class_name_has_one_meaning():
    modules = defaultdict(list)
    for module in PATHS:
        for node in ast.parse(PATHS[module].read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                modules[node.name.lstrip("_")].append(module)
    assert {name: where for name, where in modules.items() if len(where) > 1} == {}


def test_the_policy_has_no_clock_or_io():
    impure = {"asyncio", "os", "pathlib", "random", "sqlite3", "time", "datetime"}
    assert [m for m in PATHS if m.startswith("vetoline.policy") and libraries_of(m) & impure] == []


def test_one_module_alone_knows_faust():
    assert [m for m in PATHS if "faust" in libraries_of(m)] == ["vetoline.streams.kafka.batches"]


def test_every_library_that_is_imported_is_declared():
    def canonical(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-").replace(".", "-")

    extras = PROJECT["project"]["optional-dependencies"]
    optional = [one for name, extra in extras.items() if name != "dev" for one in extra]
    declared = set(map(canonical, PROJECT["project"]["dependencies"] + optional))
    imported = {name for module in PATHS for name in libraries_of(module)}
    providers = packages_distributions()
    undeclared = [
        name
        for name in imported - sys.stdlib_module_names
        if not declared & set(map(canonical, providers.get(name, [name])))
    ]
    assert undeclared == []


def test_every_folder_is_shipped_and_given_to_the_image():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(FOLDERS)
    shipped = PROJECT["tool"]["setuptools"]["package-dir"]
    assert shipped == {f"vetoline.{folder}": folder for folder in FOLDERS}
    assert {f"!{folder}" for folder in FOLDERS} <= set((ROOT / ".dockerignore").read_text().split())


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example_in_its_help(name):
    command = vetoline.get_command(click.Context(vetoline), name)
    assert f"vetoline {name}" in command.help.partition("Example")[2]
