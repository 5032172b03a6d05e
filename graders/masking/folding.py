"""Reads full-width characters and other scripts' digits as ASCII, one character for one."""

import re

# Arabic, Persian, Devanagari, Bengali and Thai.
_ZEROS = (0x660, 0x6F0, 0x966, 0x9E6, 0xE50)
_FULL_WIDTH = "０-９Ａ-Ｚａ-ｚ＠"
_ODD = _FULL_WIDTH + "".join(f"{chr(zero)}-{chr(zero + 9)}" for zero in _ZEROS)
_JOINTS = "　ー－．＋（）／＿"

_ASCII = {
    **{zero + digit: ord("0") + digit for zero in _ZEROS for digit in range(10)},
    **{wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)},
    ord("　"): ord(" "),
    ord("ー"): ord("-"),
}
_RUN = re.compile(f"[{_ODD}{_JOINTS}]+")

# RE2: enough of them together to be worth a second pass, which a year or a price is not. Escaped,
# two are enough.
FOLDABLE = (
    rf"[{_ODD}](?:[ .{_JOINTS}-]{{0,2}}[{_ODD}0-9]){{6}}|[0-9]{{2}}[ -]?[{_ODD}]|\w＠\w"
    r"|(?i:\\u(?:ff[1-5][0-9a-f]|06[6f][0-9]|09[6e][6-9a-f]|0e5[0-9])\\+u(?:ff|06|09|0e))"
)


def folded(text: str) -> str:
    return _RUN.sub(lambda run: run[0].translate(_ASCII), text)
