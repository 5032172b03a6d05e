"""The same grading in pydantic-evals, in its fastest form: async evaluators and no progress bar.

Usage: with_pydantic_evals.py CASES OUT
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from plain_checks import CHECKS, JUDGES, output_of
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, EvaluatorContext, LLMJudge

CONCURRENCY = 16


def evaluator(check: Callable[..., bool]) -> Evaluator:
    @dataclass
    class Plain(Evaluator):
        async def evaluate(self, ctx: EvaluatorContext) -> dict[str, bool]:
            return {check.__name__: check(ctx.output)}

    return Plain()


async def recorded(output: object) -> object:
    return output


def main(cases: Path, out: Path) -> None:
    evaluators = [*map(evaluator, CHECKS)]
    if JUDGES:
        from pydantic_ai.models.openai import OpenAIChatModel

        model = OpenAIChatModel("judge")
        evaluators += (LLMJudge(rubric=one["rubric"], model=model) for one in JUDGES)
    with cases.open() as lines:
        rows = map(json.loads, lines)
        listed = [Case(name=row["id"], inputs=output_of(row)) for row in rows]
    dataset = Dataset(name="benchmark", cases=listed, evaluators=evaluators)
    report = dataset.evaluate_sync(recorded, max_concurrency=CONCURRENCY, progress=False)
    with out.open("w") as verdicts:
        for case in report.cases:
            passed = all(result.value for result in case.assertions.values())
            disposition = "incomplete" if case.evaluator_failures else "pass" if passed else "fail"
            verdicts.write(json.dumps({"case_id": case.name, "disposition": disposition}) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
