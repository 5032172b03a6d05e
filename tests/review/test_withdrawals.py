"""What subscribers to `reviews` see of an audit."""

import asyncio

import pytest

from support.contracts import output
from support.gating import Release
from vetoline.review.withdrawals import follow_labels
from vetoline.streams.opening import open_log


def restart_monitor(store):
    """It reads every label again, and stops."""

    async def follow():
        async with open_log(store, writing=True) as log:
            await follow_labels(log, store, iter([True, False]).__next__)

    asyncio.run(follow())


@pytest.mark.parametrize("is_labelled_first", [True, False])
def test_an_audit_is_opened_once_and_withdrawn_once(project, is_labelled_first):
    release, store = Release(project), project.folder / ".vetoline"
    release.grade([output("a")], sampling={"auditRate": 1})

    def label():
        release.label(release.audited()[-1:], "fail")
        restart_monitor(store)

    steps = [label, lambda: release.override("a", "fail")]
    for step in steps if is_labelled_first else reversed(steps):
        step()
    assert [one.action for one in release.records("reviews")] == ["open", "withdraw"]
    restart_monitor(store)
    assert len(release.records("reviews")) == 2
