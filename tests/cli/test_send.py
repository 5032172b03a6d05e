import asyncio
import json
import subprocess

from support.commands import COMMAND, clean_environment, wait_until
from support.contracts import CHECKS, output, write_contract
from vetoline.streams.kafka.local import free_port


def test_awkward_files_give_the_same_cases_on_kafka_as_embedded(project, topics):
    write_contract(project, CHECKS)
    rows = [output(7000000000000000001), output(7000000000000000002, "all done \ud83c")]
    rows += [output(31, "One."), output("31", "Two."), output(31, "One.")]
    lines = project.write("a.jsonl", "\n".join([*map(json.dumps, rows), "{broken"]))
    table = "| a | b |\n|---|---|"
    sheet = project.write(
        "b.csv", f'id,n,output\nnone,,None\n00420,,00420\nx,,y,z\ntable,,"{table}"\n'
    )
    attributes = {"gen_ai.completion.0.content": {"stringValue": "Hi."}, "n": {"intValue": "310"}}
    span = {
        "spanId": "ab" * 8,
        "attributes": [{"key": k, "value": v} for k, v in attributes.items()],
    }
    spans = project.write("c.json", {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    given = (lines, sheet, spans, "--map", "item.n=n")

    # A worker's own mapping is not applied to what `send` has read already.
    project.serve("--map", "id=sample.output_text")
    assert project.json("send", *given, exits=3) == {"sent": 9, "unreadable": 2, "skipped": {}}
    project.run("grade", *given, "--out", "out.jsonl", exits=3)
    cases = topics.wait_for("cases", 9)
    topics.wait_for("grades", 9)

    assert {(case.id, case.sample["output_text"]) for case in cases} == {
        ("7000000000000000001", "Answer 7000000000000000001."),
        ("7000000000000000002", "all done \ufffd"),
        ("31", "One."),
        ("31", "Two."),
        ("none", "None"),
        ("00420", "00420"),
        ("table", table),
        ("ab" * 8, "Hi."),
    }
    assert [case.item["n"] for case in cases if case.item.get("n")] == [310]
    assert sorted(one.position for one in topics.records("dead-letters")) == [
        "a.jsonl:6",
        "b.csv:4",
    ]
    decided = sorted(decision.id for decision in topics.wait_for("dispositions", 8))
    assert decided == sorted(decision["id"] for decision in project.lines("out.jsonl"))


def test_a_line_from_a_pipe_is_sent_while_the_pipe_is_open(project, topics):
    env, pipes = clean_environment(**project.env), subprocess.PIPE
    with subprocess.Popen([*COMMAND, "send", "-"], env=env, stdin=pipes, stdout=pipes) as sender:
        for count in (1, 2):
            sender.stdin.write(json.dumps(output(count)).encode() + b"\n")
            sender.stdin.flush()
            wait_until(lambda n=count: sum(asyncio.run(topics.log.ends("outputs")).values()) == n)
        assert sender.communicate()[0].startswith(b"Sent 2 outputs")
    assert sender.returncode == 0


def test_a_wrong_file_is_named_before_a_broker_is_needed(project):
    project.env["VETOLINE_KAFKA"] = f"127.0.0.1:{free_port()}"
    assert "absent.jsonl" in project.run("send", "absent.jsonl", exits=2).stderr
