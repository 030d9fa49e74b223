"""Times `tidemill ingest --steps parse` on large spreadsheets, which it makes.

python -m benchmarks.spreadsheets FOLDER [NAME...]
"""

import csv
import io
import random
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import xlsxwriter

from benchmarks.measure import TIDEMILL, measure

HEAD = ["order", "day", "customer", "town", "goods", "note", *(f"figure {at}" for at in range(14))]
TOWNS = ["Woodbridge", "Eling", "Carew", "Thorrington", "Rupelmonde", "Bréhat", "Olhão"]
GOODS = ["rope", "tar", "flour", "oats", "rye", "nails", "sailcloth", "lamp oil"]
FIRST_DAY = date(2020, 1, 1)


def rows(count: int) -> Iterator[list[str | float | date]]:
    """A text that no other row has, a date, four texts that repeat, seven counts and seven amounts."""
    chance = random.Random(1)
    for number in range(count):
        yield [
            f"SO-{number:07}",
            FIRST_DAY + timedelta(chance.randrange(2000)),
            f"Customer {chance.randrange(50_000)}",
            chance.choice(TOWNS),
            chance.choice(GOODS),
            ", ".join(chance.choices(GOODS, k=2)),
            *(int(chance.random() * 1000) for _ in range(7)),
            *(int(chance.random() * 500_000) / 100 for _ in range(7)),
        ]


def workbook(count: int, path: Path, stray_row: int = 0) -> None:
    """With shared strings, as Excel writes it."""
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        sheet = book.add_worksheet()
        sheet.set_column(13, 19, None, book.add_format({"num_format": "#,##0.00"}))
        sheet.write_row(0, 0, HEAD)
        for number, row in enumerate(rows(count), 1):
            sheet.write_row(number, 0, row)
        if stray_row:
            sheet.write(stray_row - 1, 25, "stray")


def open_sheet(count: int, path: Path) -> None:
    names = " ".join(
        f'xmlns:{one}="urn:oasis:names:tc:opendocument:xmlns:{one}:1.0"'
        for one in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        with io.TextIOWrapper(archive.open("content.xml", "w"), "utf-8") as file:
            file.write(f"<office:document-content {names}><office:body><office:spreadsheet><table:table>")
            for row in (HEAD, *rows(count)):
                cells = "".join(f"<table:table-cell><text:p>{one}</text:p></table:table-cell>" for one in row)
                file.write(f"<table:table-row>{cells}</table:table-row>")
            file.write("</table:table></office:spreadsheet></office:body></office:document-content>")


def delimited(count: int, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(HEAD)
        writer.writerows(rows(count))


FILES: dict[str, Callable[[Path], None]] = {
    "stray.xlsx": partial(workbook, 20, stray_row=300_000),
    "35000.xlsx": partial(workbook, 35_000),
    "35000.ods": partial(open_sheet, 35_000),
    "million.xlsx": partial(workbook, 1_000_000),
    "100MB.csv": partial(delimited, 690_000),
}


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    print("| file | size | time | processor time | peak memory | largest process |\n" + "| --- " * 6 + "|")
    for name in names or FILES:
        if not (path := folder / name).exists():
            FILES[name](path)
        with tempfile.TemporaryDirectory(dir=folder) as home:
            run = measure([*TIDEMILL, "ingest", "--steps", "parse", path], {"TIDEMILL_HOME": home})
        print(
            f"| {name} | {path.stat().st_size / 1e6:.2f} MB | {run.seconds:.1f} s "
            f"| {run.processor_seconds:.1f} s | {run.peak_bytes >> 20} MiB | {run.largest_bytes >> 20} MiB |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
