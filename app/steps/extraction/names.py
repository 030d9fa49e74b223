"""Brings the spellings of a name to one form, as far as that cannot join two names."""

import re
import unicodedata

PERSON, ORGANISATION, PLACE = TYPES = "person", "organisation", "place"

_LONGEST = 200
_LATIN_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_POSSESSIVE = re.compile(r"(?<=\w)['’]s\W*$")
_DOTTED = re.compile(r"\b(?:[a-z]\.){1,5}[a-z]\b")
_TITLES = {"dr", "prof", "professor", "sir", "dame", "president", "senator", "chancellor", "judge"}
_SHORT_WORDS = {
    ORGANISATION: {
        "corporation": "corp",
        "incorporated": "inc",
        "limited": "ltd",
        "company": "co",
        "berhad": "bhd",
        "sendirian": "sdn",
        "private": "pvt",
        "university": "univ",
        "department": "dept",
        "international": "intl",
        "organisation": "organization",
        "centre": "center",
    },
    PLACE: {"saint": "st", "mount": "mt", "fort": "ft"},
    PERSON: {"junior": "jr", "senior": "sr"},
}
# Short on purpose. Lists of every country's forms hold words such as UK, VAT, PC and Unlimited.
_LEGAL_FORM = re.compile(
    r"(?: (?:and co|co|corp|inc|ltd|llc|llp|lp|plc|gmbh|ag|kg|kgaa|se|sa|sarl|sas|spa|srl|bv|nv|ab|oy|oyj|"
    r"asa|pty|pte|pvt|sdn|bhd|kk))+$"
)
# What OCR reads for what. It also confuses i and l, but so do names, such as Bianca and Blanca.
_LOOKALIKES = (("rn", "m"), ("vv", "w"), ("0", "o"), ("1", "l"), ("5", "s"))
# Among capitals there is no doubt.
_MEANT_I = re.compile(r"(?<=[A-Z]{2})[l1](?=[A-Z]+\b)")


def tidied(spelling: str) -> str:
    """On one line, and without what a database refuses."""
    return " ".join(spelling.replace("\0", " ").split())[:_LONGEST]


def key_of(spelling: str, type: str) -> str:
    """Without case, accents, punctuation, titles and articles, and with usual words in their short form."""
    text = _MEANT_I.sub("I", unicodedata.normalize("NFKD", spelling))
    text = _LATIN_ACCENTS.sub("", text.casefold())
    text = _DOTTED.sub(lambda found: found[0].replace(".", ""), unicodedata.normalize("NFC", text))
    text = re.sub("['’]", "", text if type == ORGANISATION else _POSSESSIVE.sub("", text))
    kept = (
        one if unicodedata.category(one)[0] in "LMN" or one == "+" else " "
        for one in text.replace("&", " and ")
    )
    short = _SHORT_WORDS.get(type, {})
    words = [short.get(word, word) for word in "".join(kept).split()]
    while len(words) > 1 and (words[0] in _TITLES if type == PERSON else words[0] == "the"):
        del words[0]
    return " ".join(words)[:_LONGEST]


def without_legal_form(key: str) -> tuple[str, str]:
    """An organisation's own name, and its legal form if the key has one."""
    found = _LEGAL_FORM.search(key)
    return (key[: found.start()], found[0].strip()) if found else (key, "")


def is_legal_form(spelling: str) -> bool:
    return _LEGAL_FORM.fullmatch(f" {key_of(spelling, ORGANISATION)}") is not None


def as_scanned(word: str) -> str:
    """Equal for words that differ only in letters which OCR confuses. A number stays as it is."""
    if len(word) < 5 or sum(map(str.isdigit, word)) > 1 or word[-1].isdigit():
        return word
    rest = word[1:]
    for seen, meant in _LOOKALIKES:
        rest = rest.replace(seen, meant)
    return word[0] + rest
