"""Small invented inputs that are easy to misread, each with its graders and its right result."""

import json
import random
import string
from pathlib import Path

import pytest
from click.testing import CliRunner

from support.commands import json_lines
from vetoline.cli.main import vetoline
from vetoline.schemas.errors import UserError

FOLDER = Path(__file__).parent / "hard_inputs"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
_LETTERS = "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=60))
# The files hold no credential, so that no scanner objects to them.
MADE_UP = {
    "@TOKEN_START@": "ghp_" + _LETTERS[:16],
    "@TOKEN_END@": _LETTERS[16:36],
    "@PASSWORD@": _LETTERS[36:52],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_hard_input_gets_its_right_result(name, tmp_path, monkeypatch):
    entry, data = EXPECTED[name], (FOLDER / name).read_bytes()
    for placeholder, value in MADE_UP.items():
        data = data.replace(placeholder.encode(), value.encode())
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(data)
    Path("graders.json").write_text(json.dumps(entry["graders"]))
    arguments = ["grade", name, "--out", "out.jsonl", *entry.get("options", [])]
    done = CliRunner().invoke(vetoline, arguments)
    if not entry["right"]:
        assert done.exit_code == 2 or isinstance(done.exception, UserError)
        return
    decisions = json_lines(Path("out.jsonl").read_text())
    for decision, right in zip(decisions, entry["right"], strict=True):
        got = "veto" if decision["vetoed"] else decision["disposition"]
        assert got != right[4:] if right.startswith("not ") else got == right
