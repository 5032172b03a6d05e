import json
import re
from pathlib import Path

import jsonschema_rs
import pytest

from vetoline.cli.file_schemas import graders_schema, policy_schema
from vetoline.graders.config import read_document
from vetoline.graders.yamltext import parse_yaml

ROOT = Path(__file__).parents[2]
GRADERS = jsonschema_rs.validator_for(json.loads(json.dumps(graders_schema())))
POLICY = jsonschema_rs.validator_for(json.loads(json.dumps(policy_schema())))


@pytest.mark.parametrize("kind", ["graders", "policy"])
def test_the_published_schema_is_current(kind, project):
    """To mend it: vetoline schema KIND > docs/schemas/KIND.schema.json"""
    published = (ROOT / f"docs/schemas/{kind}.schema.json").read_text(encoding="utf-8")
    assert project.run("schema", kind).stdout == published


def test_the_starters_files_fit():
    for name in ("graders.yaml", "graders-checks.yaml"):
        GRADERS.validate(read_document(ROOT / "cli/starter" / name))
    for name in ("policy.json", "policy-checks.json"):
        POLICY.validate(read_document(ROOT / "cli/starter" / name))


@pytest.mark.parametrize("page", ["graders.md", "judges.md", "masking.md"])
def test_the_manuals_graders_fit(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    examples = re.findall(r"```yaml\n(- type.*?)```", text, re.DOTALL)
    assert examples
    for example in examples:
        GRADERS.validate(parse_yaml(example))


def test_slips_do_not_fit():
    assert not GRADERS.is_valid([{"type": "lenght", "name": "n"}])
    assert not GRADERS.is_valid([{"type": "length", "name": "n", "pattern": "a"}])
    assert not POLICY.is_valid({"policyId": "p", "vetos": []})
