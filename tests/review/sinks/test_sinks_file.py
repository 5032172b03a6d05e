import json
import sys
from types import ModuleType

import pytest

from support.contracts import CHECKS, contract, write_contract
from support.docs import blocks
from support.sinks import Feeder, review
from vetoline.review.sinks.loading import TYPES, load_sinks
from vetoline.schemas.errors import UserError

POLICY = contract(CHECKS, routes=[{"route": "legal", "slices": {"topic": ["law"]}}]).file
SLACK = {"type": "slack", "name": "a", "routes": ["legal"], "url_env": "SLACK_URL"}
HOOK = {"type": "webhook", "name": "b", "alerts": True, "secret_env": "SECRET"}


def test_the_manuals_file_has_every_type_and_loads_without_its_secrets(tmp_path):
    (path := tmp_path / "sinks.yaml").write_text(blocks("sinks.md", "yaml")[0])
    assert {sink.settings.type for sink in load_sinks(path, POLICY)} == set(TYPES)


@pytest.mark.parametrize(
    ("sinks", "said"),
    [
        ([], "one or more sinks"),
        ([{**SLACK, "type": "slak"}], 'Did you mean "slack"'),
        ([{**SLACK, "route": "legal"}], '"routes"'),
        ([{**SLACK, "routes": ["veto"]}], r'\[0\].routes\[0\].*Did you mean "vetoes"'),
        ([{**SLACK, "routes": []}], "would be sent nothing"),
        ([{**SLACK, "name": "on call"}], "letters, digits"),
        ([SLACK, SLACK], "used twice"),
        ([{**SLACK, "url_env": "https://chat.example/hunter2"}], "name of an environment variable"),
        ([SLACK, {**SLACK, "name": "b", "routes": ["audit"]}], "show its readers the verdicts"),
        ([HOOK], '"url" or "url_env"'),
        ([{**HOOK, "url": "tickets.example"}], "expected a URL"),
        ([{**HOOK, "url": "https://me:hunter2@tickets.example"}], "holds a login"),
        ([{"type": "otlp", "name": "c", "url": "http://c", "routes": ["audit"]}], "is a verdict"),
    ],
)
def test_a_slip_is_named_with_its_place_and_shows_no_secret(tmp_path, sinks, said):
    (path := tmp_path / "sinks.json").write_text(json.dumps(sinks))
    with pytest.raises(UserError, match=f"sinks.json: .*{said}") as raised:
        load_sinks(path, POLICY)
    assert "hunter2" not in str(raised.value)


def test_serve_names_a_missing_file_or_secret_before_it_needs_a_broker(project):
    write_contract(project, CHECKS)
    assert "--sinks" in project.run("serve", "--role", "sinks", exits=2).stderr
    sinks = project.write("sinks.json", [{**SLACK, "routes": ["vetoes"]}])
    assert "needs SLACK_URL" in project.run("serve", "--sinks", sinks, exits=2).stderr


def test_the_manuals_new_sink_is_one_file_and_one_line(project, receiver, monkeypatch):
    module = ModuleType("vetoline.review.sinks.chat")
    module.__package__ = "vetoline.review.sinks"
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(blocks("../CONTRIBUTING.md", "python")[-1], module.__dict__)
    (line,) = json.loads("{" + blocks("../CONTRIBUTING.md", "text")[0].strip(",\n") + "}").items()
    monkeypatch.setitem(TYPES, *line)
    assert Feeder("chat", routes=["vetoes"], url_env="HOOK_URL").send(review()) == {}
    assert receiver.requests[0].json["text"].startswith("open: c-1\nDisposition: fail (vetoed)")
    chat = {"type": "chat", "name": "a", "routes": ["vetoes"], "url_env": "HOOK_URL"}
    for wrong, problem in (
        ({"url_env": f"{receiver.url}/hunter2"}, "name of an environment variable"),
        ({"routes": ["vetoes", "audit"]}, "a sink of its own"),
    ):
        with pytest.raises(UserError, match=problem):
            load_sinks(project.folder / project.write("sinks.json", [chat | wrong]))
