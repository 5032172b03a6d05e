import json
from io import BytesIO

import fastavro
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.grading import NOW, case
from vetoline.schemas import avsc, codec
from vetoline.schemas.errors import Unreadable
from vetoline.schemas.records import Decision, Grade, Plan, PolicyRef

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(text=st.text(), value=JSON)
def test_a_case_comes_back_as_it_was_written(text, value):
    written = case(text, item={"value": value})
    assert codec.decode(codec.encode(written)) == written


def test_the_fingerprint_of_every_schema_is_published():
    """If this fails, run: python -m vetoline.schemas.avsc"""
    published = json.loads(avsc.FINGERPRINTS.read_text())
    assert sorted(published.values()) == sorted(one.name for one in avsc.FOLDER.glob("*.avsc"))
    assert {codec.MARKER + bytes.fromhex(one) for one in published} == set(codec._READERS)
    newest = f"Case.v{len(avsc.versions('Case'))}.avsc"
    assert published[codec.encode(case("Hello."))[2:10].hex()] == newest


def test_a_record_names_its_schema_and_the_published_file_reads_it():
    data = codec.encode(case("Hello."))
    text = json.dumps(avsc.versions("Case")[-1])
    # Without the logical type, as in a reader that has never heard of it.
    schema = json.loads(text.replace('"logicalType"', '"ignored"'))
    canonical = fastavro.schema.to_parsing_canonical_form(schema)
    assert data[:10].hex() == "c301" + fastavro.schema.fingerprint(canonical, "CRC-64-AVRO")
    record = fastavro.schemaless_reader(BytesIO(data[10:]), schema)
    assert json.loads(record["sample"])["output_text"] == "Hello."


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-1], "bad_avro"),
        (lambda data: data + b"\0", "bad_avro"),
        (lambda data: data[:2] + bytes(8) + data[10:], "unknown_schema"),
        (lambda data: b"\0\0\0\0\1" + data[10:], "not_avro"),
    ],
)
def test_a_damaged_record_is_refused_and_never_half_read(damage, cause):
    with pytest.raises(Unreadable) as raised:
        codec.decode(damage(codec.encode(case("Hello."))))
    assert raised.value.cause == cause


def plain(record):
    """Its body as any Avro writer makes it, with nothing remembered."""
    buffer = BytesIO()
    schema = avsc.versions(type(record).__name__)[-1]
    fastavro.schemaless_writer(buffer, schema, msgspec.to_builtins(record))
    return buffer.getvalue()


@given(st.lists(st.sampled_from([0, 0.0, 1, 1.0, True, "1", None, 2**70, "x" * 5000]), min_size=2))
def test_records_that_are_nearly_alike_keep_their_own_values(values):
    for value in values:
        plan = Plan(
            case_id="a",
            case_key="0" * 32,
            policy=PolicyRef("p", "d"),
            grades=[Grade("g", "v", "fail", "fail", None, "major", {"actual": value})],
            deadline=NOW,
            received_at=NOW,
            at=NOW,
        )
        data = codec.encode(plan)
        assert data[10:] == plain(plan)
        assert repr(codec.decode(data)) == repr(plan)


@given(
    text=st.text() | st.integers(0, 70_000).map("é".__mul__),
    conversation_id=st.none() | st.text(),
    offset=st.integers(-(2**63), 2**63 - 1),
    source=st.dictionaries(st.text(), JSON, max_size=2),
)
def test_a_cases_own_fields_have_the_bytes_that_fastavro_gives_them(
    text, conversation_id, offset, source
):
    decision = Decision(
        **dict.fromkeys(("id", "case_id", "case_key", "received_at", "decided_at"), text),
        **dict.fromkeys(("reasons", "missing", "routes", "grades"), []),
        **{"revision": 1, "supersedes": None, "disposition": "pass", "vetoed": False},
        **{"policy": PolicyRef("p", "d"), "slices": {}, "source": source},
        conversation_id=conversation_id,
        grades_offset=offset,
    )
    data = codec.encode(decision)
    assert data[10:] == plain(decision)
    assert codec.decode(data) == decision


def test_a_record_that_is_cut_anywhere_is_refused():
    data = codec.encode(case("é" * 100, conversation_id="c"))
    for size in range(10, len(data)):
        with pytest.raises(Unreadable):
            codec.decode(data[:size])
