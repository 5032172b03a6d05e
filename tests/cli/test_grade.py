import json

import pytest

from support.commands import json_lines, wait_until
from support.contracts import CHECKS, JUDGES, output, write_contract
from support.grading import PLANTED_KEY, tool
from support.judge_server import HANG, failure, verdict


def counts(**some):
    return {"pass": 0, "fail": 0, "review": 0, "incomplete": 0, **some}


def test_a_failing_case_is_a_result_and_each_rate_stands_beside_its_count(project):
    write_contract(project, CHECKS)
    project.write("a.jsonl", [output("a"), output("b"), output("c"), output("d", PLANTED_KEY)])
    lines = [" ".join(line.split()) for line in project.run("grade", "a.jsonl").stdout.splitlines()]
    assert "pass 3 of 4 75.0%" in lines
    assert "critical_failure secret_scan 1 of 4 25.0% d" in lines
    assert "secret_scan 3 (75.0%) 1 (25.0%) 0 0 0" in lines


def test_an_empty_output_never_passes_but_a_lone_tool_call_may(project):
    write_contract(project, CHECKS)
    samples = [{"output_text": text} for text in ("", "\n ", None)]
    samples.append({"output_text": None, "output_tools": [tool("lookup")]})
    project.write("a.jsonl", [{"sample": sample} for sample in samples])
    project.run("grade", "a.jsonl", "--out", "out.jsonl")
    found = [(d["disposition"], d["reasons"][0]["code"]) for d in project.lines("out.jsonl")]
    assert found == [("review", "empty_output")] * 3 + [("pass", "no_objection")]


def test_a_repeat_is_counted_once_and_a_reused_id_is_graded_and_reported(project):
    write_contract(project, CHECKS)
    filler = [output(f"c{n}") for n in range(300)]
    rows = [output(31, "One."), output(31, "One."), *filler, *[output("31", "Two.")] * 2]
    result = project.json("grade", project.write("a.jsonl", [*rows, output(31, "One.")]))
    assert (result["dispositions"]["pass"], result["repeats"], result["reused_ids"]) == (302, 3, 1)


def test_a_broken_line_is_a_dead_letter_and_the_rest_is_graded(project):
    write_contract(project, CHECKS)
    rows = [json.dumps(output(7000000000000000001, "all done \ud83c")), "{broken"]
    project.write("a.jsonl", "\n".join([*rows, json.dumps(output(7000000000000000002))]))
    result = project.json("grade", "a.jsonl", "--out", "out.jsonl", exits=3)
    assert (result["dispositions"], result["unreadable"]) == (counts(**{"pass": 2}), 1)
    ids = [decision["case_id"] for decision in project.lines("out.jsonl")]
    assert ids == ["7000000000000000001", "7000000000000000002"]
    (letter,) = json_lines(project.run("tail", "dead-letters", "--from-start").stdout)
    assert (letter["position"], letter["payload"].strip()) == ("a.jsonl:2", "{broken")


def test_decisions_are_written_in_input_order_whatever_order_the_judges_answer_in(project, judge):
    judge.script = lambda request: verdict("pass", delay_s=0.5 * ("Answer c0." in request.text))
    write_contract(project, CHECKS + JUDGES)
    ids = [f"c{n}" for n in range(50)]
    project.run("grade", project.write("a.jsonl", [*map(output, ids)]), "--out", "out.jsonl")
    assert [decision["case_id"] for decision in project.lines("out.jsonl")] == ids


def test_a_killed_run_resumes_without_paying_again(project, judge):
    judge.script = lambda request: None if request.number < 20 else HANG
    write_contract(project, [JUDGES[0]])
    project.write("a.jsonl", [output(f"c{n}") for n in range(50)])
    running = project.start("grade", "a.jsonl")
    wait_until(lambda: len(judge.requests) == 20 + 16)
    running.kill()

    judge.reset()
    result = project.json("grade", "a.jsonl")
    assert result["dispositions"] == counts(**{"pass": 50})
    assert (len(judge.requests), result["judges"]["grounded"]["reused"]) == (30, 20)


def test_errors_lower_the_pass_rate_are_named_first_and_are_not_reused(project, judge):
    judge.script = lambda request: None if request.number < 2 else failure(400)
    write_contract(project, [JUDGES[0]])
    project.write("a.jsonl", [output(f"c{n}") for n in range(50)])
    shown = project.run("grade", "a.jsonl", exits=3).stdout
    assert shown.startswith("grounded could not grade 48")
    assert "pass 2 of 50 4.0%" in " ".join(shown.split())

    judge.reset()
    assert project.json("grade", "a.jsonl")["dispositions"] == counts(**{"pass": 50})
    assert len(judge.requests) == 48


def test_a_planted_key_is_in_no_request_decision_or_message(project, judge):
    evidence = {"question": "{{item.question}}", "output": "{{sample.output_text}}"}
    write_contract(project, [CHECKS[1], {**JUDGES[0], "evidence": evidence}])
    row = output(PLANTED_KEY, "x" * 1990 + f" {PLANTED_KEY}") | {"item": {"question": PLANTED_KEY}}
    project.write("a.jsonl", [row, row | {"item": {"question": "?"}}, {PLANTED_KEY: 1}])
    done = project.run("grade", "a.jsonl", "--out", "out.jsonl", exits=3)
    key = project.lines("out.jsonl")[0]["case_key"]
    seen = [done.stdout, done.stderr, repr(project.lines("out.jsonl")), judge.requests[0].text]
    seen.append(project.run("explain", key, "--json").stdout)
    assert [text for text in seen if PLANTED_KEY[:14] in text] == []


def test_a_models_text_cannot_drive_the_terminal(project):
    write_contract(project, CHECKS)
    project.write("a.jsonl", [output("[red]a", "\x1b[2J[bold]" + "x" * 500)])
    shown = project.run("grade", "a.jsonl").stdout + project.run("explain", "[red]a").stdout
    assert "\x1b" not in shown
    assert "[red]a: fail" in shown and r"\x1b[2J[bold]" in shown


@pytest.mark.parametrize(
    ("graders", "args", "said"),
    [
        (CHECKS, ["absent.jsonl"], "absent.jsonl"),
        (CHECKS, ["a.jsonl", "--out", "a.jsonl"], "would overwrite"),
        (CHECKS, ["a.jsonl", "--kafka", "127.0.0.1:1"], "vetoline send"),
        (JUDGES, ["a.jsonl"], "OPENAI_API_KEY"),
        ([{"type": "lenght", "name": "a"}], ["a.jsonl"], "graders.json: graders[0].type"),
    ],
)
def test_bad_usage_exits_2_with_one_line(project, graders, args, said):
    write_contract(project, graders)
    project.write("a.jsonl", [output("a")])
    (line,) = project.run("grade", *args, exits=2).stderr.splitlines()
    assert said in line


def test_one_id_on_two_outputs_is_named_with_both_places(project):
    write_contract(project, CHECKS)
    rows = [output(31, "One."), output("other"), output("31", "Two.")]
    rows.append(output("other", slices={"arm": "b"}))
    shown = " ".join(project.run("grade", project.write("a.jsonl", rows)).stdout.split())
    assert "1 case reused" in shown and '"31" at a.jsonl:1 and a.jsonl:3' in shown
