"""The monitor's fold, over decisions that the real stages make."""

import asyncio
import itertools
import json
import random

import msgspec
import pytest
from msgspec.structs import replace

from support.contracts import CHECKS, JUDGES, contract, output
from support.grading import PLANTED_KEY
from vetoline.analytics.alerts import AlertHistory
from vetoline.policy.resolver import Resolver
from vetoline.quality.monitor.backlogs import Oldest
from vetoline.quality.monitor.rounds import round_of
from vetoline.quality.monitor.watch import Watch
from vetoline.schemas import times
from vetoline.schemas.alerts import Alert
from vetoline.schemas.cases import make_case
from vetoline.schemas.records import Grade, JudgeCall, JudgeGrade, Override, Timeout
from vetoline.streams.stages.checks import check_cases

START = "2030-01-31T09:00:00.000Z"
JUDGED = [*CHECKS, JUDGES[0]]


class World:
    """It saves and restores the watch at every review, as a restart would."""

    def __init__(self, graders, **policy):
        self.contract = contract(graders, **policy)
        self.watch, self.history, self.now = Watch(), AlertHistory(), START
        self.watch.fit(self.contract)
        self.numbers = itertools.count()

    def decide(self, case, status="pass", code="outage", model="m-1", to=None):
        """`status` is every judge's, and None for one that never reports."""
        plans, requests = asyncio.run(check_cases(self.contract, [case], self.now))
        records = [*plans]
        for r in requests if status else ():
            label, evidence = (None, {"code": code}) if status == "error" else (status, {})
            call = JudgeCall(model=model, latency_ms=1)
            grade = Grade(r.grader, r.version, status, label, None, r.severity, evidence, call)
            records.append(JudgeGrade(case.case_key, grade, self.now))
        records.append(Timeout(case.case_key, plans[0].deadline))
        policy, decided = self.contract.policy, {}
        resolver = Resolver({policy.ref.digest: policy})
        (first,) = resolver.fold(enumerate(records), decided).decisions
        if to:
            texts = dict.fromkeys(("id", "owner", "reason", "evidence"), "x")
            override = Override(
                case_key=case.case_key, amends=first.id, to=to, at=self.now, **texts
            )
            resolver.fold([(99, override)], decided)
        return decided[case.case_key]

    def decision(self, text=None, slices=None, **answer):
        row = output(f"c{next(self.numbers)}", text, slices=slices)
        return self.decide(make_case(row, "", self.now), **answer)

    def add(self, *decisions):
        self.watch.add(decisions)
        return self.review()

    def mix(self, usual, rare, every, cases):
        return self.add(*(usual if n % every else rare for n in range(1, cases + 1)))

    def review(self):
        """Twice, since an alert ends at the review after its cause does."""
        told = []
        for _ in range(2):
            alerts = self.watch.review(self.history, self.now, self.now)
            self.history.add(alerts)
            told += [(alert.state, alert.kind, alert.subject) for alert in alerts]
            self.watch = msgspec.convert(json.loads(self.saved()), Watch, str_keys=True)
            self.watch.fit(self.contract)
        return told

    def saved(self):
        return json.dumps(msgspec.to_builtins(self.watch, str_keys=True))

    def lift(self):
        ids = [alert.id for alert in self.history.in_force()]
        about = {"kind": "freeze", "subject": "lead", "message": "Seen.", "at": self.now}
        self.history.add([Alert(id=str(ids), state="end", lifts=ids, **about)])
        return self.review()

    @property
    def frozen(self):
        return [alert.kind for alert in self.history.in_force()]


def test_a_veto_rate_that_jumps_freezes_and_the_freeze_outlasts_the_alert():
    world = World(CHECKS)
    clean, leak = world.decision(), world.decision(PLANTED_KEY)
    assert world.mix(clean, leak, 100, 5000) == []
    assert world.mix(clean, leak, 10, 200) == [("begin", "veto_rate_rose", "secret_scan")]
    assert set(world.history.in_force()[0].case_ids) == {leak.case_id}
    assert world.mix(clean, leak, 10, 2000) == []
    assert world.mix(clean, leak, 100, 3000) == [("end", "veto_rate_rose", "secret_scan")]
    assert world.frozen == ["veto_rate_rose"]
    assert world.mix(clean, leak, 5, 200) == [("begin", "veto_rate_rose", "secret_scan")]
    assert world.frozen == ["veto_rate_rose"] * 2


def test_a_veto_rate_that_doubles_at_case_1000_freezes():
    world = World(CHECKS)
    clean, leak = world.decision(), world.decision(PLANTED_KEY)
    assert world.mix(clean, leak, 100, 1000) == []
    assert world.mix(clean, leak, 50, 25_000) == [("begin", "veto_rate_rose", "secret_scan")]
    (alert,) = world.history.in_force()
    assert "twice as many" in alert.message and "1.00% of 1,000 cases" in alert.message


def test_the_alert_names_the_vetoes_of_the_jump_and_not_the_usual_ones_before_it():
    world = World(CHECKS)
    clean, usual, new = (world.decision(text) for text in (None, PLANTED_KEY, PLANTED_KEY))
    world.mix(clean, usual, 100, 5099)
    world.add(*[new] * 20)
    (alert,) = world.history.in_force()
    assert (set(alert.case_ids), set(alert.case_keys)) == ({new.case_id}, {new.case_key})
    assert "vetoed {0} of the last {0} cases".format(len(alert.case_ids)) in alert.message


def test_a_collapse_freezes_and_a_lift_makes_the_new_rate_the_baseline():
    world = World(CHECKS)
    clean, leak = world.decision(), world.decision(PLANTED_KEY)
    world.mix(clean, leak, 20, 3000)
    assert world.add(*[clean] * 600) == [("begin", "veto_rate_fell", "secret_scan")]
    assert world.lift() == [("end", "veto_rate_fell", "secret_scan")]
    assert world.add(*[clean] * 5000) == world.frozen == []


@pytest.mark.parametrize(
    "fields", [{"conversation_id": "one"}, {"revision": 2}, {"sentinel": True}]
)
def test_one_bad_conversation_revisions_and_sentinels_move_no_rate(fields):
    world = World(CHECKS)
    clean, leak = world.decision(), world.decision(PLANTED_KEY)
    world.mix(clean, leak, 100, 3000)
    assert world.add(*[replace(leak, **fields)] * 100) == []


def test_an_unsupported_slice_that_grows_alerts_and_one_that_shrinks_does_not():
    world = World([{**CHECKS[1], "slices": {"language": ["en"]}}])
    english, german = (world.decision(slices={"language": code}) for code in ("en", "de"))
    world.mix(english, german, 10, 3000)
    assert world.add(*[english] * 1000) == world.add(*[english] * 3000) == []
    assert world.mix(english, german, 3, 100) == [("begin", "unsupported_slice_grew", "brevity")]
    (alert,) = world.history.open.values()
    assert "language=de" in alert.message and world.frozen == []


@pytest.mark.parametrize(("status", "kind"), [("error", "grader_erring"), (None, "grader_silent")])
def test_an_outage_is_told_even_if_it_is_over_before_the_review(status, kind):
    world = World(JUDGED)
    good, bad = world.decision(), world.decision(status=status)
    assert world.mix(good, bad, 5, 1000) == []
    told = world.add(*[bad] * 10, *[good] * 20)
    assert told == [("begin", kind, "grounded"), ("end", kind, "grounded")]
    assert world.frozen == [kind]


def test_an_optional_grader_that_errs_freezes_nothing():
    world = World(JUDGED, optionalGraders=[g["name"] for g in JUDGED if g["name"] != "secret_scan"])
    assert world.add(*[world.decision(status="error")] * 50) == []


def test_the_cap_has_its_own_alert_and_is_no_outage():
    world = World(JUDGED)
    capped = world.decision(status="error", code="judge_cap")
    assert world.add(*[capped] * 50) == [("begin", "judge_cap", "judges")]
    world.now = times.after(START, 3601)
    assert world.review() == [("end", "judge_cap", "judges")] and world.frozen == []


def test_another_model_behind_the_same_name_freezes_until_it_is_accepted():
    world = World(JUDGED)
    assert world.add(world.decision(), world.decision(status="error", model="as-asked")) == []
    new = world.decision(model="m-2")
    assert world.add(new, new) == [("begin", "model_changed", "grounded: m-2")]
    assert world.lift() == [("end", "model_changed", "grounded: m-2")]
    assert world.add(new) == world.frozen == []


def test_a_judge_that_is_given_another_model_on_purpose_is_no_change():
    world = World(JUDGED)
    world.add(world.decision())
    world.contract = contract([*CHECKS, {**JUDGES[0], "model": "other"}])
    assert world.add(world.decision(model="other-1")) == []


def test_a_rule_that_is_overridden_on_three_cases_alerts():
    world = World(CHECKS)
    twice = [world.decision(PLANTED_KEY, to="pass") for _ in range(2)]
    assert world.add(*twice, *twice, world.decision(PLANTED_KEY, to="fail")) == []
    about = ("rule_overridden", "critical secret_scan")
    assert world.add(world.decision(PLANTED_KEY, to="pass")) == [("begin", *about)]
    world.now = times.after(START, 8 * 86_400)
    assert world.review() == [("end", *about)]


def test_a_disagreement_alerts_with_its_case():
    world = World([{**grader, "criterion": "size"} for grader in (CHECKS[1], JUDGES[0])])
    assert world.add(world.decision()) == []
    assert world.add(world.decision(status="fail")) == [("begin", "criterion_disagreement", "size")]
    assert world.history.open["criterion_disagreement", "size"].case_ids == ["c1"]


def test_a_role_stalls_only_while_the_same_record_waits():
    world = World(CHECKS, timeoutSeconds=60)
    for waiting in [{}] * 20 + [{0: offset} for offset in range(20)]:
        world.watch.backlogs.add("checks", waiting, 10)
        assert world.review() == []
    world.watch.backlogs.add("checks", {0: 19}, 60)
    assert world.review() == [("begin", "role_stalled", "checks")]
    world.watch.backlogs.add("checks", {0: 20}, 5)
    assert world.review() == [("end", "role_stalled", "checks")]


def test_the_backlog_alert_does_not_come_and_go():
    world, told = World(JUDGED, timeoutSeconds=100), []
    for age_s in (50, 80, 70, 80, 30, 10):
        world.watch.backlogs.add_oldest(Oldest(age_s, "key"), 100)
        told += [(age_s, state) for state, *_ in world.review()]
    assert told == [(80, "begin"), (10, "end")]


class TestSentinels:
    def setup_method(self):
        self.world = World(JUDGED, sentinels={"file": "unread"})

    def send(self):
        world, labels = self.world, {"grounded": "fail"}
        world.now = times.after(world.now, 3600)
        cases = [make_case(output(id, PLANTED_KEY, labels=labels), "", START) for id in "ab"]
        cases = round_of([replace(case, sentinel=True) for case in cases], world.now)
        world.watch.rounds.begin("digest", "ab", cases)
        return cases

    def round(self, *statuses, **answer):
        pairs = zip(self.send(), statuses, strict=True)
        return self.world.add(*(self.world.decide(case, s, **answer) for case, s in pairs))

    def test_a_changed_verdict_is_told_once_and_ends_with_a_right_round(self):
        assert self.round("fail", "fail") == []
        assert self.round("pass", "abstain") == [("begin", "sentinel_changed", "grounded")]
        (alert,) = self.world.history.in_force()
        assert (
            "a is labelled fail and got pass, b is labelled fail and got abstain" in alert.message
        )
        assert self.round("pass", "fail") == []
        assert self.round("fail", "fail") == [("end", "sentinel_changed", "grounded")]

    def test_an_accepted_change_hides_no_further_one(self):
        self.round("pass", "fail")
        assert self.world.lift() == self.round("pass", "fail") == self.world.frozen == []
        assert [state for state, *_ in self.round("pass", "pass")] == ["end", "begin"]
        assert self.world.frozen == ["sentinel_changed"]

    def test_an_error_is_not_a_verdict_and_the_cap_is_not_an_error(self):
        assert self.round("error", "error", code="judge_cap") == [("begin", "judge_cap", "judges")]
        assert ("begin", "sentinel_missing", "grounded") in self.round("error", "fail")

    def test_a_round_that_is_overdue_is_missing_until_it_comes_back(self):
        world, cases = self.world, self.send()
        assert world.review() == []
        assert not world.watch.rounds.is_due("digest", 1, times.after(world.now, 60))
        world.watch.rounds.waited_s = 315
        assert world.review() == [("begin", "sentinel_missing", "pipeline")]
        assert world.watch.rounds.is_due("digest", 1, times.after(world.now, 60))
        late = [world.decide(case, "fail") for case in cases]
        assert world.add(*late) == [("end", "sentinel_missing", "pipeline")]


def test_its_state_does_not_grow_with_the_traffic():
    world, chance = World(JUDGED), random.Random(1)
    kinds = [
        world.decision(),
        world.decision(PLANTED_KEY),
        world.decision(PLANTED_KEY, to="pass"),
        world.decision(status="error"),
        *(world.decision(model=f"m-{number}") for number in range(20)),
    ]
    sizes = []
    for _ in range(2):
        ids = (f"{chance.getrandbits(64):016x}" for _ in range(20_000))
        world.add(*(replace(chance.choice(kinds), case_id=id, conversation_id=id) for id in ids))
        sizes.append(len(world.saved()))
    assert sizes[1] < 1.05 * sizes[0] < 20_000
