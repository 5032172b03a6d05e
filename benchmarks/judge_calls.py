"""CPU for one judged call beside a bare loop on the SDK, and 1,000 calls in flight.

Run: python benchmarks/judge_calls.py
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median

import openai
import orjson
import psutil
from workload import judge_server

from vetoline.graders.judges.questions import prompts
from vetoline.graders.loading import build_grader, masker_for
from vetoline.graders.panel import Panel
from vetoline.graders.running import ask
from vetoline.graders.view import View
from vetoline.schemas.cases import make_case
from vetoline.schemas.records import JudgeRequest
from vetoline.schemas.times import now

TEXT = "Your refund was approved today and should reach your card within five days. " * 13
CONCURRENCY = 16
CALLS = 480
ROUNDS = 15


def prepared(url: str, concurrency: int) -> tuple[Panel, JudgeRequest, Callable[[], object]]:
    settings = {"type": "label_model", "name": "tone", "model": "judge", "rubric": "It is polite."}
    judge = build_grader({**settings, "base_url": url, "concurrency": concurrency}, Path())
    masker = masker_for([judge])
    case = make_case({"sample": {"output_text": TEXT}}, "benchmark", now())
    request = JudgeRequest(
        case_key=case.case_key,
        grader=judge.name,
        version=judge.version,
        severity="major",
        question=ask(judge, View(case, masker)),
        at=now(),
    )
    return Panel([judge], masker), request, lambda: ask(judge, View(case, masker))


async def cpu_us(call: Callable[[], Awaitable[object]]) -> float:
    async def caller() -> None:
        for _ in range(CALLS // CONCURRENCY):
            await call()

    began = time.process_time()
    await asyncio.gather(*(caller() for _ in range(CONCURRENCY)))
    return (time.process_time() - began) / CALLS * 1e6


async def overhead(url: str) -> None:
    panel, request, asking = prepared(url, CONCURRENCY)
    body = {"model": "judge", "messages": prompts(request.question)[0]}
    http = openai.DefaultAioHttpClient()
    client = openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0, http_client=http)

    async def bare() -> None:
        await client.post("/chat/completions", cast_to=bytes, content=orjson.dumps(body))

    async def judged() -> None:
        assert (await panel.grade(request)).status == "pass"

    # In turns, so that a busy machine weighs on both alike.
    rounds = [(await cpu_us(bare), await cpu_us(judged)) for _ in range(ROUNDS)]
    await client.close()
    await panel.close()
    base, ours = (median(column) for column in zip(*rounds, strict=True))
    added = median(ours / base - 1 for base, ours in rounds)
    print(f"CPU a call: bare SDK {base:.0f} µs, judged {ours:.0f} µs ({added:+.1%})")
    began = time.process_time()
    for _ in range(5000):
        asking()
    print(f"CPU to put a question: {(time.process_time() - began) / 5000 * 1e6:.0f} µs")


async def in_flight(url: str) -> None:
    panel, request, _ = prepared(url, 1000)
    began, cpu = time.monotonic(), time.process_time()
    grades = await asyncio.gather(*(panel.grade(request) for _ in range(1000)))
    print(
        f"1,000 calls of 2 s at once: {sum(grade.status == 'pass' for grade in grades)} answered "
        f"in {time.monotonic() - began:.1f} s, with {time.process_time() - cpu:.1f} s of CPU "
        f"and {psutil.Process().memory_info().rss / 1e6:.0f} MB"
    )
    await panel.close()


if __name__ == "__main__":
    for measure, delay_s in ((overhead, 0), (in_flight, 2)):
        with judge_server(delay_s) as url:
            asyncio.run(measure(url))
