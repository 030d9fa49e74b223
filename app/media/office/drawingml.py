"""The text of shapes, diagrams and charts, which docx, pptx and xlsx write alike."""

from collections.abc import Iterator
from itertools import groupby

from tidemill.media.office import number_formats, runs
from tidemill.media.office.package import Element, is_on, name_of, whole_number
from tidemill.media.office.runs import Look, Run
from tidemill.media.text.delimited import line_of

A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"

# By its number, each point of one dimension of a series.
_Points = dict[int, str]
_LABELS = ("{*}cat", "{*}xVal")
_VALUES = ("{*}val", "{*}yVal", "{*}bubbleSize")


def look_of(run: Element) -> Look:
    if (settings := run.find(A + "rPr")) is None:
        return runs.PLAIN
    fonts = {name_of(one): one.get("typeface") for one in settings}
    # The font for symbols applies only to private characters.
    is_private = any("\uf000" <= letter <= "\uf0ff" for letter in run.findtext(A + "t", "").strip()[:1])
    font = fonts.get("sym") if is_private and "sym" in fonts else fonts.get("latin")
    height = whole_number(settings.get("baseline", "").removesuffix("%"))
    return runs.look(settings.get("strike", "noStrike") != "noStrike", height, font)


def paragraphs(root: Element) -> Iterator[list[Run]]:
    for paragraph in root.iter(A + "p"):
        yield [
            ("\n", runs.PLAIN) if one.tag == A + "br" else (one.findtext(A + "t", ""), look_of(one))
            for one in paragraph.iterchildren(A + "r", A + "fld", A + "br")
        ]


def texts(root: Element) -> list[str]:
    return [text for text in map(runs.paragraph, paragraphs(root)) if text]


def diagram(root: Element) -> str:
    items = (" ".join(" ".join(texts(point)).split()) for point in root.iter("{*}pt"))
    return "\n".join(f"- {item}" for item in items if item)


def chart_titles(root: Element) -> list[str]:
    """Of the chart and its axes, and any labels that were typed."""
    linked = (value.text or "" for value in root.iterfind(".//{*}title/{*}tx//{*}v"))
    return list(dict.fromkeys([*texts(root), *map(runs.plain, linked)]))


def chart_tables(root: Element) -> list[str]:
    """Series that have the same categories share a table."""
    from_1904 = any(is_on(one.get("val", "1")) for one in root.iterfind("{*}date1904"))
    tables = []
    for labels, group in groupby(_series(root, from_1904), lambda series: series[0]):
        names, columns = zip(*((name, points) for _, name, points in group), strict=True)
        numbers = sorted({at for points in (labels, *columns) for at in points})
        rows = [["", *names], ["---"] * (len(names) + 1)]
        rows += [
            [labels.get(at, "" if labels else str(at + 1)), *(one.get(at, "") for one in columns)]
            for at in numbers
        ]
        tables += ["\n".join(map(line_of, rows))] * any(columns)
    return tables


def _series(root: Element, from_1904: bool) -> Iterator[tuple[_Points, str, _Points]]:
    """The categories, the name and the values of each."""
    # The charts of Office 2016 keep their data apart from their series.
    data = {one.get("id"): one for one in root.iterfind("{*}chartData/{*}data")}
    labels: _Points = {}
    # An axis of dates shows any number as one.
    axes = (one.get("formatCode", "") for one in root.iterfind(".//{*}plotArea/*/{*}numFmt"))
    has_dates = any("yy" in code.lower() for code in axes)
    dates = "yyyy-mm-dd hh:mm" if has_dates else None
    for series in root.iter("{*}ser", "{*}series"):
        name = runs.escaped(" ".join(one.text or "" for one in series.iterfind("{*}tx//{*}v")))
        source = next((data.get(one.get("val"), series) for one in series.iterfind("{*}dataId")), series)
        for one in source.iterchildren(*_LABELS, "{*}strDim"):
            labels = _points(one, dates, from_1904)
        holders = (series, next(series.iterancestors(), series))
        formats = (one for holder in holders for one in holder.iterfind("{*}dLbls/{*}numFmt"))
        code = next((one.get("formatCode") for one in formats if not is_on(one.get("sourceLinked"))), None)
        for one in source.iterchildren(*_VALUES, "{*}numDim"):
            suffix = " (size)" * (name_of(one) == "bubbleSize")
            yield labels, name + suffix, _points(one, code, from_1904)


def _points(dimension: Element, code: str | None, from_1904: bool) -> _Points:
    """Categories in several levels are joined. Each of an outer level holds until the next."""
    found: _Points = {}
    is_numeric = name_of(dimension) == "numDim" or any(
        True for _ in dimension.iter("{*}numCache", "{*}numLit")
    )
    for depth, level in enumerate(dimension.findall(".//{*}lvl") or [dimension]):
        usual = level.get("formatCode") or level.findtext(".//{*}formatCode", "")
        points = {}
        for point in level.iter("{*}pt"):
            text = point.findtext("{*}v") or point.text or ""
            write = number_formats.formatter(code or point.get("formatCode") or usual, from_1904)
            try:
                text = write(float(text)) if is_numeric else text
            except ValueError:
                text = text.strip()
            points[whole_number(point.get("idx"))] = runs.escaped(text).strip()
        outer = ""
        for at in sorted(found) if depth else ():
            outer = points.get(at, outer)
            found[at] = f"{outer} / {found[at]}" if outer else found[at]
        found = found or points
    return found
