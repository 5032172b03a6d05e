"""What earlier releases stored can still be read, and still proves its decisions."""

import gzip
import json
import shutil
from pathlib import Path

import msgspec
import pytest

from support.auditing import all_records
from support.commands import json_lines
from vetoline.schemas import avsc, codec
from vetoline.schemas.topics import RECORD_TYPES

SETS = sorted(Path(__file__).parent.glob("v[0-9]*"))
RECORDS = [
    pytest.param(line, id=f"{folder.name}-{line['record']}")
    for folder in SETS
    for line in json_lines((folder / "records.jsonl").read_text(encoding="utf-8"))
]


def as_then(now, then):
    """`now` without the fields that were added since `then`."""
    if isinstance(then, dict):
        return {key: as_then(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [as_then(*pair) for pair in zip(now, then, strict=True)]
    return now


def test_every_schema_has_a_golden_record():
    written = {param.values[0]["avro"][4:20] for param in RECORDS}
    assert written == json.loads(avsc.FINGERPRINTS.read_bytes()).keys()


@pytest.mark.parametrize("golden", RECORDS)
def test_a_golden_record_reads_as_it_was_written(golden):
    record = codec.decode(bytes.fromhex(golden["avro"]))
    assert as_then(msgspec.to_builtins(record), golden["fields"]) == golden["fields"]
    # As a store keeps it.
    assert msgspec.convert(golden["fields"], RECORD_TYPES[golden["record"]]) == record


@pytest.mark.parametrize("golden", SETS, ids=lambda folder: folder.name)
def test_a_golden_store_and_archive_prove_and_explain_their_decisions(project, golden):
    store, archive = project.folder / "store", project.folder / "archive"
    store.mkdir()
    (store / "store.sqlite").write_bytes(gzip.decompress((golden / "store.sqlite.gz").read_bytes()))
    shutil.copytree(golden / "archive", archive)

    records = all_records(store)
    assert records == all_records(archive)
    for folder in (store, archive):
        proof = project.json("replay", "--all-runs", "--store", folder)
        assert (proof["checked"], proof["differences"]) == (len(records["dispositions"]), [])
        case = project.json("explain", "unknown-rule", "--store", folder)
        assert [one["disposition"] for one in case["revisions"]] == ["incomplete", "pass"]
        assert "postage" in str(case["grades"][-1]["prompts"])
    assert project.json("archive", archive, "--store", store)["files"] == 0
