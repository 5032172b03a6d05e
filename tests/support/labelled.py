"""Small labelled sets, and graders whose verdict is written in the output."""

from support.judge_server import verdict

# It fails an output that says "bad".
WORDS = {"type": "regex", "name": "words", "pattern": "bad", "expect": "absent"}
JUDGE = {"type": "label_model", "name": "judge", "model": "m", "rubric": "It is right."}


def case(case_id, output, labels=None, **fields):
    return {"id": case_id, "sample": {"output_text": output}, "labels": labels or {}, **fields}


def obedient(request):
    """A judge that gives the label after "say:" in the output."""
    label = request.text.partition("say:")[2].split("<")[0].split()[0]
    return verdict(label, f"It was told to say {label}.")


def labelled(project, cases, graders=(WORDS,), policy=None):
    """Write a project, and return the name of its cases."""
    project.write("graders.json", list(graders))
    if policy is not None:
        project.write("policy.json", {"policyId": "p", **policy})
    return project.write("cases.jsonl", cases)
