"""Keeps raised and lowered text apart from its base. The readers would make 10⁶ 106, and x³ x3."""

import re

# One is put on each side of such text in the file, and becomes a tag in the Markdown.
RAISED, LOWERED = "\ue7d3", "\ue7d4"

_RTF_RUN = re.compile(
    rb"(?<!\\)\\(?:super(?![a-z])|up[3-9]|up[1-9]\d|(?P<sub>sub(?![a-z])|dn[3-9]|dn[1-9]\d))"
    rb"(?:\s*\\(?!u-?\d|(?:nosupersub|plain|par|cell)\b|(?:su(?:b|per)|up|dn)0)[a-z]++(?:-?\d++)?+)*+"
    rb" ?[\r\n]*+(?P<text>(?:[^\\{};]|\\'\w\w|\\u-?\d+)++)(?!;)"
)
_HTML_ELEMENT = re.compile(
    r"<(?P<tag>su[bp]|span)\b(?P<attributes>[^<>]*)(?<!/)>(?P<text>(?:(?!</?(?P=tag)\b).){1,200}+)(?=</(?P=tag)>)",
    re.IGNORECASE | re.DOTALL,
)
# The second form is LibreOffice's.
_CSS_SCRIPT = re.compile(
    r"vertical-align\s*:\s*su(?:per|(b))\b|top: (?:-0|(0))\.\d+em;\s*vertical-align: baseline"
)
_CSS_CLASS = re.compile(r"\.([\w-]+)\s*(?:,|$)")
_CLASSES = re.compile(r"""class=["']?([\w -]*)""")
_MARKED = re.compile(f"([{RAISED}{LOWERED}])( *)([^{RAISED}{LOWERED}\n|]*?)( *)\\1")
# These read as well on the line: ordinals' endings, signs, and notes in brackets or links.
_PLAIN = re.compile(r"st|nd|rd|th|er|re|ère|ème|[®™©°ºª*†‡\\ ]*|.*\[.*")
_LONGEST = 30


def reads_as_plain(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text))


def in_rtf(data: bytes) -> bytes:
    return _RTF_RUN.sub(lambda run: _around(run, b"{\\uc0\\u%d}" % (ord(_mark(run["sub"])) - 65536)), data)


def script_classes(css: str) -> dict[str, str]:
    """The mark for each class of a style sheet that raises or lowers its text."""
    rules = (rule.rpartition("{") for rule in css.split("}")) if _CSS_SCRIPT.search(css) else ()
    return {
        name: _mark(script.lastindex)
        for selectors, _, body in rules
        if (script := _CSS_SCRIPT.search(body))
        for name in _CSS_CLASS.findall(selectors[-1000:])
    }


def in_html(markup: str, classes: dict[str, str]) -> str:
    def marked(element: re.Match[str]) -> str:
        tag, attributes, text = element.group("tag", "attributes", "text")
        if tag.lower() != "span":
            mark = _mark(tag.lower() == "sub")
        elif script := _CSS_SCRIPT.search(attributes):
            mark = _mark(script.lastindex)
        else:
            names = " ".join(_CLASSES.findall(attributes)).split()
            mark = next((classes[name] for name in names if name in classes), "")
        if not mark:
            return f"<{tag}{attributes}>{in_html(text, classes)}"
        # As a reference it fits any encoding.
        return f"<{tag}{attributes}>&#{ord(mark)};{text}&#{ord(mark)};"

    has_any = classes or _CSS_SCRIPT.search(markup) or re.search("<[sS][uU][bpBP]", markup)
    return _HTML_ELEMENT.sub(marked, markup) if has_any else markup


def resolved(markdown: str) -> str:
    if RAISED not in markdown and LOWERED not in markdown:
        return markdown
    joined = markdown.replace(RAISED * 2, "").replace(LOWERED * 2, "")
    return _MARKED.sub(_tagged, joined).replace(RAISED, "").replace(LOWERED, "")


def _tagged(marked: re.Match[str]) -> str:
    mark, before, text, after = marked.groups()
    if len(text) > _LONGEST or reads_as_plain(text):
        return before + text + after
    tag = "sup" if mark == RAISED else "sub"
    return f"{before}<{tag}>{text}</{tag}>{after}"


def _mark(is_lowered: object) -> str:
    return LOWERED if is_lowered else RAISED


def _around(run: re.Match[bytes], mark: bytes) -> bytes:
    return run[0].removesuffix(run["text"]) + mark + run["text"] + mark
