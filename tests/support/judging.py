"""Short ways to put a case to a judge, through the SDK, at a server that the test started."""

import asyncio

from support.grading import NOW, case, grader
from vetoline.graders.loading import masker_for
from vetoline.graders.panel import Panel
from vetoline.graders.running import ask
from vetoline.graders.view import View
from vetoline.schemas import codec
from vetoline.schemas.records import Grade, JudgeRequest


def judge(server, type="label_model", **settings):
    written = {} if "input" in settings else {"rubric": "The output is polite."}
    return grader(type, **{"model": "judge-1", "base_url": server.url, **written, **settings})


def request_for(judge, text="Hello.", **fields):
    """The request as a worker reads it from its topic; or the grade, if no call is needed."""
    one = case(text, **fields)
    asked = ask(judge, View(one, masker_for([judge])))
    if isinstance(asked, Grade):
        return asked
    request = JudgeRequest(
        case_key=one.case_key,
        grader=judge.name,
        version=judge.version,
        severity=judge.settings.severity,
        question=asked,
        at=NOW,
    )
    return codec.decode(codec.encode(request))


def with_panel(graders, work):
    """The result of `await work(panel)`."""

    async def run():
        panel = Panel(graders, masker_for(graders))
        try:
            return await work(panel)
        finally:
            await panel.close()

    return asyncio.run(run())


def answered(graders, requests):
    return with_panel(graders, lambda panel: asyncio.gather(*map(panel.grade, requests)))


def judged(judge, text="Hello.", **fields):
    asked = request_for(judge, text, **fields)
    return asked if isinstance(asked, Grade) else answered([judge], [asked])[0]
