"""The console, `report`, `gate` and the metrics give one figure for one thing."""

import re
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from support.commands import wait_until
from support.console import Console
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.gating import TOO_LONG, Release, outputs
from support.grading import PLANTED_KEY
from support.judge_server import failure
from vetoline.reporting.wording import percent
from vetoline.streams.kafka.local import free_port

GRADERS = [*CHECKS, JUDGES[0] | {"repeats": 3}]
SAMPLING = {"rate": 0.5, "bySlice": {"language": {"fi": 1}}}
FINNISH = {"slices": {"language": "fi"}}


def send(release, topics, rows):
    """Returns once each output is decided, or has been left out by sampling."""

    def handled():
        return len(topics.decisions()) + sum(one.screened for one in topics.records("totals"))

    before = handled()
    release.run("send", release.project.write("rows.jsonl", rows))
    wait_until(lambda: handled() == before + len(rows))


def traffic(name):
    rows = [*outputs(name, 20, slices={"language": "en"}), output(f"{name}-leak", PLANTED_KEY)]
    return [*rows, *outputs(f"{name}-long", 3, TOO_LONG, **FINNISH)]


def gauges(port):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return {(s.name, *s.labels.values()): s.value for one in families for s in one.samples}


def test_they_agree_on_a_log_with_every_complication(project, topics, judge):
    release, port = Release(project), free_port()
    write_contract(project, GRADERS, sampling=SAMPLING, timeoutSeconds=90)
    worker = project.serve()
    send(release, topics, traffic("old"))
    assert worker.stop() == 0

    write_contract(project, GRADERS, sampling=SAMPLING)
    project.serve("--http", port)
    send(release, topics, traffic("early"))
    release.run("freeze", "--owner", "lead", "--reason", "A drill")
    judge.script = lambda request: failure(400) if "flaky" in request.text else None
    send(release, topics, [*traffic("late"), output("flaky", **FINNISH)])
    judge.script = None
    release.run("retry")
    wait_until(lambda: topics.decisions()["flaky"].disposition == "pass")
    release.override("late-long0")
    for case, *label in [
        ("late-long1", "pass", "--mark", "appeal"),
        ("late-long2", "pass", "--mark", "appeal"),
        ("late-long2", "fail"),
        ("late-leak", "fail"),
    ]:
        release.run("label", case, "--by", "lead", "--as", *label)

    report, console = release.report(), Console(project)
    (frozen,) = (one["at"] for one in report["changes"] if one["kind"] == "frozen")
    late = [one for one in topics.decisions().values() if one.received_at >= frozen]
    assert (report["cases"], len(report["other_periods"])) == (len(late), 2)
    assert report["outputs"] > report["cases"]
    assert (report["dispositions"]["fail"], report["vetoed"], report["appeals"]) == (3, 1, 1)

    gate = release.gate("--since", frozen)
    assert gate["cases"] == report["dispositions"] | {"pending": 0}
    assert gate["vetoes"] == report["vetoed"]
    assert gate["screened"] == release.report("--since", frozen)["screened"] > 0

    overview = console.get("/").text
    assert f"Cases {report['cases']} sampled from about {report['outputs']}" in overview
    for name, cases in (report["dispositions"] | {"vetoed": report["vetoed"]}).items():
        assert f"{name.capitalize()} {percent(report['rates'][name])} {cases} case" in overview
    brevity, calls = report["graders"]["brevity"], report["graders"]["grounded"]["calls"]
    failed = f"{percent(brevity['rates']['fail'])} {brevity['fail']}"
    assert re.search(rf"brevity .*? {failed} 0 0 0 {brevity['appeals']} 0 grounded", overview)
    assert calls["requests"] == 3 * (report["cases"] - 1)
    assert f"Cost grounded {calls['requests']} {calls['latency_p50_ms']} ms" in overview
    waiting = report["queues"]["vetoes"]["cases"]
    assert console.get("/cases?queue=vetoes").size == waiting == 2

    expected = {
        ("vetoline_appeals", "disposition"): report["appeals"],
        ("vetoline_appeals", "brevity"): brevity["appeals"],
        ("vetoline_queue_cases", "vetoes"): waiting,
    }
    found = wait_until(lambda: expected.keys() <= (now := gauges(port)).keys() and now)
    assert {key: found[key] for key in expected} == expected
