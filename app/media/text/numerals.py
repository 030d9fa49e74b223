"""The numbers of clauses and lists, in the styles of ECMA-376, 17.18.59."""

from collections.abc import Callable, Sequence
from functools import partial

_ROMAN = dict(
    zip(
        ["M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"],
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        strict=True,
    )
)
_HEBREW = dict(
    zip("תשרקצפעסנמלכיטחזוהדגבא", (400, 300, 200, *range(100, 9, -10), *range(9, 0, -1)), strict=True)
)
_SMALL = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"]
_SMALL += ["twelve", *(f"{stem}teen" for stem in ("thir", "four", "fif", "six", "seven", "eigh", "nine"))]
_TENS = ["-", "ten", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth"}
_ORDINALS |= {"nine": "ninth", "twelve": "twelfth"}
_HAN = "〇一二三四五六七八九"
_LARGEST = 9999


def _added(signs: dict[str, int], number: int) -> str:
    text = ""
    for sign, value in signs.items():
        count, number = divmod(number, value)
        text += sign * count
    return text


def _lettered(letters: Sequence[str], number: int) -> str:
    """After z come aa and bb."""
    rounds, at = divmod(number - 1, len(letters))
    return letters[at] * (rounds + 1)


def _cycled(signs: Sequence[str], number: int) -> str:
    return signs[(number - 1) % len(signs)]


def _listed(signs: Sequence[str], number: int) -> str:
    return signs[number - 1] if number <= len(signs) else str(number)


def _digits(digits: str, number: int) -> str:
    return "".join(digits[int(digit)] for digit in str(number))


def _counted(digits: str, units: str, zero: str, bare: int, number: int) -> str:
    """Twenty-one is two, ten, one. Before the first `bare` units, a leading one goes unsaid."""
    text, gap = "", ""
    for place, digit in reversed(list(enumerate(map(int, reversed(str(number)))))):
        if digit:
            is_unsaid = digit == 1 and 0 < place <= bare and not (text and zero)
            text, gap = text + gap + digits[digit] * (not is_unsaid) + ("", *units)[place], ""
        else:
            gap = zero
    return text


def _cardinal(number: int) -> str:
    for size, name in ((1000, "thousand"), (100, "hundred")):
        if number >= size:
            return f"{_cardinal(number // size)} {name} {_cardinal(number % size)}".removesuffix(" zero")
    return (
        _SMALL[number]
        if number < 20
        else f"{_TENS[number // 10]}-{_SMALL[number % 10]}".removesuffix("-zero")
    )


def _ordinal(number: int) -> str:
    words = _cardinal(number)
    last = words.replace("-", " ").rpartition(" ")[2]
    return words.removesuffix(last) + _ORDINALS.get(last, f"{last}th".replace("yth", "ieth"))


def _run(first: str, count: int) -> str:
    return "".join(chr(ord(first) + at) for at in range(count))


_CHINESE = partial(_counted, _HAN, "十百千", "零", 1)
_RUSSIAN, _GREEK = "абвгдежзиклмнопрстуфхцчшщыэюя", "αβγδεζηθικλμνξοπρστυφχψω"
_STYLES: dict[str, Callable[[int], str]] = {
    "decimal": str,
    "decimalHalfWidth": str,
    "decimalZero": "{:02}".format,
    "numberInDash": "- {} -".format,
    "hex": "{:X}".format,
    "none": lambda _: "",
    "upperRoman": partial(_added, _ROMAN),
    "lowerRoman": lambda number: _added(_ROMAN, number).lower(),
    "upperLetter": partial(_lettered, _run("A", 26)),
    "lowerLetter": partial(_lettered, _run("a", 26)),
    "ordinal": lambda number: f"{number}{_ordinal(number)[-2:]}",
    "cardinalText": lambda number: _cardinal(number).capitalize(),
    "ordinalText": lambda number: _ordinal(number).capitalize(),
    "chicago": partial(_lettered, "*†‡§"),
    "russianLower": partial(_lettered, _RUSSIAN),
    "russianUpper": partial(_lettered, _RUSSIAN.upper()),
    "greekLower": partial(_lettered, _GREEK),
    "greekUpper": partial(_lettered, _GREEK.upper()),
    "hebrew1": lambda number: _added(_HEBREW, number).replace("יה", "טו").replace("יו", "טז"),
    "hebrew2": partial(_lettered, list(_HEBREW)[::-1]),
    "arabicAlpha": partial(_lettered, "أبتثجحخدذرزسشصضطظعغفقكلمنهوي"),
    "arabicAbjad": partial(_lettered, "أبجدهوزحطيكلمنسعفصقرشتثخذضظغ"),
    "thaiLetters": partial(_lettered, "กขคงจฉชซฌญฎฏฐฑฒณดตถทธนบปผฝพฟภมยรลวศษสหฬอฮ"),
    **dict.fromkeys(["chineseCounting", "chineseCountingThousand"], _CHINESE),
    **dict.fromkeys(["taiwaneseCounting", "taiwaneseCountingThousand"], _CHINESE),
    "chineseLegalSimplified": partial(_counted, "零壹贰叁肆伍陆柒捌玖", "拾佰仟", "零", 0),
    "ideographLegalTraditional": partial(_counted, "零壹貳參肆伍陸柒捌玖", "拾佰仟", "零", 0),
    "japaneseCounting": partial(_counted, _HAN, "十百千", "", 3),
    "japaneseLegal": partial(_counted, "〇壱弐参四伍六七八九", "拾百阡", "", 0),
    "koreanCounting": partial(_counted, "영일이삼사오육칠팔구", "십백천", "", 3),
    "koreanDigital": partial(_digits, "영일이삼사오육칠팔구"),
    **dict.fromkeys(["ideographDigital", "taiwaneseDigital", "koreanDigital2"], partial(_digits, _HAN)),
    **dict.fromkeys(["decimalFullWidth", "decimalFullWidth2"], partial(_digits, _run("０", 10))),
    "hindiNumbers": partial(_digits, _run("०", 10)),
    "thaiNumbers": partial(_digits, _run("๐", 10)),
    "arabicNumbers": partial(_digits, _run("٠", 10)),
    "persianNumbers": partial(_digits, _run("۰", 10)),
    "ideographTraditional": partial(_listed, "甲乙丙丁戊己庚辛壬癸"),
    "ideographZodiac": partial(_listed, "子丑寅卯辰巳午未申酉戌亥"),
    "ideographEnclosedCircle": partial(_listed, _run("㈠", 10)),
    **dict.fromkeys(
        ["decimalEnclosedCircle", "decimalEnclosedCircleChinese"], partial(_listed, _run("①", 20))
    ),
    "decimalEnclosedParen": partial(_listed, _run("⑴", 20)),
    "decimalEnclosedFullstop": partial(_listed, _run("⒈", 20)),
    "ganada": partial(_cycled, "가나다라마바사아자차카타파하"),
    "chosung": partial(_cycled, "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎ"),
    "aiueo": partial(_cycled, _run("ｱ", 44) + "ｦﾝ"),
    "aiueoFullWidth": partial(
        _cycled,
        "アイウエオカキクケコサシスセソタチツテトナニヌネノハヒフヘホマミムメモヤユヨラリルレロワヲン",
    ),
    "iroha": partial(_cycled, "ｲﾛﾊﾆﾎﾍﾄﾁﾘﾇﾙｦﾜｶﾖﾀﾚｿﾂﾈﾅﾗﾑｳヰﾉｵｸﾔﾏｹﾌｺｴﾃｱｻｷﾕﾒﾐｼヱﾋﾓｾｽﾝ"),
    "irohaFullWidth": partial(
        _cycled,
        "イロハニホヘトチリヌルヲワカヨタレソツネナラムウヰノオクヤマケフコエテアサキユメミシヱヒモセスン",
    ),
}


def numeral(number: int, style: str) -> str | None:
    """None if the style is unknown. It is a name, or its first numbers as in "一, 二, 三, ..."."""
    write = _STYLES.get(style) or _by_example(style)
    if write is None:
        return None
    return write(number) if 0 < number <= _LARGEST or style == "decimalZero" else str(number)


def unknown(style: str) -> str:
    return f"Numbers in the style {style[:40]!a} are given as digits. Export the document as PDF."


def _by_example(style: str) -> Callable[[int], str] | None:
    first = [one.strip() for one in style.partition("(")[0].split(",")[:3] if "." not in one]
    if first and first[0].strip("0") == "1":
        return lambda number: str(number).zfill(len(first[0]))
    fitting = (one for one in _STYLES.values() if first == [one(at + 1) for at in range(len(first))])
    return next(fitting, None) if first else None
