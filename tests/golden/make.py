"""Makes one set of golden files with this release: `python tests/golden/make.py v1`.

A set stands for what users have on their disks. Once it is released, never make it again: add a
new one beside it when a stored format changes.
"""

import gzip
import json
import shutil
import sys
import tempfile
from pathlib import Path

import msgspec
from msgspec import inspect as shapes

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from support.commands import Project  # noqa: E402
from support.judge_server import JudgeServer, failure, verdict  # noqa: E402
from vetoline.schemas import codec  # noqa: E402
from vetoline.schemas.topics import RECORD_TYPES  # noqa: E402


def example(shape, name=""):
    """A value with every field filled, and each text different."""
    match shape:
        case shapes.StructType():
            return {field.name: example(field.type, field.name) for field in shape.fields}
        case shapes.DictType(value_type=shapes.AnyType()):
            return {name: [7000000000000000001, 0.5, None, True, "Пловдив"]}
        case shapes.DictType():
            return {name: example(shape.value_type, name)}
        case shapes.ListType():
            return [example(shape.item_type, name)]
        case shapes.UnionType():
            return example(next(t for t in shape.types if not isinstance(t, shapes.NoneType)), name)
        case shapes.LiteralType():
            return shape.values[-1]
        case shapes.StrType():
            return f"{name} é"
        case _:
            return {shapes.IntType: len(name), shapes.FloatType: 0.25}.get(type(shape), True)


def records():
    for name, kind in RECORD_TYPES.items():
        fields = example(shapes.type_info(kind))
        avro = codec.encode(msgspec.convert(fields, kind)).hex()
        yield {"record": name, "avro": avro, "fields": fields}


def outage(request):
    if "postage" in request.text and "helpful" in request.labels:
        return failure(400)
    return (
        verdict("ungrounded")
        if "sleeping" in request.text and "grounded" in request.labels
        else None
    )


def make_history(project, judge):
    """Two runs, with vetoes, an outage and its retry, an override, a dead letter and shadows."""
    project.run("init")
    checks = ("--graders", "graders-checks.yaml", "--policy", "policy-checks.json")
    project.run("grade", "traffic.jsonl", *checks, exits=3)
    lines = (project.folder / "traffic.jsonl").read_text().splitlines()
    project.write("more.jsonl", "\n".join([*lines[8:], '{"reply": "Yes."}', "{broken"]))
    judge.script = outage
    project.run("grade", "more.jsonl", exits=3)
    judge.script = None
    project.run("retry", "unknown-rule")
    project.run("retry", "--dead-letters", "--map", "output=reply", exits=3)
    signed = ("--owner", "support-lead", "--reason", "A revoked key", "--evidence", "SEC-142")
    project.run("override", "leaked-key", "--to", "pass", *signed)
    project.run("replay", "--policy", project.write("lax.json", {"policyId": "lax"}))
    project.run("archive", "archive")


def main(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    lines = (json.dumps(one, ensure_ascii=False) + "\n" for one in records())
    (folder / "records.jsonl").write_text("".join(lines), encoding="utf-8")
    with tempfile.TemporaryDirectory() as scratch, JudgeServer() as judge:
        project = Project(scratch)
        project.use_judge(judge)
        make_history(project, judge)
        store = (project.folder / ".vetoline" / "store.sqlite").read_bytes()
        (folder / "store.sqlite.gz").write_bytes(gzip.compress(store, mtime=0))
        shutil.copytree(project.folder / "archive", folder / "archive")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].removeprefix("v").isdecimal():
        sys.exit(__doc__)
    main(HERE / sys.argv[1])
