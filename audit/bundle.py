"""One case as a folder that another engineer can grade. All of it is masked."""

import re
from importlib.metadata import version
from pathlib import Path

import msgspec

from ..graders.masking import MARKER
from ..graders.objections import with_masked_findings
from ..policy.logged import logged_file
from ..review.history import History
from ..schemas import jsontext
from ..schemas.cases import as_output
from ..schemas.erasures import is_erased
from ..schemas.errors import UserError
from ..schemas.jsontext import Json, JsonObject
from ..streams.private_files import make_private_folder, new_file
from .explanation import explain

FORMAT = 1

_README = """\
# One case from vetoline

| File | Holds |
|---|---|
| `case.jsonl` | The case: its item and its sample |
| `graders.json`, `policy.json` | The graders and the policy, as they were logged |
| `decision.json` | Each revision; what each grader saw; each judge's prompt and answer; versions |

Read `graders.json` and any `.py` file before you run them: they are code, and say where your API
key goes.
Then, in this folder:

    vetoline grade case.jsonl --out again.jsonl

Secrets and scanned personal data are replaced by markers such as `[MASKED:email]`. A scan still
fails on the markers that `sample.masked_findings` names. Any other grader sees only the marker,
and one whose definition was masked has another version.
`masked` in `decision.json` lists the markers.
"""
# A name from the log must not lead out of the folder.
_IS_SAFE = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*").fullmatch
# The other keys of a policy shape no decision, and could sample the case out or name a file.
_DECIDING = (
    *("policyId", "requiredGraders", "optionalGraders", "vetoes", "reviewRules"),
    *("aggregate", "routes", "timeoutSeconds"),
)


def write_bundle(history: History, folder: Path) -> list[str]:
    """Write the folder, and return the kinds of text that are masked in its case and settings."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is taken. Name a new or empty folder.")
    decision, masker = history.decision, history.masker
    if history.case is None and is_erased(decision):
        raise UserError("This case was erased, so there is nothing to export.")
    if history.case is None:
        raise UserError("Retention has removed this case. Export it from an archive, with --store.")
    logged_policy = history.definitions.get((decision.policy.id, decision.policy.digest))
    if logged_policy is None:
        raise _no_definition(decision.policy.id)
    graders, code = [], {}
    for grade in decision.grades:
        if (spec := history.spec_of(grade)) is None:
            raise _no_definition(grade.grader)
        graders.append({**spec.settings, "severity": grade.severity})
        code |= {name: masker.text(t).encode() for name, t in spec.files.items() if _IS_SAFE(name)}
    policy = _deciding(logged_file(logged_policy))
    masker = masker.for_case(history.case)
    case, graders, policy = masker.value([as_output(history.case), graders, policy])
    case = {**case, "sample": with_masked_findings(case["sample"], decision.grades)}
    masked = sorted(set(MARKER.findall(jsontext.as_text([case, graders, policy]))))
    about = {"format": FORMAT, "vetoline": version("vetoline"), "masked": masked}
    files = {
        **code,
        "README.md": _README.encode(),
        "case.jsonl": jsontext.dumps(case) + b"\n",
        "graders.json": _indented(graders),
        "policy.json": _indented(policy),
        "decision.json": _indented({**about, **explain(history).as_json()}),
    }
    for name, content in files.items():
        make_private_folder((folder / name).parent)
        with new_file(folder / name) as file:
            file.write(content)
    return masked


def _no_definition(name: str) -> UserError:
    return UserError(
        f"The log no longer has the definition of {name}. Export from an archive, with --store."
    )


def _deciding(file: JsonObject) -> JsonObject:
    audit_rate = file.get("sampling", {}).get("auditRate")
    sampling = {"sampling": {"auditRate": audit_rate}} if audit_rate else {}
    return {key: file[key] for key in _DECIDING if key in file} | sampling


def _indented(value: Json) -> bytes:
    return msgspec.json.format(jsontext.dumps(value), indent=2) + b"\n"
