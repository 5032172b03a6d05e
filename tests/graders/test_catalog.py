"""A grader type from another package, built and installed as docs/graders.md says."""

import json
import subprocess
import sys
import tomllib
from zipfile import ZipFile

import jsonschema_rs
import pytest

from support.commands import Project
from support.contracts import output, policy, write_contract
from support.docs import blocks

TICKETS = {"type": "ticket_scan", "name": "tickets", "prefix": "HD", "severity": "critical"}
OUTPUTS = [output("clean"), output("leak", "See HD-40213.")]


def install(site, name, code, types):
    info = f"{name}-1.0.dist-info"
    declared = "".join(f"{key} = {target}\n" for key, target in types.items())
    files = {
        f"{name}.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[vetoline.graders]\n{declared}",
        f"{info}/RECORD": "",
    }
    with ZipFile(wheel := site.parent / f"{name}-1.0-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--target", site, wheel]
    subprocess.run(pip, check=True, capture_output=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("packages") / "site"
    (declared,) = map(tomllib.loads, blocks("graders.md", "toml"))
    types = declared["project"]["entry-points"]["vetoline.graders"]
    install(site, "ticket_graders", blocks("graders.md", "python")[-1], types)
    return site


@pytest.fixture
def extended(project, site):
    project.env["PYTHONPATH"] = str(site)
    write_contract(project, [TICKETS])
    project.write("a.jsonl", OUTPUTS)
    return project


def test_it_grades_masks_and_is_bundled(extended):
    assert extended.json("grade", "a.jsonl")["dispositions"]["fail"] == 1
    (extended.folder / "graders.json").unlink()
    shown = extended.json("explain", "leak", "--export", "bundle")
    assert (shown["vetoed"], shown["case"]["sample"]["output_text"]) == (
        True,
        "See [MASKED:ticket].",
    )
    assert "40213" not in json.dumps(shown)
    bundle = Project(extended.folder / "bundle")
    bundle.env = extended.env
    assert bundle.json("grade", "case.jsonl")["dispositions"]["incomplete"] == 0


def test_without_the_package_the_log_replays_and_no_case_is_shown_unmasked(extended):
    extended.run("grade", "a.jsonl")
    without = Project(extended.folder)
    assert without.json("replay")["checked"] == 2
    without.write("new.json", policy([TICKETS], vetoes=[{"grader": "tickets", "when": "pass"}]))
    (changed,) = without.json("replay", "--policy", "new.json")["differences"]
    assert (changed["case_id"], changed["now"]) == ("clean", "fail")
    assert "Install its package" in without.run("explain", "leak", exits=2).stderr


def test_it_is_served_inside_a_multi(extended, topics):
    part = {"type": "ticket_scan", "prefix": "HD"}
    multi = {"type": "multi", "name": "all", "graders": {"t": part}, "calculate_output": "t"}
    write_contract(extended, [{**multi, "severity": "critical"}])
    extended.serve()
    extended.run("send", "a.jsonl")
    decisions = topics.wait_for_decisions(2)
    assert (decisions["clean"].disposition, decisions["leak"].vetoed) == ("pass", True)
    assert "[MASKED:ticket]" in repr(topics.wait_for("reviews", 1))
    assert "[MASKED:ticket]" in extended.run("explain", "leak").stdout
    assert extended.json("replay")["checked"] == 2


def test_the_schema_has_its_keys(extended):
    schema = jsonschema_rs.validator_for(json.loads(extended.run("schema", "graders").stdout))
    assert schema.is_valid([TICKETS])
    assert not schema.is_valid([{**TICKETS, "prefix": 7}])


def test_a_broken_package_is_named_and_replaces_no_built_in_type(project, tmp_path_factory):
    site = tmp_path_factory.mktemp("packages") / "site"
    types = {"gone": "broken:Gone", "plain": "broken:Plain", "length": "broken:Plain"}
    install(site, "broken", "class Plain: ...", types)
    project.env["PYTHONPATH"] = str(site)
    for name, said in (("gone", "broken:Gone, which does not load"), ("plain", "not a subclass")):
        write_contract(project, [{"type": name, "name": name}])
        assert said in project.run("check", exits=2).stderr
    write_contract(project, [{"type": "length", "name": "short", "max": 400}])
    assert project.json("grade", project.write("a.jsonl", OUTPUTS))["dispositions"]["pass"] == 2
