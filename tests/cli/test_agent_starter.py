"""What `check` says that it understood of an agent's turns."""


def test_the_starters_agent_is_understood(project):
    project.run("init")
    project.folder /= "agent"
    understood = project.json("check", "traces.jsonl")["understood"]
    assert (understood["turns"], understood["first"]["question"]) == (3, "Refund order A-1")
    assert [call["name"] for call in understood["first"]["calls"]] == [
        "check_eligibility",
        "issue_refund",
    ]


def test_check_shows_what_was_left_unread(project):
    project.write("graders.json", [{"type": "secret_scan", "name": "secrets"}])
    reply = {"role": "assistant", "content": [{"type": "hologram", "do": "wipe"}]}
    project.write("a.jsonl", [{"id": "odd", "messages": [reply]}])
    assert "could not be read, for review, such as odd" in project.run("check", "a.jsonl").stdout
