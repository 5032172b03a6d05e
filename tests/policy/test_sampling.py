import asyncio
import json
import re
from pathlib import Path

from support.contracts import CHECKS, contract
from support.grading import PLANTED_KEY, case
from vetoline.policy.sampling import is_audited
from vetoline.streams.stages.intake import sample

CASES = [case("Hello.", id=f"c{n}") for n in range(2000)]


def kept(cases, graders=CHECKS, vetoes=(), **sampling):
    under = contract(graders, sampling=sampling, vetoes=list(vetoes))
    return {one.id: one.probability for one in asyncio.run(sample(under, cases))}


def test_a_sample_repeats_and_nests_as_the_rate_grows():
    fifth, two_fifths = kept(CASES, rate=0.2), kept(CASES, rate=0.4)
    assert kept(CASES[::-1], rate=0.2) == fifth
    assert fifth.keys() < two_fifths.keys()
    # Three standard deviations.
    assert abs(len(fifth) - 400) < 54 and abs(len(two_fifths) - 800) < 66
    assert set(fifth.values()) == {0.2}
    assert (len(kept(CASES, rate=0)), len(kept(CASES, rate=1))) == (0, 2000)


def test_the_turns_of_a_conversation_stay_together():
    turns = [case(id=f"{n}/{turn}", conversation_id=n) for n in range(200) for turn in range(3)]
    ids = kept(turns, rate=0.5)
    conversations = {id.split("/")[0] for id in ids}
    assert len(ids) == 3 * len(conversations) and 70 < len(conversations) < 130


def test_a_slices_rate_replaces_the_general_one_and_the_highest_stands():
    page = (Path(__file__).parents[2] / "docs" / "sampling.md").read_text()
    sampling = json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])["sampling"]
    for slices, rate in (
        ({"language": "en"}, 0.01),
        ({"language": "fi"}, 0.5),
        ({"language": "fi", "prompt": "v8"}, 1),
    ):
        cases = [case("Hello.", id=n, slices=slices) for n in range(500)]
        assert set(kept(cases, **sampling).values()) == {rate}
    tests = [case("Hello.", id=n, slices={"source": "test"}) for n in range(50)]
    assert kept(tests, bySlice={"source": {"test": 0}}) == {}


def test_every_veto_and_every_error_of_a_vetoing_check_is_kept_for_certain():
    promise = {"type": "regex", "name": "promise", "pattern": "guarantee", "expect": "absent"}
    graders = [*CHECKS, promise | {"input": "{{item.note}}"}]
    fine = {"note": ""}
    cases = [
        case(PLANTED_KEY, id="leak", item=fine),
        case("Hello.", id="promised", item={"note": "I guarantee it."}),
        case("Hello.", id="erred"),
        case("long " * 100, id="fails no veto", item=fine),
    ]
    vetoes = [{"grader": "promise", "when": "fail"}]
    assert kept(cases, graders, vetoes, rate=0) == {"leak": 1, "promised": 1, "erred": 1}
    assert kept(cases, graders, vetoes, rate=0.99)["leak"] == 1


def test_audits_are_drawn_apart_from_the_sample():
    sampled = kept(CASES, rate=0.2)
    audited = [one for one in CASES if one.id in sampled and is_audited(one.case_key, 0.2)]
    assert 0.14 < len(audited) / len(sampled) < 0.26
