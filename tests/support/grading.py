"""Short ways to make a case and grade it."""

import asyncio
from pathlib import Path

from vetoline.graders.loading import build_grader, masker_for
from vetoline.graders.running import run_check
from vetoline.graders.view import View
from vetoline.schemas import jsontext
from vetoline.schemas.cases import make_case

NOW = "2026-01-01T00:00:00.000Z"
# Joined here so that no scanner takes this file for a leak.
PLANTED_KEY = "sk-proj-" + "Zt7_qLw2-Xc9Vb4Nm1Ks8Dj5Hf3Ga6Pe0Ry" * 3


def case(text="", *, id="c-1", item=None, tools=(), **fields):
    sample = {"output_text": text, "output_tools": list(tools)}
    return make_case({"id": id, "item": item, "sample": sample, **fields}, "test:1", NOW)


def tool(name, **arguments):
    function = {"name": name, "arguments": jsontext.as_text(arguments)}
    return {"id": "call_1", "type": "function", "function": function}


def grader(type, folder=Path(), **settings):
    return build_grader({"type": type, "name": type, **settings}, folder)


def grade(check, text="", **fields):
    """The grade that a check gives a case with this text."""

    async def run():
        try:
            return await run_check(check, [View(case(text, **fields), masker_for([check]))])
        finally:
            await check.close()

    return asyncio.run(run())[0]
