"""Personal data. A pattern proposes a candidate, and a library that knows the format decides.

Digits alone count only where they check themselves well; a weaker format needs its usual
punctuation, or its name beside it.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

import phonenumbers

from .scanning import AFTER_ESCAPE, PADDING, WORD_END, WORD_START, Rule

# Raise it when a change to code, not to a pattern, alters what is found.
REVISION = 1

_SPACE = r"[ \x{A0}\x{202F}]"
_JOINT = r"[ \x{A0}\x{202F}\x{2011}\x{2013}-]"
_PHONE_JOINT = r"[ \x{A0}\x{202F}\x{2011}\x{2013}./-]"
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
      4\d{15}(?:\d{3})?                                                   # Visa
    | (?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}    # Mastercard
    | 3[47]\d{13}                                                         # American Express
    | 3(?:0[0-5]|[689]\d)\d{11}(?:\d\d)?                                  # Diners Club
    | (?:35(?:2[89]|[3-8]\d)|220[0-4])\d{12}                              # JCB, Mir
    | (?:6011|64[4-9]\d|6[25]\d\d)\d{12,15}                               # Discover, UnionPay
    | (?:5018|5020|5038|5893|6304|6759|676[1-3])\d{12,15}                 # Maestro
    """,
    re.VERBOSE,
)
_GROUPED_CARD = (
    rf"[2-6]\d{{3}}{_JOINT}(?:\d{{4}}{_JOINT}\d{{4}}{_JOINT}\d{{3,4}}(?:{_JOINT}\d{{3}})?"
    rf"|\d{{6}}{_JOINT}\d{{4,5}})"
)

# By the module of python-stdnum that checks it.
_IDS_BY_SHAPE = {
    "us.ssn": r"\d{3}-\d\d-\d{4}",
    "us.itin": r"9\d\d-\d\d-\d{4}",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "ch.ssn": r"756\.\d{4}\.\d{4}\.\d\d",
    "cn.ric": r"[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dX]",
    "es.dni": r"\d{8}-?[A-Z]",
    "es.nie": r"[XYZ]-?\d{7}-?[A-Z]",
    "fr.nir": r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
    "kr.rrn": r"\d\d[01]\d[0-3]\d-[1-8]\d{6}",
    "mx.curp": r"[A-Z]{4}\d{6}[HM][A-Z]{5}[0-9A-Z]\d",
}
_IDS_BY_NAME = {
    "us.ssn": ("ssn|social[ _-]?security", r"\d{3} ?\d\d ?\d{4}"),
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
    rf"(?:1{_PHONE_JOINT}?)?(?:\([2-9]\d\d\){_PHONE_JOINT}?|[2-9]\d\d[.\x{{2011}}\x{{2013}}-])"
    rf"\d{{3}}{_PHONE_JOINT}\d{{4}}"
)
_WITH_TRUNK_ZERO = rf"\(?0\d{{1,4}}\)?{_PHONE_JOINT}\d(?:{_JOINT}?\d){{5,9}}|0\d(?:\.\d\d){{4}}"
_PHONE_DIGITS = rf"\d(?:\)?{_PHONE_JOINT}?\(?\d){{6,16}}"
_LAST_GROUP = re.compile(r"\W+\w+$")


def rules(regions: Sequence[str]) -> list[Rule]:
    """`regions` are the countries whose phone numbers are known without a country code."""
    national = _or_shorter(partial(_is_phone, regions))
    # Dates and decimals look like these, so they are tried only outside North America.
    with_zero = [region for region in regions if phonenumbers.country_code_for_region(region) != 1]
    dialled = _number("phone", _WITH_TRUNK_ZERO, _or_shorter(partial(_is_phone, with_zero)))
    return [
        Rule("email", _EMAIL, _email, r"@(?:[\w\\-]|[^\x00-\x7f])+\.(?:[\w\\]|[^\x00-\x7f])"),
        _number("card", r"(?:[2-6]\d{14,18}|3\d{13})(?:\.\d+)?", _plain_card),
        _number("card", _GROUPED_CARD, _or_shorter(_is_card)),
        _word(
            "iban",
            rf"[A-Z]{{2}}\d\d(?:{_SPACE}?[0-9A-Z]{{4}}){{2,7}}(?:{_SPACE}?[0-9A-Z]{{1,4}})",
            _or_shorter(_is_iban),
        ),
        _named("iban", "iban", r"[a-z]{2}\d\d(?: ?[0-9a-z]){11,30}", _or_shorter(_is_iban)),
        *(_number("national_id", shape, _id(module)) for module, shape in _IDS_BY_SHAPE.items()),
        *(
            _named("national_id", name, shape, _id(module))
            for module, (name, shape) in _IDS_BY_NAME.items()
        ),
        _word("phone", rf"\(?\+{_PHONE_DIGITS}", _or_shorter(partial(_is_phone, [None]))),
        _number("phone", _NORTH_AMERICAN, national),
        *([dialled] if with_zero else []),
        _named("phone", _PHONE_NAMES, rf"\(?{_PHONE_DIGITS}", national),
    ]


def _word(kind: str, pattern: str, confirm: Callable[[str], str]) -> Rule:
    return Rule(kind, f"{WORD_START}(?P<found>{pattern}){WORD_END}", confirm)


def _number(kind: str, pattern: str, confirm: Callable[[str], str]) -> Rule:
    return Rule(kind, f"{_NUMBER_START}(?P<found>{pattern}){WORD_END}", confirm)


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


def _is_card(number: str) -> bool:
    digits = re.sub(r"\D", "", number)
    return bool(_CARD_NETWORKS.fullmatch(digits)) and _is_valid("luhn", digits)


def _is_iban(number: str) -> bool:
    # The countries' own checks need lists of banks, which go out of date.
    return import_module("stdnum.iban").is_valid("".join(number.split()), check_country=False)


def _id(module: str) -> Callable[[str], str]:
    return lambda number: number if _is_valid(module, number.replace(" ", "")) else ""


def _is_valid(module: str, number: str) -> bool:
    return import_module(f"stdnum.{module}").is_valid(number)


def _is_phone(regions: Sequence[str | None], number: str) -> bool:
    for region in regions:
        try:
            if phonenumbers.is_valid_number(phonenumbers.parse(number, region)):
                return True
        except phonenumbers.NumberParseException:
            continue
    return False
