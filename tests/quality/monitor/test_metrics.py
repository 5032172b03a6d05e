"""`/metrics` and `/healthz`, and the rules in deploy/, with a real Prometheus."""

import asyncio
import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from prometheus_client.parser import text_string_to_metric_families

from support.commands import json_lines, wait_until
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.grading import PLANTED_KEY
from support.judge_server import verdict
from support.parts import require
from vetoline.quality.monitor.findings import FREEZING, Kind
from vetoline.streams.http.health import health_routes
from vetoline.streams.kafka.local import free_port
from vetoline.streams.kafka.worker import RoleState

ROOT = Path(__file__).parents[3]
DEPLOY, PAGE = ROOT / "deploy", (ROOT / "docs" / "monitoring.md").read_text()
DOCUMENTED = set(re.findall(r"^\| `(vetoline_\w+)`", PAGE, re.MULTILINE))
PRIVATE = "my knee operation"


def program(name):
    require(None if shutil.which(name) else name)
    return name


def get(url):
    with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
        return response.read().decode()


def samples(port):
    families = text_string_to_metric_families(get(f"http://127.0.0.1:{port}/metrics"))
    return {(s.name, *s.labels.values()): s.value for one in families for s in one.samples}


@contextmanager
def prometheus(folder, target_port):
    """With the shipped files, at a faster pace. Gives a function that runs a query."""
    config = (DEPLOY / "prometheus.yml").read_text().replace("15s", "1s")
    (folder / "prometheus.yml").write_text(config.replace(':4318"', f':{target_port}"'))
    shutil.copy(DEPLOY / "alerts.yml", folder)
    address = f"127.0.0.1:{free_port()}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command = [program("prometheus"), *options, f"--web.listen-address={address}"]

    def query(text):
        with suppress(OSError):
            reply = json.loads(get(f"http://{address}/api/v1/query?{urlencode({'query': text})}"))
            return reply["data"]["result"]

    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            yield query
        finally:
            process.kill()


def test_prometheus_scrapes_a_worker_and_its_rules_fire(project, topics, judge):
    judge.script = lambda request: verdict("fail" if "doubted" in request.text else "pass")
    graders = [CHECKS[0], *({**g, "criterion": "size"} for g in (CHECKS[1], JUDGES[0]))]
    graders[2]["price"] = {"input_per_million": 1, "output_per_million": 1}
    write_contract(project, graders)
    rows = [output("ok", PRIVATE), output("leak", PLANTED_KEY), output("split", "A doubted one.")]
    topics.put("outputs", [json.dumps(row).encode() for row in rows * 2] + [PRIVATE.encode()])
    port = free_port()
    with prometheus(project.folder, port) as query:
        worker = project.serve("--http", port, "--json")
        decisions = topics.wait_for_decisions(3)
        assert decisions["split"].routes == ["disagreements"]
        appeal = {"case_key": decisions["split"].case_key, "label": "pass", "mark": "appeal"}
        appeal["decision_id"] = decisions["split"].id
        labels = [{**appeal, "by": "lead", "criterion": name} for name in ("disposition", PRIVATE)]
        topics.put("overrides", [json.dumps(label).encode() for label in labels])
        project.run("freeze", "--owner", "support-lead", "--reason", "A drill")

        firing = 'ALERTS{alertstate="firing",alertname=~"VetolineFrozen|VetolineAlertOpen"}'
        wait_until(lambda: len(query(firing) or ()) == 2)
        (trigger_rate,) = re.findall(r"```promql\n(.+?)```", PAGE, re.DOTALL)
        assert len(wait_until(lambda: query(trigger_rate))) == len(graders)

    wait_until(lambda: samples(port)["vetoline_appeals", "disposition"])
    found = samples(port)
    expected = {
        ("vetoline_cases_total", "pass"): 1,
        ("vetoline_cases_total", "review"): 1,
        ("vetoline_cases_total", "fail"): 1,
        ("vetoline_vetoed_cases_total",): 1,
        ("vetoline_grades_total", "secret_scan", "fail"): 1,
        ("vetoline_grades_total", "grounded", "skipped"): 1,
        ("vetoline_clauses_total", "critical", "critical_failure", "secret_scan"): 1,
        ("vetoline_judge_latency_seconds_count", "grounded"): 2,
        ("vetoline_judge_tokens_total", "input", "grounded"): 200,
        ("vetoline_judge_cost_usd_total", "grounded"): pytest.approx(240e-6),
        ("vetoline_open_alerts", "criterion_disagreement"): 1,
        ("vetoline_queue_cases", "vetoes"): 1,
        ("vetoline_queue_cases", "disagreements"): 1,
        ("vetoline_dead_letters_total",): 2,
        ("vetoline_open_cases",): 0,
    }
    assert {key: found.get(key) for key in expected} == expected
    text = get(f"http://127.0.0.1:{port}/metrics")
    assert set(re.findall(r"^# TYPE (?!vetoline_process_)(\w+)", text, re.MULTILINE)) == DOCUMENTED
    assert json.loads(get(f"http://127.0.0.1:{port}/healthz")) == {"status": "ok"}
    assert "criterion_disagreement" in [line.get("kind") for line in json_lines(worker.output)]
    assert PRIVATE not in text + worker.output and PLANTED_KEY not in text + worker.output


def test_promtool_accepts_the_rules_and_each_fires_when_it_should():
    promtool, checks = program("promtool"), Path(__file__).with_name("alert_rules.yml")
    for task in (["check", "config", DEPLOY / "prometheus.yml"], ["test", "rules", checks]):
        done = subprocess.run([promtool, *task], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    rules = (DEPLOY / "alerts.yml").read_text()
    assert set(re.findall(r"vetoline_\w+", rules)) <= DOCUMENTED
    assert all(name in checks.read_text() for name in re.findall(r"alert: (\w+)", rules))


def test_the_page_lists_every_alert_and_whether_it_freezes():
    listed = dict(re.findall(r"^\| `(\w+)` .* \| (yes|no) \|$", PAGE, re.MULTILINE))
    assert listed == {kind: "yes" if kind in FREEZING else "no" for kind in Kind}


@pytest.mark.parametrize(
    ("waits_s", "outage", "health"),
    [
        ({"checks": 1, "judges": 100}, False, {"status": "ok"}),
        ({"checks": 1, "judges": 130}, False, {"status": "stalled", "roles": ["judges"]}),
        ({"checks": 1, "sinks.pager.alerts": 130}, False, {"status": "ok"}),
        ({"sinks.pager.alerts": 130}, False, {"status": "stalled", "roles": ["sinks"]}),
        ({"checks": 1}, True, {"status": "no_broker"}),
    ],
)
def test_healthz_fails_when_a_role_has_stalled(waits_s, outage, health):
    states = {role: RoleState(time.time() - wait_s, 1, 0, 1) for role, wait_s in waits_s.items()}
    flags = {"ready": True, "stopping": False, "outage": outage}
    events = {name: SimpleNamespace(is_set=lambda on=on: on) for name, on in flags.items()}

    async def ask():
        app = web.Application()
        app.add_routes(health_routes(SimpleNamespace(states=lambda: states, **events)))
        async with TestClient(TestServer(app)) as client:
            response = await client.get("/healthz")
            return response.status, await response.json()

    assert asyncio.run(ask()) == (200 if health["status"] == "ok" else 503, health)
