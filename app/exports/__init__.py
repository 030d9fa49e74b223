"""Writes rows and chunks as a table, or rows as a folder with a file for each."""

from tidemill.exports.export import Export, Selection, check_view
from tidemill.exports.folders import FOLDERS, write_folder
from tidemill.exports.lines import json_line
from tidemill.exports.records import Removal
from tidemill.exports.tables import TABLES, format_of, table_for
from tidemill.exports.views import VIEWS

__all__ = [
    "FOLDERS",
    "TABLES",
    "VIEWS",
    "Export",
    "Removal",
    "Selection",
    "check_view",
    "format_of",
    "json_line",
    "table_for",
    "write_folder",
]
