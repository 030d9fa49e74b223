"""Numbers as a spreadsheet shows them, by the format codes of ECMA-376, 18.8.31.

Dates and times are always written as in ISO 8601, since 03/04 means one day here and another there.
"""

import math
import operator
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache, partial
from itertools import takewhile

Formatter = Callable[[float], str]

# Those from 27 to 36 and from 50 to 58 are East Asian dates and times.
BUILT_IN = {
    **dict(enumerate(["0", "0.00", "#,##0", "#,##0.00"], 1)),
    **dict(enumerate(["0%", "0.00%", "0.00E+00", "# ?/?", "# ??/??"], 9)),
    **dict.fromkeys([*range(14, 18), *range(27, 37), *range(50, 59)], "yyyy-mm-dd"),
    **dict.fromkeys([*range(18, 22), 32, 33, 45], "hh:mm:ss"),
    **dict.fromkeys([37, 38, 41, 42], "#,##0;(#,##0)"),
    **dict.fromkeys([39, 40, 43, 44], "#,##0.00;(#,##0.00)"),
    22: "yyyy-mm-dd hh:mm",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
}
_TOKEN = re.compile(r'"[^"]*"?|[\\_*].|\[[^\]]*\]|general|g/标准|g/標準|am/pm|a/p|e[+-]|.', re.I | re.S)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?\d+\.?\d*)\]")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISONS |= {"=": operator.eq, "<>": operator.ne}
_ANY = ("<>", "nan")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_GENERAL = ("general", "g/标准", "g/標準", "@")
_DIGITS = ("0", "#", "?")
# A section's form has these for its digits and signs, so that no literal text is taken for one.
_ZERO, _OPTIONAL, _POINT, _COMMA, _POWER, _SIGNED_POWER, _SLASH = map(chr, range(1, 8))
_SIGNS = {"0": _ZERO, "#": _OPTIONAL, "?": _OPTIONAL, ".": _POINT, ",": _COMMA, "/": _SLASH}
_SIGNS |= {"e-": _POWER, "e+": _SIGNED_POWER}
_LITERAL = str.maketrans({_POINT: ".", _COMMA: ",", _SLASH: "/"})
_PLACES = _ZERO + _OPTIONAL
_FRACTION = re.compile(
    rf"([^{_PLACES}]*)(?:([{_PLACES}{_COMMA}]+)[^{_PLACES}]+)?[{_PLACES}]+ *{_SLASH} *([\d{_PLACES}]+)(.*)"
)
_ROUNDING = Context(prec=700, rounding=ROUND_HALF_UP)
_LONGEST_CODE = 255
_LAST_DAY = 2_958_466
_DAY = 86_400


def general(value: float) -> str:
    """With the 15 digits that a spreadsheet keeps."""
    text = f"{value:.15g}"
    return f"{Decimal(text):f}" if "e" in text and 1e-20 < abs(value) < 1e21 else text


@lru_cache(maxsize=256)
def formatter(code: str, from_1904: bool = False) -> Formatter:
    sections = _sections(code)[:3]
    if len(sections) > 1 and "@" in sections[-1]:
        sections.pop()
    writers = [_writer(tokens, from_1904) for tokens in sections]
    if writers == [general]:
        return general
    stated = [
        next((one.groups() for one in map(_CONDITION.fullmatch, tokens) if one), None) for tokens in sections
    ]
    # Without conditions of their own they are for positive numbers, negative ones and zero.
    usual = [[_ANY], [(">=", "0"), _ANY if stated[0] else ("<", "0")], [(">", "0"), ("<", "0"), _ANY]]
    tests = [own or rule for own, rule in zip(stated, usual[len(sections) - 1], strict=True)]
    # A section that is only for negative numbers writes their sign itself.
    rules = [
        (_COMPARISONS[sign], float(bound), writer, sign in ("<", "<=") and float(bound) <= 0)
        for (sign, bound), writer in zip(tests, writers, strict=True)
    ]

    def write(value: float) -> str:
        for compare, bound, writer, is_signed in rules if math.isfinite(value) else ():
            if compare(value, bound):
                text = writer(abs(value))
                if value >= 0 or is_signed or not re.search("[1-9]", text):
                    return text
                return general(value) if _DATE.match(text) else f"-{text}"
        return general(value)

    return write


def text_form(code: str) -> list[str]:
    """The literals between which text stands. Empty if it stands alone."""
    tokens = _sections(code)[-1]
    form = "".join("\0" if token == "@" else _literal(token) for token in tokens)
    return form.split("\0") if "@" in tokens and form.strip() != "\0" else []


def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code if 0 < len(code) <= _LONGEST_CODE else "General"):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    if token[0] == "[":
        return token[2:-1].partition("-")[0] if token[1:2] == "$" else ""
    return {'"': token.strip('"'), "\\": token[1:], "_": " ", "*": ""}.get(token[0], token)


def _writer(tokens: list[str], from_1904: bool) -> Formatter:
    """For numbers from zero up."""
    lowered = [token.lower() for token in tokens]
    if (at := next((at for at, token in enumerate(lowered) if token in _GENERAL), None)) is not None:
        before, after = ("".join(map(_literal, side)) for side in (tokens[:at], tokens[at + 1 :]))
        return (lambda value: f"{before}{general(value)}{after}".strip()) if before or after else general
    if writer := _date_writer(lowered, from_1904):
        return writer
    form = "".join(_SIGNS.get(low) or _literal(token) for token, low in zip(tokens, lowered, strict=True))
    if not any(token in _DIGITS for token in tokens):
        text = form.translate(_LITERAL).strip()
        return lambda _: text
    if fraction := _FRACTION.fullmatch(form):
        return partial(_fraction, fraction[1], fraction[2], fraction[3], fraction[4])
    mantissa, *power = re.split(f"([{_POWER}{_SIGNED_POWER}])", form, maxsplit=1)
    if power:
        return partial(_scientific, mantissa, _decimal(mantissa, 0), power[0], _decimal(power[1], 0))
    return _decimal(form, 2 * tokens.count("%"))


def _date_writer(tokens: list[str], from_1904: bool) -> Formatter | None:
    """Letters after digits, as in 0.00 USD, are no date."""
    letters = set(takewhile(lambda token: token not in _DIGITS, tokens))
    places = min(tokens.count("0"), 3)
    if any(re.fullmatch(r"\[(?:h+|m+|s+)\]", token) for token in letters):
        return partial(_duration, places)
    has_time = not letters.isdisjoint(["h", "s", "am/pm", "a/p"])
    if not letters.isdisjoint("yd") or ("m" in letters and not has_time):
        return partial(_moment, has_time, from_1904)
    return partial(_time, places) if has_time else None


def _decimal(form: str, shift: int) -> Formatter:
    # Commas after the last digit count in thousands.
    scaling = re.search(f"(?<=[{_PLACES}]){_COMMA}+(?![{_PLACES}{_COMMA}])", form)
    if scaling:
        shift -= 3 * len(scaling[0])
        form = form[: scaling.start()] + form[scaling.end() :]
    form, commas = re.subn(f"(?<=[{_PLACES}]){_COMMA}+(?=[{_PLACES}])", "", form)
    whole, point, part = form.partition(_POINT)
    # The literals before, between and after the digits.
    ahead, behind = (re.split(f"[{_PLACES}]", side.translate(_LITERAL)) for side in (whole, part))
    least_whole = len(re.findall(f"[{_PLACES}]", whole.partition(_ZERO)[2])) + (_ZERO in whole)
    least_part, places = part.count(_ZERO), len(behind) - 1
    step, grouping = Decimal(1).scaleb(-places), ",f" if commas else "f"
    is_simple = least_whole == 1 and least_part == places and not any([*ahead[1:-1], *behind[:-1]])
    is_simple = is_simple and not (point and (ahead[-1] or not places))
    prefix, suffix = ahead[0].lstrip(), (behind[-1] if point else ahead[-1]).rstrip()

    def write(value: float) -> str:
        number = Decimal(f"{value:.15g}")
        text = format(_ROUNDING.quantize(number.scaleb(shift) if shift else number, step), grouping)
        if is_simple:
            return prefix + text + suffix
        digits, _, decimals = text.partition(".")
        digits = digits.lstrip("0").zfill(least_whole)
        if any(ahead[1:-1]):
            digits = _spread(digits, ahead[1:-1])
        decimals = decimals.rstrip("0").ljust(least_part, "0")
        last = ahead[-1] if len(ahead) > 1 else ""
        return f"{ahead[0]}{digits}{last}{'.' * bool(decimals)}{decimals}{''.join(behind)}".strip()

    return write


def _spread(digits: str, between: list[str]) -> str:
    """As in a telephone number. The first place takes the digits that are left over."""
    text = ""
    for literal in reversed(between):
        text, digits = literal + digits[-1:] + text, digits[:-1]
    return digits + text


def _scientific(form: str, mantissa: Formatter, sign: str, power: Formatter, value: float) -> str:
    step = max(len(re.findall(f"[{_PLACES}]", form.partition(_POINT)[0])), 1)
    exponent = Decimal(general(value)).adjusted() // step * step if value else 0
    text = mantissa(float(Decimal(value).scaleb(-exponent)))
    # Rounding may carry into one digit more.
    if text == mantissa(10.0**step):
        exponent, text = exponent + step, mantissa(1)
    return f"{text}E{'-' if exponent < 0 else '+' * (sign == _SIGNED_POWER)}{power(abs(exponent))}"


def _fraction(before: str, whole_form: str | None, below: str, after: str, value: float) -> str:
    if below[0].isdigit():
        denominator = int(re.sub(f"[{_PLACES}]", "0", below))
        numerator = int(Fraction(value) * denominator + Fraction(1, 2))
    else:
        numerator, denominator = Fraction(value).limit_denominator(10 ** len(below) - 1).as_integer_ratio()
    whole, numerator = divmod(numerator, denominator) if whole_form else (0, numerator)
    text = f"{whole or ''} {numerator}/{denominator}".strip() if numerator else str(whole)
    return f"{before}{text}{after}".translate(_LITERAL).strip()


def _duration(places: int, days: float) -> str:
    if days > _LAST_DAY:
        return general(days)
    seconds, part = divmod(round(days * _DAY * 10**places), 10**places)
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}" + f".{part:0{places}}" * bool(
        places
    )


def _time(places: int, days: float) -> str:
    hours, _, rest = _duration(places, days % 1).partition(":")
    return f"{int(hours) % 24:02}:{rest}"


def _moment(has_time: bool, from_1904: bool, days: float) -> str:
    if days < 1 and has_time:
        return _time(0, days)
    # The year 10000.
    end = _LAST_DAY - 1462 * from_1904
    # Excel counts a 29 February in 1900.
    if not 1 <= days < end or (int(days) == 60 and not from_1904):
        return general(days)
    epoch = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30 + (days < 60))
    seconds = min(round(days * _DAY), end * _DAY - 1)
    text = (epoch + timedelta(0, seconds)).isoformat(" ")
    return text.removesuffix(" 00:00:00") if has_time else text[:10]
