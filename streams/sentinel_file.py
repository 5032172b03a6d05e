"""Reads the labelled cases that a policy names as its sentinels."""

from pathlib import Path

from msgspec.structs import replace

from ..graders.human_labels import BadLabel, LabelReader
from ..policy.contract import Contract
from ..readers import Mapping, read_files
from ..schemas.errors import UserError
from ..schemas.records import Case, DeadLetter
from ..schemas.requests import NAME_CHARS_MAX

# A round is part of the monitor's state, which is written every second.
SENTINELS_MAX = 200


def load_sentinels(path: Path, contract: Contract) -> list[Case]:
    """Each one's `labels` are "pass" or "fail", by a grader's exact name or "disposition"."""
    reader = LabelReader(contract.graders, contract.masker)
    sentinels: dict[str, Case] = {}
    for case in read_files([path], Mapping()):
        if isinstance(case, DeadLetter):
            raise UserError(f"{case.position}: this sentinel cannot be read: {case.message}.")
        name = contract.masker.text(case.id)[:NAME_CHARS_MAX]
        try:
            if name in sentinels:
                raise BadLabel("its id is used twice. Rename one.")
            sentinels[name] = replace(case, id=name, labels=_labels(case, reader), sentinel=True)
        except BadLabel as error:
            problem = str(error).replace(", or pass --ignore-label", "")
            raise UserError(f'{path}: the sentinel "{name}": {problem}') from None
        if len(sentinels) > SENTINELS_MAX:
            raise UserError(f"{path} has more than {SENTINELS_MAX} sentinels. Keep the best.")
    if not sentinels:
        raise UserError(f'{path} has no sentinels. Add some, or take "sentinels" off the policy.')
    return list(sentinels.values())


def _labels(case: Case, reader: LabelReader) -> dict[str, str]:
    truths = reader.read(case.labels)
    if not truths:
        raise BadLabel('it has no label. Add one, as in "labels": {"disposition": "pass"}.')
    labels = {}
    for name, truth in truths.items():
        if truth.label is None:
            raise BadLabel(f'its labels for "{name}" give no verdict. Make it "pass" or "fail".')
        labels[name] = truth.label
    return labels
