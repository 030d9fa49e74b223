"""Writes into a page what a browser shows and the converter drops: numbers, strokes and a form's answers."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from tidemill.media.text.html_numbers import labels
from tidemill.media.text.html_styles import Styles

# These pass through the converter, and then become Markdown. Icon fonts take the private characters.
_STRUCK, _LABEL = "\ufdd0", "\ufdd1"

# Each opens with a fixed text, which is quick to search for. Most pages have none.
_NUMBERS = tuple(map(re.compile, (r"<ol\b", r"counters?\(", r"list-style[^;}\"']*?(?:decimal|er-|cjk)")))
_OTHERS = tuple(map(re.compile, (r"<(?:s|del|strike|input|select)\b", "line-through", "srcdoc")))
_STRIKING = "s, del, strike"
_BLOCKS = frozenset({"p", "div", "section", "h1", "h2", "h3", "h4", "h5", "h6"})
_UNSHOWN_INPUTS = frozenset({"hidden", "password", "submit", "reset", "button", "image", "file", "color"})
_TEXT = re.compile(r"\S(?:.*\S)?")
_STRUCK_TWICE = re.compile(f"{_STRUCK}( *){_STRUCK}")
_LABELLED = re.compile(
    rf"(?P<marker>(?:\d+[.)]|[-*+]) +)?(?P<heading>#+ )?{_LABEL}(?P<label>.*?){_LABEL} *"
    # The item's text may begin on the next line of the page's source.
    r"(?:\n +(?![ |>`]|(?:\d+[.)]|[-*+]) ))?"
)
_MARKDOWN_NUMBER = re.compile(r"\d{1,9}[.)]")


def written_out(source: str) -> str:
    lowered = source.lower()
    has_numbers = any(sign.search(lowered) for sign in _NUMBERS)
    if not has_numbers and not any(sign.search(lowered) for sign in _OTHERS):
        return source
    tree = LexborHTMLParser(source)
    if not tree.root:
        return source
    styles = Styles(tree)
    numbered = list(labels(tree.root, styles)) if has_numbers else []
    _strike(tree, styles)
    for node, label in numbered:
        _prefix(node, f"{_LABEL}{label}{_LABEL}")
    _fill_in(tree)
    for frame in tree.css("iframe[srcdoc]"):
        inner = LexborHTMLParser(written_out(frame.attributes["srcdoc"] or "")).body
        for child in list(inner.iter(include_text=True)) if inner else ():
            frame.insert_before(child)
    return tree.html or ""


def resolved(markdown: str) -> str:
    if _STRUCK in markdown:
        markdown = _STRUCK_TWICE.sub(r"\1", markdown).replace(_STRUCK, "~~")
    return _LABELLED.sub(_labelled, markdown).replace(_LABEL, "") if _LABEL in markdown else markdown


def _labelled(found: re.Match[str]) -> str:
    """Markdown numbers only in digits, so any other number follows a bullet."""
    marker, heading, label = found["marker"], found["heading"] or "", found["label"].replace("\\", "")
    if marker and _MARKDOWN_NUMBER.fullmatch(label):
        return f"{label} {heading}"
    return ("- " if marker else "") + heading + f"{label} " * bool(label)


def _strike(tree: LexborHTMLParser, styles: Styles) -> None:
    """Each line of text is marked alone, since Markdown's strokes cannot cross blocks."""
    tagged = tree.css(_STRIKING)
    styled = {
        id for id, style in styles.own.items() if "line-through" in style.get("text-decoration", "").lower()
    }
    struck = [*tagged, *(node for node in (tree.css("*") if styled else ()) if node.mem_id in styled)]
    texts = {
        text.mem_id: text for node in struck for text in node.traverse(include_text=True) if text.is_text_node
    }
    for text in texts.values():
        text.replace_with(_TEXT.sub(rf"{_STRUCK}\g<0>{_STRUCK}", text.text_content or ""))
    for node in tagged:
        node.unwrap(delete_empty=True)


def _prefix(node: LexborNode, text: str) -> None:
    """On the first line of its text."""
    while first := next((one for one in node.iter(include_text=True) if _is_shown(one)), None):
        if first.tag not in _BLOCKS:
            first.insert_before(text)
            return
        node = first
    node.insert_child(text)


def _is_shown(node: LexborNode) -> bool:
    return node.is_element_node or (node.is_text_node and bool((node.text_content or "").strip()))


def _fill_in(tree: LexborHTMLParser) -> None:
    for field in tree.css("input"):
        attributes = field.attributes
        kind = (attributes.get("type") or "text").lower()
        # Sites open their menus with check boxes.
        if kind in _UNSHOWN_INPUTS or "hidden" in attributes or attributes.get("role") == "button":
            field.decompose()
        elif kind in ("checkbox", "radio"):
            field.replace_with(" ☒ " if "checked" in attributes else " ☐ ")
        elif value := attributes.get("value"):
            field.replace_with(f" {value} ")
    # The converter would strip the spaces that part a label from its neighbours.
    for label in tree.css("label"):
        label.insert_after(" ")
        label.unwrap(delete_empty=True)
    for menu in tree.css("select"):
        chosen = menu.css("option[selected]") or menu.css("option")[: "multiple" not in menu.attributes]
        menu.replace_with(" " + ", ".join(option.text().strip() for option in chosen) + " ")
