"""Sampling and the judges' cap through the commands, embedded and on Kafka."""

import re
from pathlib import Path

import pytest

from support.commands import wait_until
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.grading import PLANTED_KEY
from support.judge_server import Reply

JUDGE = JUDGES[0]
PRICED = JUDGE | {"price": {"input_per_million": 1000, "output_per_million": 0}}


def traffic(project, count, leaks=0, name="traffic"):
    rows = [output(f"{name}{n}", PLANTED_KEY if n < leaks else None) for n in range(count)]
    return project.write(f"{name}.jsonl", rows)


def test_both_hosts_keep_the_same_cases_and_every_leak_and_count_the_rest(project, topics, judge):
    write_contract(project, [*CHECKS, JUDGE], sampling={"rate": 0.1})
    name = traffic(project, 500, leaks=25)
    result = project.json("grade", name, "--out", "out.jsonl")
    embedded = {line["case_id"]: line["probability"] for line in project.lines("out.jsonl")}
    passed = result["dispositions"]["pass"]
    assert (result["vetoed"], result["screened"]) == (25, 475 - passed)
    assert len(judge.requests) == passed < 70
    assert result["rates"]["fail"] == pytest.approx(25 / (25 + passed / 0.1))

    project.serve()
    for times in (1, 2):
        project.run("send", name)
        topics.wait_for("cases", times * len(embedded))
    decisions = topics.wait_for_decisions(len(embedded))
    assert {id: decision.probability for id, decision in decisions.items()} == embedded
    wait_until(lambda: sum(t.screened for t in topics.records("totals")) == 2 * result["screened"])
    assert project.json("report")["screened"] == result["screened"]


@pytest.mark.parametrize(
    ("rate", "line"),
    [(0.5, r"fail 10 of \d\d \d+\.\d%"), (0, "fail 10 of 10 -"), (1e-9, "fail 10 of 10 -")],
)
def test_a_rate_is_shown_only_if_cases_stand_for_what_was_left_out(project, rate, line):
    write_contract(project, CHECKS, sampling={"rate": rate})
    shown = " ".join(project.run("grade", traffic(project, 100, leaks=10)).stdout.split())
    assert re.search(line, shown) and "plumbing" not in shown
    assert ("Weighted rate" in shown, "No rates" in shown) == (rate == 0.5, rate < 0.5)


@pytest.mark.parametrize("cap", [{"maxJudgeCallsPerHour": 5}, {"maxJudgeCostPerHour": 0.5}])
def test_a_stores_runs_share_the_cap_and_past_it_grades_are_errors(project, judge, cap):
    # Each call is estimated at $0.10, and costs that.
    judge.script = Reply(extra={"usage": {"prompt_tokens": 0, "completion_tokens": 100}})
    price = {"input_per_million": 0, "output_per_million": 1000}
    limit = {"sampling_params": {"max_completion_tokens": 100}}
    write_contract(project, [*CHECKS, JUDGE | {"price": price} | limit], sampling=cap)
    project.run("grade", traffic(project, 3, name="first"))
    result = project.json("grade", traffic(project, 10, leaks=1), "--out", "out.jsonl", exits=3)
    assert result["dispositions"] == {"pass": 2, "fail": 1, "review": 0, "incomplete": 7}
    assert len(judge.requests) == 5
    evidence = project.lines("out.jsonl")[-1]["grades"][-1]["evidence"]
    assert evidence["code"] == "judge_cap" and next(iter(cap)) in evidence["message"]


def test_a_cost_cap_needs_a_price(project, judge):
    write_contract(project, [JUDGE], sampling={"maxJudgeCostPerHour": 1})
    assert 'Give that judge a "price"' in project.run("grade", traffic(project, 1), exits=2).stderr


def test_on_kafka_the_cap_outlives_a_restart_and_vetoes_go_on(project, topics, judge):
    write_contract(project, [*CHECKS, JUDGE], sampling={"maxJudgeCallsPerHour": 6})
    worker = project.serve()
    project.run("send", traffic(project, 30, name="first"))
    first = topics.wait_for_decisions(30)
    assert sum(one.disposition == "pass" for one in first.values()) == 6
    worker.wait_for("The judges' cap is reached")
    assert worker.stop() == 0

    project.run("send", traffic(project, 10, leaks=1))
    project.serve()
    later = [one for id, one in topics.wait_for_decisions(40).items() if id not in first]
    assert sorted(one.disposition for one in later) == ["fail", *["incomplete"] * 9]
    assert len(judge.requests) == 6


def test_check_estimates_the_judges_hour_and_the_rate_that_fits_and_calls_nobody(project, judge):
    page = (Path(__file__).parents[2] / "docs" / "sampling.md").read_text()
    command = re.search(r"```sh\nvetoline (check .* 50000)\n", page)[1].split()
    noted = {"type": "length", "name": "noted", "max": 9, "input": "{{item.note}}"}
    sampling = {"rate": 0.1, "bySlice": {"language": {"fi": 0.5}}, "maxJudgeCallsPerHour": 18_000}
    graders = [*CHECKS, noted | {"severity": "critical"}, PRICED]
    write_contract(project, graders, sampling=sampling)
    rows = [output(n) for n in range(6)] + [output(n, slices={"language": "fi"}) for n in "ab"]
    rows = [row | {"item": {"note": ""}} for row in (*rows, output("leak", PLANTED_KEY))]
    project.write("traffic.jsonl", [*rows, output("erred")])

    estimate = project.json(*command)["estimate"]
    # Of ten outputs: six at 0.1, two at 0.5, the leak at none, and the error for certain.
    assert estimate["calls_per_hour"] == pytest.approx(5000 * (0.6 + 1 + 0 + 1))
    assert estimate["rate_that_fits"] == pytest.approx((18_000 - 5000 * 2) / (5000 * 6))
    tokens_in = estimate["tokens_per_hour"] - 150 * estimate["calls_per_hour"]
    assert estimate["cost_usd_per_hour"] == pytest.approx(tokens_in / 1000)
    assert not judge.requests
