"""The values of formulas that were saved without one, as programs that write workbooks leave them."""

import re
import tempfile
from collections.abc import Collection
from functools import cached_property

import ironcalc

from tidemill.media.base import MIB
from tidemill.media.office.package import Package
from tidemill.media.office.sheets.cells import column_of
from tidemill.system import activity

# The engine holds the whole workbook.
MAX_COMPUTED_BYTES = 32 * MIB
# Cells that the formulas look at. So many take up to a minute, and show no progress.
MAX_WORK = 500_000_000
_FORMULA = re.compile(rb"[<:]f(?: [^<>]*)?>([^<]+)")
_RANGE = re.compile(rb"\b([A-Z]{1,3})\$?(\d{0,7}):\$?([A-Z]{1,3})\$?(\d{0,7})")
# What these give depends on when or where the file is opened. Under another name, they are unknown.
_VOLATILE = re.compile(
    rb"\b(?=(?:TODAY|NOW|RAND|RANDBETWEEN|RANDARRAY|CELL|INFO)\([^<>]*</(?:\w+:)?f>)", re.I
)
# Errors that may only mean that the engine falls short.
_UNKNOWN = frozenset({"#NAME?", "#ERROR!", "#N/IMPL!", "#CIRC!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"})


class Formulas:
    def __init__(self, package: Package) -> None:
        self._package = package

    def value(self, sheet: str, row: int, column: int) -> str | float | bool | None:
        """None if it cannot be computed."""
        if self._model is None or sheet not in self._sheets:
            return None
        try:
            value = self._model.get_cell_value(self._sheets[sheet], row + 1, column + 1)
        except ironcalc.WorkbookError:
            return None
        return None if value in _UNKNOWN else value

    @cached_property
    def _sheets(self) -> dict[str, int]:
        assert self._model
        return {sheet["name"]: at for at, sheet in enumerate(self._model.get_worksheets_properties())}

    @cached_property
    def _model(self) -> ironcalc.Model | None:
        package = self._package
        parts = [part for part in package if part.endswith(".xml")]
        if sum(map(package.size_of, parts)) > MAX_COMPUTED_BYTES:
            return None
        texts = {part: _VOLATILE.sub(b"NO", package.read(part)) for part in parts}
        if _work(texts.values()) > MAX_WORK:
            return None
        for part, text in texts.items():
            package.write(part, text)
        with tempfile.NamedTemporaryFile(suffix=".xlsx") as file:
            file.write(package.zipped())
            file.flush()
            try:
                model = ironcalc.load_from_xlsx(file.name)
                activity.tick()
                model.evaluate()
            # A panic in Rust is no `Exception`, and its class cannot be imported.
            except BaseException as error:
                if not isinstance(error, ironcalc.WorkbookError) and type(error).__name__ != "PanicException":
                    raise
                return None
        return model


def _work(parts: Collection[bytes]) -> int:
    """A look-up in each row of a long table takes the square of its length."""
    longest = max((part.count(b"row>") for part in parts), default=0)
    ranges = (one for part in parts for formula in _FORMULA.findall(part) for one in _RANGE.findall(formula))
    return sum(
        (abs(column_of(right.decode()) - column_of(left.decode())) + 1)
        * (abs(int(bottom) - int(top)) + 1 if top and bottom else longest)
        for left, top, right, bottom in ranges
    )
