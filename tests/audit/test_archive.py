"""A store's archive."""

import json
import os
import shutil

import pytest

from support.auditing import all_records
from support.commands import Project, json_lines
from support.contracts import CHECKS, output, write_contract
from vetoline.schemas.errors import UserError

GRADES = "grades/0001-000000000000.avro"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.avro")}


@pytest.fixture(scope="module")
def archived_once(graded_once, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("archived"))
    project.run("archive", "kept", "--store", graded_once / ".vetoline")
    return project.folder / "kept"


@pytest.fixture
def kept(graded, archived_once):
    return shutil.copytree(archived_once, graded.folder / "kept")


def test_an_archive_grows_by_new_files_and_holds_what_the_store_does(graded, kept):
    first = contents(kept)
    signed = ("--owner", "support-lead", "--reason", "Fine", "--evidence", "T-1")
    graded.run("override", "long", "--to", "pass", *signed)
    write_contract(graded, CHECKS)
    odd = {**output("odd", "nul \0, half \ud83c"), "item": {"n": 7000000000000000001 * 10**6}}
    graded.run("grade", graded.write("b.jsonl", f"{json.dumps(odd)}\n{{broken"), exits=3)

    added = graded.json("archive", "kept")
    assert (added["added"]["dispositions"], added["added"]["dead-letters"]) == (2, 1)
    assert first.items() < contents(kept).items()
    assert all_records(kept) == all_records(graded.folder / ".vetoline")
    again = graded.json("archive", "kept")
    assert (again["files"], again["digest"]) == (0, added["digest"])
    assert json.loads((kept / "manifest.json").read_text())["digest"] == added["digest"]


def test_commands_that_read_open_it_and_those_that_write_refuse_it(graded, kept):
    graded.env["VETOLINE_STORE"] = "kept"
    before = contents(kept)
    explained = graded.json("explain", "curt")
    assert explained == graded.json("explain", "curt", "--store", ".vetoline")
    assert graded.json("replay")["checked"] == 4
    assert graded.json("replay", "--policy", "policy.json")["recorded"] == 0
    assert len(json_lines(graded.run("tail", "cases", "--from-start").stdout)) == 4
    assert "read-only" in graded.run("grade", "a.jsonl", exits=2).stderr
    assert "read-only" in graded.run("retry", exits=2).stderr
    assert contents(kept) == before
    assert not (kept / "store.sqlite").exists()


def flipped(data):
    return data[:-40] + bytes([data[-40] ^ 1]) + data[-39:]


def without_grades(data):
    manifest = json.loads(data)
    files = [one for one in manifest["files"] if one["topic"] != "grades"]
    return json.dumps({**manifest, "files": files}).encode()


@pytest.mark.parametrize(
    ("name", "change", "told"),
    [
        (GRADES, flipped, f"{GRADES} has changed"),
        (GRADES, lambda data: data + b"\0", f"{GRADES} has changed"),
        (GRADES, lambda data: data[:-1], f"{GRADES} is cut"),
        (GRADES, None, f"{GRADES} is missing"),
        ("manifest.json", without_grades, "manifest.json is cut or has changed"),
        ("manifest.json", lambda data: data[:200], "manifest.json is cut or has changed"),
        ("manifest.json", lambda data: b"", "manifest.json is cut or has changed"),
        ("manifest.json", None, "manifest.json is missing"),
        ("manifest.json", lambda data: data.replace(b'"format": 1', b'"format": 2'), "newer"),
    ],
)
def test_a_changed_cut_or_missing_file_is_detected(kept, name, change, told):
    path = kept / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(UserError, match=told):
        all_records(kept)


def test_a_damaged_archive_is_neither_read_nor_added_to(graded, kept):
    (kept / GRADES).unlink()
    assert "is missing" in graded.run("replay", "--store", "kept", exits=2).stderr
    assert "is missing" in graded.run("archive", "kept", exits=2).stderr


def test_files_that_a_killed_run_left_are_not_read_and_are_written_again(graded, kept):
    write_contract(graded, CHECKS)
    graded.run("grade", "a.jsonl")
    before = all_records(kept)
    (kept / "grades/0002-000000000000.avro").write_bytes(b"half")
    assert all_records(kept) == before
    graded.run("archive", "kept")
    assert all_records(kept) == all_records(graded.folder / ".vetoline")


def test_it_goes_into_no_other_source_s_archive_or_folder(graded, kept):
    write_contract(graded, CHECKS)
    graded.run("grade", "a.jsonl", "--store", "other")
    assert "another store" in graded.run("archive", "kept", "--store", "other", exits=2).stderr
    assert "other files" in graded.run("archive", ".", exits=2).stderr


def test_a_copy_of_its_store_that_went_its_own_way_is_another_source(graded, kept):
    shutil.copytree(graded.folder / ".vetoline", graded.folder / "copy")
    write_contract(graded, CHECKS)
    graded.write("b.jsonl", [output(f"c{n}", "word " * 90) for n in range(2000)])
    for store in (".vetoline", "copy"):
        graded.run("grade", "b.jsonl", "--store", store)
    graded.run("archive", "kept")
    assert "another store" in graded.run("archive", "kept", "--store", "copy", exits=2).stderr


def test_a_store_and_an_archive_are_private_whatever_the_umask(project):
    write_contract(project, CHECKS)
    project.write("a.jsonl", [output("ok")])
    (project.folder / "kept").mkdir(mode=0o755)
    umask = os.umask(0)
    try:
        project.run("grade", "a.jsonl", "--store", "deep/store")
        project.run("archive", "kept", "--store", "deep/store")
    finally:
        os.umask(umask)
    tops = [project.folder / "deep", project.folder / "kept"]
    made = [path for top in tops for path in (top, *top.rglob("*"))]
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in made}
    assert modes == {(True, 0o700), (False, 0o600)}
