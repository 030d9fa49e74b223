"""Several patterns in one, as people type them."""

import pytest

from tidemill.errors import UsageError
from tidemill.sources.selection import Selection

NAMES = ["a.log", "b.tmp", "old/c.txt", "new/d.tif", "new/e.tiff", "Smith, J.txt", "{1-2}/f.txt"]


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("*.{log,tmp}", ["a.log", "b.tmp"]),
        ("*.{log, tmp}", ["a.log", "b.tmp"]),
        ("*.{log}", ["a.log"]),
        ("{./old/,*.{log,tif{,f}}}", ["a.log", "old/c.txt", "new/d.tif", "new/e.tiff"]),
        ("{old,new}/*.{txt,tif}", ["old/c.txt", "new/d.tif"]),
        (r"Smith\, *", ["Smith, J.txt"]),
        ("*[,]*", ["Smith, J.txt"]),
        ("{1-2}/", ["{1-2}/f.txt"]),
    ],
)
def test_braces_give_alternatives(pattern, matched):
    including, excluding = Selection.of([pattern], []), Selection.of([], [pattern])
    assert [name for name in NAMES if including.selects(name.encode())] == matched
    assert [name for name in NAMES if not excluding.selects(name.encode())] == matched


@pytest.mark.parametrize("pattern", ["*.a,*.b", "old/, new/", "*.{a,b", "*.{a,b},*.c", "*.a *.b", "*.a;*.b"])
def test_a_list_in_one_pattern_is_refused(pattern):
    with pytest.raises(UsageError, match="Give each pattern by itself"):
        Selection.of([], [pattern])


def test_alternatives_are_bounded():
    with pytest.raises(UsageError, match="over 1,000"):
        Selection.of(["{a,b}" * 40], [])
