"""A small contract and its traffic, for tests of whole flows."""

from pathlib import Path

from vetoline.graders.loading import build_graders
from vetoline.policy.contract import Contract
from vetoline.streams.contract_files import policy_file

CHECKS = [
    {"type": "secret_scan", "name": "secret_scan", "severity": "critical", "owner": "security"},
    {"type": "length", "name": "brevity", "max": 400},
]
JUDGES = [
    {"type": "label_model", "name": name, "model": "judge", "rubric": f"The output is {name}."}
    for name in ("grounded", "helpful")
]


def output(id, text=None, **fields):
    text = f"Answer {id}." if text is None else text
    return {"id": id, "item": {"question": "Why?"}, "sample": {"output_text": text}, **fields}


def policy(graders, **keys):
    """A policy file that requires these graders, but for any that `keys` make optional."""
    names = [g["name"] for g in graders if g["name"] not in keys.get("optionalGraders", ())]
    return {"policyId": "test", "requiredGraders": names, **keys}


def contract(graders, **keys):
    return Contract(build_graders(graders, Path()), policy_file(policy(graders, **keys), Path()))


def write_contract(project, graders, **keys):
    project.write("graders.json", graders)
    project.write("policy.json", policy(graders, **keys))
