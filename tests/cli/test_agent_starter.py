"""The manual's first walk through an agent's traces."""

from support.docs import blocks


def test_the_starters_agent_is_understood_graded_and_explained_as_the_manual_shows(project):
    project.run("init")
    project.folder /= "agent"
    understood = project.json("check", "traces.jsonl")["understood"]
    assert (understood["turns"], understood["first"]["question"]) == (3, "Refund order A-1")
    assert [call["name"] for call in understood["first"]["calls"]] == [
        "check_eligibility",
        "issue_refund",
    ]
    project.run("grade", "traces.jsonl", "--out", "out.jsonl")
    assert [one["vetoed"] for one in project.lines("out.jsonl")] == [False, True, False]
    command = blocks("agents.md", "sh")[0].splitlines()[-1].split()[1:]
    assert blocks("agents.md", "text")[0] in project.run(*command).stdout


def test_check_shows_what_was_left_unread(project):
    project.write("graders.json", [{"type": "secret_scan", "name": "secrets"}])
    reply = {"role": "assistant", "content": [{"type": "hologram", "do": "wipe"}]}
    project.write("a.jsonl", [{"id": "odd", "messages": [reply]}])
    assert "could not be read, for review, such as odd" in project.run("check", "a.jsonl").stdout
