"""Answers judge requests. Endpoints, keys and code come from the worker's own graders alone."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from ..schemas.errors import UserError
from ..schemas.jsontext import Json, digest
from ..schemas.records import Grade, JudgeRequest
from .base import AnyGrader, Judge, Observation
from .errors import GradingError
from .formula import formula
from .judges.answering import JudgeEndpoint, answer
from .judges.endpoint import Endpoint
from .judges.meter import Meter
from .judges.prices import CostEstimate, estimate
from .judges.questions import (
    MultiQuestion,
    ObservedPart,
    OwnCode,
    Part,
    Question,
    calls_in,
    read_question,
)
from .judges.remote import RemoteSettings, remote_parts
from .judges.transport import Address, address_of, endpoints_of, pricing_of
from .masking import Masker
from .multi import combined, run_own_code
from .running import errored, make_grade


class Panel:
    def __init__(self, graders: Iterable[AnyGrader], masker: Masker) -> None:
        self._masker = masker
        self._judges = {grader.name: grader for grader in graders if isinstance(grader, Judge)}
        users: defaultdict[Address, dict[tuple[str, str], RemoteSettings]] = defaultdict(dict)
        for name, judge in self._judges.items():
            for key, part in remote_parts(judge).items():
                users[address_of(part.settings)][name, key] = part.settings
        self._endpoints = [Endpoint(address, [*own.values()]) for address, own in users.items()]
        self._via = {
            place: JudgeEndpoint(endpoint, settings, pricing_of(settings))
            for endpoint in self._endpoints
            for place, settings in users[endpoint.address].items()
        }
        self._servers = {name: digest(endpoints_of(one))[:16] for name, one in self._judges.items()}
        self._secrets = [secret for address in users for secret in address.secrets()]
        # Twice the slots, so that a freed slot never waits for its next request.
        self.capacity = max(1, 2 * sum(endpoint.concurrency for endpoint in self._endpoints))

    def require_keys(self) -> None:
        for endpoint in self._endpoints:
            if endpoint.address.problem:
                raise UserError(endpoint.address.problem)

    def answer_key(self, request: JudgeRequest) -> str:
        """The key of a cached answer. It names the server, since model names are not unique."""
        return f"{request.question_key}:{self._servers.get(request.grader, '')}"

    def estimate(self, request: JudgeRequest) -> CostEstimate:
        """Calls, tokens and cost before any is spent, at the grader's own price if it has one."""
        own = self._via.items()
        pricings = {key: via.pricing for (name, key), via in own if name == request.grader}
        return estimate(request.question, pricings)

    async def grade(self, request: JudgeRequest) -> Grade:
        """Answer one request. Any failure becomes an `error` grade."""
        meter, model = Meter(), ""
        try:
            question = read_question(request.question)
            for key, asked in calls_in(question).items():
                model = asked.model
                if (request.grader, key) not in self._via:
                    message = f'This worker\'s graders file has no such judge "{request.grader}".'
                    raise GradingError("unknown_judge", message)
            seen = await self._answer(request.grader, "", question, meter)
        except Exception as error:
            seen = errored(error)
        call = meter.total(model)
        if call and (reported := self._without_keys(call.model)) != call.model:
            call = msgspec.structs.replace(call, model=reported)
        evidence = self._without_keys(seen.evidence)
        seen = Observation(seen.status, seen.label, evidence, seen.score, call)
        return make_grade(request.grader, request.version, request.severity, seen, self._masker)

    async def close(self) -> None:
        for endpoint in self._endpoints:
            await endpoint.close()
        for judge in self._judges.values():
            await judge.close()

    async def _answer(
        self, name: str, key: str, asked: Question | Part, meter: Meter
    ) -> Observation:
        match asked:
            case MultiQuestion(parts=parts):
                arithmetic = formula(asked.calculate_output, tuple(parts))
                answers = (self._answer(name, key, part, meter) for key, part in parts.items())
                seen = dict(zip(parts, await asyncio.gather(*answers), strict=True))
                return combined(seen, arithmetic, asked.pass_threshold)
            case ObservedPart():
                return Observation(asked.status, asked.label, asked.evidence, asked.score)
            case OwnCode():
                return await run_own_code(self._judges[name].parts.get(key), asked, self._masker)
            case _:
                return await answer(asked, self._via[name, key], meter)

    def _without_keys(self, value: Json) -> Json:
        """Mask the judges' own API keys, which may have no format that the masker knows."""
        if isinstance(value, str):
            for secret in self._secrets:
                value = value.replace(secret, "[MASKED:api_key]")
        elif isinstance(value, dict):
            return {key: self._without_keys(inner) for key, inner in value.items()}
        elif isinstance(value, list):
            return [self._without_keys(inner) for inner in value]
        return value
