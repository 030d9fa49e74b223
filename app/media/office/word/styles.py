"""The settings of a docx's runs and paragraphs, with those that they inherit from styles."""

from tidemill.media.office import runs
from tidemill.media.office.package import Element, is_on, whole_number
from tidemill.media.office.runs import Look

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
VAL = W + "val"

Settings = dict[str, str]

_NAMES = ("rStyle", "vanish", "strike", "dstrike", "vertAlign", "position", "rFonts")
_WANTED = {W + name: name for name in _NAMES}
_SETTINGS = W + "rPr"
_HEIGHTS = {"superscript": 1, "subscript": -1}
# In half points. Less only lines text up.
_LEAST_SHIFT = 3


def value(element: Element | None, *path: str) -> str | None:
    for name in path:
        if element is None:
            return None
        element = next(element.iterchildren(W + name), None)
    return None if element is None else element.get(VAL, "1")


def own_settings(holder: Element) -> Settings:
    """Of a run, a paragraph's end mark, a list level or a style."""
    found: Settings = {}
    for settings in holder:
        for one in settings if settings.tag == _SETTINGS else ():
            if (name := _WANTED.get(str(one.tag))) != "rFonts":
                found |= {name: one.get(VAL, "1")} if name else {}
            elif font := one.get(W + "asciiTheme") or one.get(W + "ascii") or one.get(W + "hAnsi"):
                found["font"] = font
    return found


def look_of(settings: Settings) -> Look:
    if not settings:
        return runs.PLAIN
    shift = whole_number(settings.get("position"))
    height = _HEIGHTS.get(settings.get("vertAlign", ""), shift * (abs(shift) >= _LEAST_SHIFT))
    return runs.look(
        is_on(settings.get("strike")) or is_on(settings.get("dstrike")), height, settings.get("font")
    )


class Styles:
    def __init__(self, root: Element | None) -> None:
        found = root.iterchildren(W + "style") if root is not None else ()
        self._styles = {style.get(W + "styleId"): style for style in found}
        self._settings: dict[str | None, Settings] = {}

    def chain(self, name: str | None) -> list[Element]:
        """A style, and those that it is based on."""
        found: list[Element] = []
        while name and (style := self._styles.get(name)) is not None and style not in found:
            found.append(style)
            name = value(style, "basedOn")
        return found

    def of_run(self, run: Element, paragraph_style: str | None) -> Settings:
        own = own_settings(run)
        if paragraph_style is None and "rStyle" not in own:
            return own
        # A paragraph that is raised as a whole has no base to stand apart from.
        level = {"vertAlign": "", "position": ""}
        return self._inherited(paragraph_style) | level | self._inherited(own.get("rStyle")) | own

    def _inherited(self, name: str | None) -> Settings:
        if name not in self._settings:
            chain = reversed(self.chain(name))
            self._settings[name] = {key: one for style in chain for key, one in own_settings(style).items()}
        return self._settings[name]
