import asyncio
from collections.abc import Sequence
from pathlib import Path

import click

from ...analytics.candidate import Candidate
from ...policy.contract import ContractSpec
from ...policy.file import Gate
from ...policy.logged import logged_graders
from ...quality.calibration.saved import calibration_path
from ...quality.deployments import Deployments
from ...quality.gate.document import gate_json, gate_report
from ...quality.gate.gating import Reading, read_gate
from ...quality.gate.parts import EVERY_VALUE
from ...reporting.emit import Destination
from ...schemas.errors import UserError
from ...streams.contract_files import logged_contract
from ..options.candidates import candidate_options
from ..options.common import CONTRACT, LOG, Common, common_options
from ..options.reports import finish, report_options


@click.command()
@candidate_options
@click.option(
    "--each",
    multiple=True,
    metavar="NAME",
    help="Every value of this slice must also clear the gate by itself.",
)
@report_options
@common_options(*CONTRACT, *LOG, "json")
def gate(
    candidate: Candidate, each: Sequence[str], destination: Destination, common: Common
) -> None:
    """Say whether a release may go: exit 0 if the gate is open, and 1 if it is shut.

    Its limits are the policy's "gate". It reads the latest run, or on Kafka all under the
    current policy, and calls no judge. Ask as often as you like: the bound stays valid.

    \b
    Examples:
      vetoline gate --each language --markdown gate.md
      vetoline gate --kafka 127.0.0.1:9092 --slice prompt=v8 --until 5m
    """
    graders = common.graders_path_if_any()
    destination.protect([graders, common.policy_path()])
    reading, run = asyncio.run(_read(candidate, each, graders, common))
    finish(gate_json(reading, run), gate_report(reading, run), destination)


async def _read(
    candidate: Candidate, each: Sequence[str], graders: Path | None, common: Common
) -> tuple[Reading, int | None]:
    async with common.log() as log:
        deployments = await Deployments.of(log)
        contract = common.contract() if graders else _logged(deployments, common.policy_path())
        slices = _slices_to_clear(contract.file.gate, candidate, each)
        calibration = graders and calibration_path(graders)
        reading = await read_gate(log, deployments, contract, candidate, slices, calibration)
        return reading, getattr(log, "run", None)


def _logged(deployments: Deployments, policy: Path | None) -> ContractSpec:
    if not deployments.history:
        raise UserError('No graders are here or in the log. Run "vetoline serve" first.')
    if policy:
        return logged_contract(deployments.definitions, policy)
    return ContractSpec(logged_graders(deployments.definitions), deployments.history[-1].file)


def _slices_to_clear(gate: Gate, candidate: Candidate, each: Sequence[str]) -> dict[str, list[str]]:
    """Values that are selected together must each clear, or a large one would carry a small."""
    slices = gate.slices | {name: [*gate.slices.get(name, []), EVERY_VALUE] for name in each}
    for name, values in candidate.slices.items():
        if len(values) > 1 or name in slices:
            slices[name] = list(values)
    return slices
