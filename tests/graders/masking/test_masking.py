import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.credentials import AWS_KEY_ID, BASE64, SECRETS, chars
from support.grading import PLANTED_KEY, grader
from vetoline.graders.loading import masker_for
from vetoline.graders.masking import Finding, Masker

MASKER = Masker()
MARKER = "[MASKED:openai_key]"

WRITERS = [
    json.dumps,
    lambda text: json.dumps(text, ensure_ascii=False).replace("/", "\\/"),
    lambda text: json.dumps(text).replace("-", "\\u002d").replace("_", "\\u005F"),
]


@pytest.mark.parametrize(("kind", "before", "secret", "after"), SECRETS, ids=lambda v: v[:12])
def test_a_secret_is_masked_whole_at_any_depth_of_escaping(kind, before, secret, after):
    for lead in ["", "Here:\n", "密钥", "\t", '"', "\\ "]:
        for write in WRITERS:
            text, masked = (f"{lead}{before}{it}{after}。" for it in (secret, "~MARK"))
            for wrap in [str, write, json.dumps, json.dumps]:
                text, masked = wrap(text), wrap(masked)
                expected = masked.replace("~MARK", f"[MASKED:{kind}]")
                assert MASKER.text(text) == expected
                assert MASKER.value({"a": [text]}) == {"a": [expected]}
                assert MASKER.text(expected) == expected


def test_a_backslash_may_be_only_a_backslash():
    assert MASKER.text("C:\\keys\\npm_" + chars(36)) == "C:\\keys\\[MASKED:npm_token]"


def test_a_distinct_key_is_masked_in_the_middle_of_a_word():
    assert MASKER.text(f"key{PLANTED_KEY}") == f"key{MARKER}"


def test_half_a_surrogate_pair_shifts_nothing():
    assert MASKER.value([f"\ud83c {PLANTED_KEY}."]) == [f"\ud83c {MARKER}."]


def test_a_value_is_masked_when_its_key_names_it():
    masked = MASKER.value({"SecretAccessKey": chars(40, BASE64)})
    assert masked == {"SecretAccessKey": "[MASKED:aws_secret_key]"}


def test_keys_that_mask_alike_keep_their_entries():
    masked = MASKER.value({PLANTED_KEY: 1, PLANTED_KEY + "a": 2, MARKER: 3})
    assert masked == {MARKER: 1, f"{MARKER} (2)": 2, f"{MARKER} (3)": 3}


def test_a_clean_value_is_not_copied_and_a_leaky_one_is_not_changed():
    clean = {"id": "t-17", "slices": [1.5, None, True, 7000000000000000000001]}
    assert MASKER.value(clean) is clean
    leaky = {"clean": clean, "key": PLANTED_KEY}
    assert MASKER.value(leaky)["clean"] is clean
    assert leaky["key"] == PLANTED_KEY


def test_what_is_nested_past_the_limit_is_masked_unread():
    value = PLANTED_KEY
    for _ in range(2000):
        value = [value]
    assert json.dumps(MASKER.value(value)).strip("[]") == '"[MASKED:too_deep]"'


def test_a_quote_shows_no_part_of_a_secret_that_it_overlaps():
    text = f"one {PLANTED_KEY} two"
    assert MASKER.quote(text, 0, 20) == f"one {MARKER}"
    assert MASKER.quote(text, 30, 40) == MARKER
    assert MASKER.quote(text, 30, 999) == f"{MARKER} two"
    assert MASKER.quote(text, 0, 4) == "one "


def test_many_quotes_of_one_text_scan_it_once():
    scanned = []
    masker = Masker([lambda text: scanned.append(text) or []])
    assert [masker.quote("abc", at, at + 1) for at in range(3)] == ["a", "b", "c"]
    assert scanned == ["abc"]


def test_findings_that_overlap_leave_nothing_between_them():
    masker = Masker([lambda text: [Finding("a", 1, 4), Finding("b", 3, 6)] * ("2" in text)])
    assert masker.text("01234567") == "0[MASKED:a]67"


def test_a_forged_marker_shelters_nothing():
    assert MASKER.text(f"[MASKED:{PLANTED_KEY}]") == f"[MASKED:{MARKER}]"


SCANS = [grader("secret_scan", patterns={"shout": "[A-Z]{6}"}), grader("pii_scan")]
PIECES = [PLANTED_KEY, AWS_KEY_ID, MARKER, "4111111111111111", "ann@shop.example", "api_key"]
PIECES += ["x://a:b1", "+14155550132", *' \n\\"n@:.-_é', "\\u002d", "\\n"]


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_masking_is_idempotent_and_leaves_nothing_that_a_scan_found(text):
    masker = masker_for(SCANS)
    masked = masker.text(text)
    assert masker.text(masked) == masked == masker.value(text)
    for scan in SCANS:
        for _, start, end in scan.scanner(text):
            quoted = masker.quote(text, start, end)
            assert quoted.startswith("[MASKED:") or quoted == "MASKED"
