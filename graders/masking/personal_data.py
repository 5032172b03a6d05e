"""Personal data. A pattern proposes a candidate, and a library that knows the format decides.

Digits alone count only where they check themselves well; a weaker format needs its usual
punctuation, or its name beside it.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

from .scanning import AFTER_ESCAPE, PADDING, WORD_END, WORD_START, Rule

# Raise it when a change to code, not to a pattern, alters what is found.
REVISION = 2
MASKED_BY_DEFAULT = ("card", "iban", "national_id")

_SPACES = r" \x{A0}\x{2009}\x{202F}\x{3000}"
_DASHES = r"\x{2010}-\x{2013}\x{2212}\x{FF0D}\-"
_SPACE, _DASH = f"[{_SPACES}]", f"[{_DASHES}]"
_JOINT = f"[{_SPACES}{_DASHES}]"
_PHONE_JOINT = f"[{_SPACES}{_DASHES}./]"
_ODD_JOINT = re.compile(r"[^\w.+-]")
# Not the decimals of another number, nor the tail of one written with dashes.
_NUMBER_START = rf"(?:^[.-]?|[^0-9A-Za-z.-]|[^0-9][.-]|{AFTER_ESCAPE})"
_IS = rf"(?i:[ _-]?(?:number|num|no\.?|nr\.?|#))?{PADDING}(?:[:=|#]|\b(?:is|at|on)\b:?)?{PADDING}"

# Latin letters only: Chinese and Japanese put no space between an address and the next word.
_LETTER = r"A-Za-z\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{24F}"
_EMAIL = (
    rf"[0-9{_LETTER}](?:['.]?[\w{_LETTER}%+-])*@(?:[0-9{_LETTER}-]+\.)+"
    r"(?:xn--[0-9a-z-]+|[A-Za-z]{2,})"
)
_NOT_EMAIL = re.compile(r"^git@|\.(?:png|jpe?g|gif|svg|webp|avif|js|css|json|service)$", re.I)

_CARD_NETWORKS = re.compile(
    r"""
      4\d{12}(?:\d{3}){,2}                                                # Visa
    | (?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}    # Mastercard
    | 3[47]\d{13}                                                         # American Express
    | 3(?:0[0-5]|[689]\d)\d{11}(?:\d\d)?                                  # Diners Club
    | (?:35(?:2[89]|[3-8]\d)|220[0-4])\d{12}                              # JCB, Mir
    | (?:6011|64[4-9]\d|6[25]\d\d)\d{12,15}                               # Discover, UnionPay
    | (?:5018|5020|5038|5893|6304|6759|676[1-3])\d{12,15}                 # Maestro
    | (?:508\d|60[6-8]\d)\d{12}                                           # RuPay
    | (?:5041|506[67]|509\d|636[23])\d{12}                                # Elo
    """,
    re.VERBOSE,
)
_GROUPED_CARD = (
    rf"[2-6]\d{{3}}{_JOINT}(?:\d{{4}}{_JOINT}\d{{4}}{_JOINT}\d{{3,4}}(?:{_JOINT}\d{{3}})?"
    rf"|\d{{6}}{_JOINT}\d{{4,5}})"
)
_GROUPED_SHORT_VISA = (
    rf"4\d{{3}}{_JOINT}(?:\d{{3}}{_JOINT}\d{{3}}{_JOINT}\d{{3}}|\d{{4}}{_JOINT}\d{{4}}{_JOINT}?\d)"
)

# By the module of python-stdnum that checks it, or else its entry in `_OWN_CHECKS`.
_IDS_BY_SHAPE = {
    "us.ssn": rf"\d{{3}}{_DASH}\d\d{_DASH}\d{{4}}",
    "us.itin": rf"9\d\d{_DASH}\d\d{_DASH}\d{{4}}",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "ch.ssn": r"756\.\d{4}\.\d{4}\.\d\d",
    "cn.ric": r"[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dX]",
    "es.dni": r"\d{8}-?[A-Z]",
    "es.nie": r"[XYZ]-?\d{7}-?[A-Z]",
    "fr.nir": r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d",
    "gb.nino": rf"[A-Z]{{2}}(?:{_SPACE}?\d\d){{3}}{_SPACE}?[A-D]",
    "in_.pan": r"[A-Z]{5}\d{4}[A-Z]",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
    "kr.rrn": r"\d\d[01]\d[0-3]\d-[1-8]\d{6}",
    "mx.curp": r"[A-Z]{4}\d{6}[HM][A-Z]{5}[0-9A-Z]\d",
    "sg.nric": r"[STFGM]\d{7}[A-Z]",
}
_IDS_BY_NAME = {
    "us.ssn": ("ssn|social[ _-]?security", rf"\d{{3}}{_JOINT}?\d\d{_JOINT}?\d{{4}}"),
    "au.tfn": (r"tfn\)?|tax[ _-]?file", rf"\d{{3}}{_JOINT}?\d{{3}}{_JOINT}?\d{{2,3}}"),
    "br.cpf": ("cpf", r"\d{11}"),
    "ca.sin": ("(?-i:SIN)|social[ _-]?insurance", r"\d{3}[ -]?\d{3}[ -]?\d{3}"),
    "de.idnr": ("steuer-?id|idnr|identifikationsnummer", r"\d\d ?\d{3} ?\d{3} ?\d{3}"),
    "fr.nir": ("nir|insee", r"[12]\d{14}"),
    "gb.nhs": ("nhs", r"\d{3}[ -]?\d{3}[ -]?\d{4}"),
    "in_.aadhaar": ("aadhaa?r", r"\d{4}[ -]?\d{4}[ -]?\d{4}"),
    "nl.bsn": ("bsn|burgerservicenummer", r"\d{9}"),
    "pl.pesel": ("pesel", r"\d{11}"),
    "se.personnummer": ("personnummer", r"(?:\d\d)?\d{6}[+-]?\d{4}"),
}

_PHONE_NAMES = "phone|tel|mobile|cell|fax|whatsapp|call(?: me| us)?"
_NORTH_AMERICAN = (
    rf"(?:1{_PHONE_JOINT}?)?(?:\([2-9]\d\d\){_PHONE_JOINT}?|[2-9]\d\d[.{_DASHES}])"
    rf"\d{{3}}{_PHONE_JOINT}\d{{4}}"
)
_SPACED_PHONE = rf"(?:1{_SPACE})?[2-9]\d\d{_SPACE}\d{{3}}{_JOINT}\d{{4}}"
_SPACED_SSN = rf"\d{{3}}{_SPACE}\d\d{_SPACE}\d{{4}}"
_WITH_TRUNK_ZERO = rf"\(?0\d{{1,4}}\)?{_PHONE_JOINT}\d(?:{_JOINT}?\d){{5,9}}|0\d(?:\.\d\d){{4}}"
_PHONE_DIGITS = rf"\d(?:\)?{_PHONE_JOINT}?\(?\d){{6,16}}"
_LAST_GROUP = re.compile(r"\W+\w+$")


def rules(regions: Sequence[str]) -> list[Rule]:
    """`regions` are the countries whose phone numbers are known without a country code."""
    # Slow to load, and most masking has no use for it.
    import phonenumbers

    national = _or_shorter(partial(_is_phone, regions))
    # Dates and decimals look like these, so they are tried only outside North America.
    with_zero = [region for region in regions if phonenumbers.country_code_for_region(region) != 1]
    dialled = _number("phone", _WITH_TRUNK_ZERO, _or_shorter(partial(_is_phone, with_zero)))
    return [
        Rule("email", _EMAIL, _email, r"@(?:[\w\\-]|[^\x00-\x7f])+\.(?:[\w\\]|[^\x00-\x7f])"),
        *identifiers(),
        _word("phone", rf"\(?\+{_PHONE_DIGITS}", _or_shorter(partial(_is_phone, [None]))),
        _number("phone", _NORTH_AMERICAN, national),
        _alone("phone", _SPACED_PHONE, national),
        *([dialled] if with_zero else []),
        _named("phone", _PHONE_NAMES, rf"\(?{_PHONE_DIGITS}", national),
    ]


def identifiers() -> list[Rule]:
    """Cards, IBANs and national ids."""
    return [
        _number("card", r"(?:[2-6]\d{14,18}|3\d{13})(?:\.\d+)?", _plain_card),
        _number("card", _GROUPED_CARD, _or_shorter(_is_card)),
        _number("card", r"4\d{12}(?:\.\d+)?", _no_barcode),
        _alone("card", _GROUPED_SHORT_VISA, _plain_card),
        Rule(
            "card",
            rf"(?i:card|visa)\D{{0,20}}(?P<found>4\d{{12}}){WORD_END}",
            _plain_card,
            rf"{_NUMBER_START}4\d{{12}}{WORD_END}",
        ),
        _word(
            "iban",
            rf"[A-Z]{{2}}\d\d(?:{_SPACE}?[0-9A-Z]{{4}}){{2,7}}(?:{_SPACE}?[0-9A-Z]{{1,4}})",
            _or_shorter(_is_iban),
        ),
        _word(
            "iban",
            rf"[A-Z]{{2}}\d\d(?:{_DASH}[0-9A-Z]{{4}}){{2,7}}{_DASH}[0-9A-Z]{{1,4}}",
            _or_shorter(_is_iban),
        ),
        _named("iban", "iban", r"[a-z]{2}\d\d(?:[ -]?[0-9a-z]){11,30}", _or_shorter(_is_iban)),
        *(_number("national_id", shape, _id(module)) for module, shape in _IDS_BY_SHAPE.items()),
        _alone("national_id", _SPACED_SSN, _id("us.ssn")),
        *(
            _named("national_id", name, shape, _id(module))
            for module, (name, shape) in _IDS_BY_NAME.items()
        ),
    ]


def _word(kind: str, pattern: str, confirm: Callable[[str], str]) -> Rule:
    return Rule(kind, f"{WORD_START}(?P<found>{pattern}){WORD_END}", confirm)


def _number(kind: str, pattern: str, confirm: Callable[[str], str]) -> Rule:
    return Rule(kind, f"{_NUMBER_START}(?P<found>{pattern}){WORD_END}", confirm)


def _alone(kind: str, pattern: str, confirm: Callable[[str], str]) -> Rule:
    """Groups with only spaces between them could as well be part of a row of numbers."""
    start = rf"(?:(?:^|[^0-9 ]) +|^|[^0-9A-Za-z .,$€£-]|[^0-9][.,-]|{AFTER_ESCAPE})"
    return Rule(kind, rf"{start}(?P<found>{pattern})(?:[ .,]?(?:$|[^\w .,])|[ .,][^0-9])", confirm)


def _named(kind: str, name: str, pattern: str, confirm: Callable[[str], str]) -> Rule:
    return Rule(kind, f"(?i:{name}){_IS}(?P<found>{pattern}){WORD_END}", confirm)


def _or_shorter(is_valid: Callable[[str], bool]) -> Callable[[str], str]:
    """The last groups of a candidate may be the next words of the sentence."""

    def confirm(candidate: str) -> str:
        while len(candidate) >= 8:
            if is_valid(candidate):
                return candidate
            candidate, dropped = _LAST_GROUP.subn("", candidate)
            if not dropped:
                break
        return ""

    return confirm


def _email(address: str) -> str:
    return "" if _NOT_EMAIL.search(address) else address


def _plain_card(number: str) -> str:
    # A spreadsheet writes a whole number with ".0".
    whole, _, decimals = number.partition(".")
    return whole if decimals in ("", "0") and _is_card(whole) else ""


def _no_barcode(number: str) -> str:
    # The barcodes of Germany and Japan have 13 digits and start with 4 too.
    return "" if _is_valid("ean", number[:13]) else _plain_card(number)


def _is_card(number: str) -> bool:
    digits = re.sub(r"\D", "", number)
    return bool(_CARD_NETWORKS.fullmatch(digits)) and _is_valid("luhn", digits)


def _is_iban(number: str) -> bool:
    # The countries' own checks need lists of banks, which go out of date.
    return import_module("stdnum.iban").is_valid(re.sub(r"\W", "", number), check_country=False)


def _id(module: str) -> Callable[[str], str]:
    return lambda number: number if _is_valid(module, _ODD_JOINT.sub("", number)) else ""


def _is_nino(number: str) -> bool:
    """It has no check digit, but some first letters are never issued."""
    return not re.match("[DFIQUV]|.[DFIOQUV]|BG|GB|KN|NK|NT|TN|ZZ", number)


def _is_nric(number: str) -> bool:
    series, digits, check = number[0], number[1:8], number[8]
    total = sum(int(digit) * int(weight) for digit, weight in zip(digits, "2765432", strict=True))
    total += {"T": 4, "G": 4, "M": 3}.get(series, 0)
    letters = {"F": "XWUTRQPNMLK", "G": "XWUTRQPNMLK", "M": "XWUTRQPNJLK"}.get(
        series, "JZIHGFEDCBA"
    )
    return letters[total % 11] == check


# The kinds that python-stdnum lacks.
_OWN_CHECKS = {"gb.nino": _is_nino, "sg.nric": _is_nric}


def _is_valid(module: str, number: str) -> bool:
    return (_OWN_CHECKS.get(module) or import_module(f"stdnum.{module}").is_valid)(number)


def _is_phone(regions: Sequence[str | None], number: str) -> bool:
    import phonenumbers

    for region in regions:
        try:
            if phonenumbers.is_valid_number(
                phonenumbers.parse(_ODD_JOINT.sub(" ", number), region)
            ):
                return True
        except phonenumbers.NumberParseException:
            continue
    return False
