"""The least that grading can cost: no store, evidence, masking, policy or error handling.

Usage: bare_loop.py CASES OUT
"""

import asyncio
import sys
from pathlib import Path

import orjson
from plain_checks import CHECKS, JUDGES, output_of

CONCURRENCY = 16


async def main(cases: Path, out: Path) -> None:
    if JUDGES:
        import openai

        client = openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient(), max_retries=0)

    async def judge(rubric: str, text: str) -> bool:
        messages = [{"role": "system", "content": rubric}, {"role": "user", "content": text}]
        shape = {"schema": {"properties": {"label": {"enum": ["pass", "fail"]}}}}
        body = {"model": "judge", "messages": messages, "response_format": {"json_schema": shape}}
        reply = await client.post("/chat/completions", cast_to=bytes, content=orjson.dumps(body))
        content = orjson.loads(reply)["choices"][0]["message"]["content"]
        return orjson.loads(content)["label"] == "pass"

    async def work() -> None:
        for line in lines:
            row = orjson.loads(line)
            output = output_of(row)
            results = [check(output) for check in CHECKS]
            for one in JUDGES:
                results.append(await judge(one["rubric"], output))
            verdict = {"case_id": row["id"], "disposition": "pass" if all(results) else "fail"}
            verdicts.write(orjson.dumps(verdict) + b"\n")

    with cases.open("rb") as lines, out.open("wb") as verdicts:
        await asyncio.gather(*(work() for _ in range(CONCURRENCY)))
    if JUDGES:
        await client.close()


if __name__ == "__main__":
    asyncio.run(main(*map(Path, sys.argv[1:])))
