"""The examples of docs/live-traffic.md, and the real OpenTelemetry SDK, against a real worker."""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from support.commands import Project, clean_environment, wait_until
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.docs import blocks
from support.grading import PLANTED_KEY
from support.judge_server import JudgeServer
from support.shop_model import shop_model
from support.topics import Topics
from support.traces import TOOLS

PAGE = (Path(__file__).parents[3] / "docs" / "agents.md").read_text()
APP, POSTING, PRODUCING = blocks("live-traffic.md", "python")
(AGENT,) = blocks("agents.md", "python")
TRACED = AGENT.partition("TOOLS =")[0] + 'from app import answer\nanswer("Where is my order?")'

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

AS_LOG_EVENTS = """
from app import answer
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor

provider = LoggerProvider()
provider.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
OpenAIInstrumentor().instrument(logger_provider=provider)
answer("Is my password safe?")
"""


def model(request):
    """The application's model, and the judge."""
    if request.body["model"] == "judge":
        return None
    if "tools" in request.body:
        return shop_model(request)
    return f"Use {PLANTED_KEY}." if "password" in request.text else f"You asked: {request.text}"


class Live:
    def __init__(self, project, topics, server):
        self.project, self.topics, self.server = project, topics, server
        project.env |= topics.env
        project.use_judge(server)
        project.write("app.py", APP)
        write_contract(project, [*CHECKS, JUDGES[0], TOOLS])
        self.worker = project.serve("--http", 0, "--trace-wait", 1)
        self.url = re.search(r"Listening on (\S+)", self.worker.output)[1]

    def run(self, code, **env):
        exports = "\n".join(re.findall(r"^export (OTEL_\w+=\S+)$", PAGE, re.MULTILINE))
        own = {k: v for k, v in clean_environment().items() if not k.startswith("OTEL_")}
        own |= dict(line.split("=") for line in self._here(exports).splitlines())
        done = subprocess.run(
            [sys.executable, "-c", self._here(code)],
            cwd=self.project.folder,
            env=own | self.project.env | env,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")

    def decision_on(self, question):
        def found():
            ids = [c.id for c in self.topics.records("cases") if question in json.dumps(c.item)]
            return ids and self.topics.decisions().get(ids[0])

        return wait_until(found)

    def _here(self, text):
        cluster = self.topics.cluster
        text = text.replace("http://127.0.0.1:4318", self.url)
        text = text.replace("127.0.0.1:9092", cluster.address)
        return text.replace("vetoline.outputs", f"{cluster.prefix}.outputs")


@pytest.fixture(scope="module")
def live(broker, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("live"))
    with JudgeServer(model) as server:
        try:
            live = Live(project, Topics(broker.address), server)
            yield live
            assert live.worker.stop() == 0
        finally:
            project.close()


def test_a_ready_worker_is_healthy(live):
    with urlopen(f"{live.url}/healthz") as response:
        assert (response.status, json.load(response)) == (200, {"status": "ok"})


def test_a_port_in_use_is_named(live):
    port = live.url.rpartition(":")[2]
    assert f"port {port}" in live.project.run("serve", "--http", port, exits=2).stderr


@pytest.mark.parametrize("code", [TRACED, POSTING, PRODUCING], ids=["otel", "http", "kafka"])
def test_each_example_has_its_answer_graded(live, code):
    assert "vetoline" not in code.replace("vetoline.outputs", "")
    question = re.search(r'"([^"]+\?)"', code)[1]
    live.run(code)
    assert live.decision_on(question).disposition == "pass"
    assert any(f"You asked: {question}" in request.text for request in live.server.requests)


def test_the_manuals_agent_is_graded_turn_by_turn(live):
    live.run(AGENT + 'answer("Refund order A-2", "u-2")')
    good, skipped = (live.decision_on(f"Refund order {order}") for order in ("A-1", "A-2"))
    assert (good.disposition, skipped.vetoed, skipped.source["user_id"]) == ("pass", True, "u-2")


def test_gzipped_log_events_are_graded(live):
    env = {CAPTURE: "EVENT_ONLY", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    live.run(AS_LOG_EVENTS, **env)
    assert live.decision_on("Is my password safe?").vetoed


def test_with_capture_off_the_log_names_the_setting(live):
    live.run(TRACED, **{CAPTURE: "NO_CONTENT"})
    live.worker.wait_for(f"{CAPTURE}=SPAN_ONLY", 10)


def test_the_traced_calls_of_our_own_judges_are_not_graded(live):
    """Their prompts are sent again by a traced client, as a tracing gateway would."""
    live.project.write("a.jsonl", [output("judged")])
    live.project.run("send", "a.jsonl")
    asked = wait_until(lambda: [r for r in live.server.requests if "Answer judged" in r.text])
    before = len(live.topics.records("cases"))
    relay = f"import openai\nopenai.OpenAI().chat.completions.create(**{asked[0].body!r})\n"
    live.run(TRACED.replace('answer("Where is my order?")', relay + 'answer("And after?")'))
    live.decision_on("And after?")
    assert len(live.topics.records("cases")) == before + 1
