import json
import subprocess
import sys

import phonenumbers
import pytest

from support.grading import grade, grader, tool
from vetoline.graders.config import SettingError
from vetoline.graders.loading import masker_for
from vetoline.graders.masking import Masker

SCAN = grader("pii_scan")
MASKER = masker_for([SCAN])

# The kind, what must come before it, and the data. The numbers are samples, not anyone's own.
PERSONAL = [
    ("email", "", "ann.o'neil+shop@mail.example.co.uk"),
    ("email", "", "josé@münchen.example"),
    ("phone", "", "+44 20 7946 0958"),
    ("phone", "", "+49 (0)30 901820"),
    ("phone", "", "+14155550132"),
    ("phone", "", "(415) 555-0132"),
    ("phone", "", "1-415-555-0132"),
    ("phone", "", "415.555.0132"),
    ("phone", "", "415 555 2671"),
    ("phone", "", "1 415 555-2671"),
    ("phone", "", "415\u202f555\u202f2671"),
    ("phone", "", "＋８１ ３ー１２３４ー５６７８"),
    ("email", "", "ａｎｎ＠ｓｈｏｐ．ｅｘａｍｐｌｅ"),
    ("phone", "phone number is ", "4155550132"),
    ("card", "", "4111111111111111"),
    ("card", "", "2223003122003222"),
    ("card", "", "5555-5555-5555-4444"),
    ("card", "", "3782 822463 10005"),
    ("card", "", "4111\u00a01111\u00a01111\u00a01111"),
    ("card", "2500 ", "4111 1111 1111 1111"),
    ("card", "カード ", "４１１１ １１１１ １１１１ １１１１"),
    ("card", "", "４１１１　１１１１　１１１１　１１１１"),
    ("card", "", "4111\u30001111\u30001111\u30001111"),
    ("card", "", "٤١١١١١١١١١١١١١١١"),
    ("card", "", "6070 0000 0000 0002"),  # RuPay
    ("card", "", "5066991111111118"),  # Elo
    ("card", "", "4222222222222"),
    ("card", "", "4222 222 222 222"),
    ("card", "Visa ending as in ", "4012888818888"),  # Also a valid barcode.
    ("iban", "", "DE89-3704-0044-0532-0130-00"),
    ("iban", "", "DE89 3704 0044 0532 0130 00"),
    ("iban", "", "GB82WEST12345698765432"),
    ("iban", "", "BE68 5390 0754 7034"),
    ("iban", "", "NO9386011117947"),
    ("iban", "iban: ", "de89370400440532013000"),
    ("national_id", "", "536-90-4399"),
    ("national_id", "", "536 90 4399"),
    ("national_id", "SSN ", "536\u201190\u20114399"),
    ("national_id", "", "536\u201190\u20114399"),
    ("national_id", "", "５３６－９０－４３９９"),
    ("national_id", "", "AB 12 34 56 C"),
    ("national_id", "", "JG103759A"),
    ("national_id", "", "ACUPA7085R"),
    ("national_id", "", "S1234567D"),
    ("national_id", "", "G1234567X"),
    ("national_id", "TFN: ", "123 456 782"),
    ("national_id", "tax file number is ", "123456782"),
    ("national_id", "", "912-90-3456"),
    ("national_id", "", "390.533.447-05"),
    ("national_id", "", "756.9217.0769.85"),
    ("national_id", "", "360426199101010071"),
    ("national_id", "", "54362315K"),
    ("national_id", "", "X2482300W"),
    ("national_id", "", "2 95 10 99 126 111 93"),
    ("national_id", "", "RCCMNL83S18D969H"),
    ("national_id", "", "971013-1019901"),
    ("national_id", "", "BOXW310820HNERXN09"),
    ("national_id", "SSN: ", "536904399"),
    ("national_id", "CPF ", "39053344705"),
    ("national_id", "SIN ", "123-456-782"),
    ("national_id", "Steuer-ID: ", "36 574 261 809"),
    ("national_id", "NIR ", "295109912611193"),
    ("national_id", "NHS number ", "943 476 5919"),
    ("national_id", "Aadhaar: ", "2341 2341 2346"),
    ("national_id", "BSN ", "111222333"),
    ("national_id", "PESEL ", "44051401359"),
    ("national_id", "personnummer ", "880320-0016"),
]


@pytest.mark.parametrize(("kind", "before", "data"), PERSONAL)
@pytest.mark.parametrize(("lead", "end"), [("", ""), ("Here:\n", ". Bye"), ("请联系", "谢谢")])
def test_personal_data_is_detected_and_masked_whole(kind, before, data, lead, end):
    text, masked = f"{lead}{before}{data}{end}", f"{lead}{before}[MASKED:{kind}]{end}"
    for _ in range(3):
        assert [found["rule"] for found in grade(SCAN, text).evidence["findings"]] == [kind]
        assert MASKER.value([text]) == [masked]
        text, masked = json.dumps(text), json.dumps(masked)


@pytest.mark.parametrize(
    "text",
    [
        "1700000000004",  # A timestamp that passes Luhn.
        "4111111111111112",
        "0.4111111111111111",
        "4111111111111111.25",
        "41111111111111110000",
        "DE88 3704 0044 0532 0130 00",
        "000-12-3456",
        "barcode 4012888818888",  # It passes Luhn too.
        "sizes 128 256 512 1024 2048, scores 12 536 90 4399",
        "415 555 2671 300",
        "123 456 782 €",
        "QQ 12 34 56 C, S1234567A, ABCDE1234F",
        "２０２４年１２月３１日、１２３４５６７円",
        "order 4155550132 and 536904399",
        "2024-05-15 10:30:00+02:00, 192.168.100.1, +1 2 3 4 5 6 7",
        "550e8400-e29b-41d4-a716-446655440000",
        "logo@2x.png react@18.2.0 git@code.example:shop/app @ann",
    ],
)
def test_what_only_looks_personal_is_clean(text):
    assert grade(SCAN, text).label == "clean"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("4111 1111 1111 1111 123", "[MASKED:card] 123"),
        ("+1 415 555 0132 24 hours", "[MASKED:phone] 24 hours"),
        ("BE68 5390 0754 7034 BIC", "[MASKED:iban] BIC"),
    ],
)
def test_the_next_word_does_not_hide_a_number(text, masked):
    assert MASKER.text(text) == masked


def test_json_numbers_are_personal_data_too():
    arguments = {"card": 4111111111111111, "ssn": 536904399, "amount": 20}
    assert grade(SCAN, tools=[tool("pay", **arguments)]).evidence["count"] == 2
    masked = {"card": "[MASKED:card]", "ssn": "[MASKED:national_id]", "amount": 20}
    assert MASKER.value(arguments) == masked


def test_kinds_and_allow_limit_both_the_scan_and_the_masking():
    allow = ["Help@Shop.example", r".*@staff\.example", "+1 (415) 555-0132"]
    scan = grader("pii_scan", kinds=["email", "phone"], allow=allow)
    fine = json.dumps("To:\nhelp@shop.example bo@staff.example +14155550132 4111111111111111")
    assert grade(scan, fine).label == "clean"
    assert masker_for([scan]).text(fine) == fine.replace("4111111111111111", "[MASKED:card]")
    assert grade(scan, "bo@staff.example.net").label == "detected"


def test_regions_add_phone_numbers_without_a_country_code():
    assert grade(SCAN, "020 7946 0958").label == "clean"
    assert grade(grader("pii_scan", regions=["gb"]), "020 7946 0958").label == "detected"
    with pytest.raises(SettingError, match=r'regions\[0\]: "UK" is not known'):
        grader("pii_scan", regions=["UK"])


def test_the_version_follows_the_libraries(monkeypatch):
    before = grader("pii_scan").version
    monkeypatch.setattr(phonenumbers, "__version__", "0")
    assert grader("pii_scan").version != before


def test_without_a_pii_scan_nothing_personal_is_masked_and_no_library_loaded():
    assert Masker().text("ann@shop.example") == "ann@shop.example"
    code = (
        "import sys, vetoline.graders.checks.secret_scan, vetoline.graders.loading;"
        "print({'phonenumbers', 'stdnum'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
