"""Holds a store's judges to the cap, counting what its earlier runs have spent."""

from ...graders.panel import Panel
from ...policy.cap import Allowance, is_capped, require_prices
from ...policy.contract import Contract
from ...schemas.topics import Topic
from ..stages.cap import CappedPanel, window_start
from ..stages.judges import Grading
from .store import Store


def store_panel(contract: Contract, panel: Panel, store: Store) -> Grading:
    """The panel, held to the policy's cap if it has one. A store's runs share the one cap."""
    if not (contract.judges and is_capped(contract.file.sampling)):
        return panel
    require_prices(contract)
    capped, since = CappedPanel(panel, Allowance(contract.file.sampling)), window_start()
    for run in store.runs():
        if store.last_written_at(run) >= since:
            capped.recall(store.entries(run.number, Topic.GRADES, containing="latency_ms"))
    return capped
