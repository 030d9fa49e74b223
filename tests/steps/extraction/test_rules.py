"""Names, their spellings, and the portions that long texts are read in."""

import random
import re

import pytest

from tidemill.models.runtime.faiss import faiss
from tidemill.steps.extraction.linking import Linker
from tidemill.steps.extraction.names import key_of
from tidemill.steps.extraction.references import Named, full_names
from tidemill.steps.extraction.spans import as_prose, spans
from tidemill.steps.portions import portions


def linked(type, *spellings, library=faiss):
    """Whether each is linked to the first."""
    keys = [key_of(one, type) for one in spellings]
    group = Linker(type, sorted(set(keys)), library and library()).group(keys[0])
    return [key in group for key in keys[1:]]


@pytest.mark.parametrize("library", [faiss, None])
@pytest.mark.parametrize(
    "spellings",
    [
        ("place", "Zürich", "ZURICH", "Zurich's"),
        ("place", "the U.S.", "US"),
        ("place", "St. Louis", "Saint Louis"),
        ("person", "Angela Merkel", "Dr. Angela Merkel", "Ange1a Merkel"),
        ("organisation", "J.P. Morgan", "JPMorgan", "JP Morgan"),
        ("organisation", "Acme Corporation", "ACME Corp.", "Acme"),
        ("organisation", "Delta Engineering", "Delta Enginering", "Delta Engienering", "DELTA ENGlNEERING"),
    ],
)
def test_spellings_of_one_name_are_linked(spellings, library):
    assert all(linked(*spellings, library=library))


@pytest.mark.parametrize(
    "spellings",
    [
        ("place", "Austria", "Australia"),
        ("place", "Niger", "Nigeria"),
        ("place", "Woodbridge", "Woodridge"),
        ("place", "Casablanca", "Casa Blanca"),
        ("person", "Kirsten Dunst", "Kristen Dunst", "Kirsten Danst", "Dunst"),
        ("person", "Bianca Jagger", "Blanca Jagger"),
        ("person", "Ben Jonson", "Ben Johnson"),
        ("person", "George Bush", "George W. Bush", "George Bush Jr."),
        ("organisation", "Robertson Freight", "Roberson Freight"),
        ("organisation", "University of Columbia", "University of Colombia"),
        ("organisation", "Studio 54", "Studio 55", "Studio 5 4"),
        ("organisation", "Merck KGaA", "Merck & Co.", "Merck"),
    ],
)
def test_different_names_stay_apart(spellings):
    assert not any(linked(*spellings))


def test_a_surname_stands_for_a_full_name_only_if_it_can_mean_no_other():
    def last(*people, before=""):
        named = [Named(one, "person", "", None) for one in people]
        return full_names([*named, Named("Curie", "person", before, None)])[-1]

    assert last("Marie Curie", "MARIE CURIE") == "Marie Curie"
    assert last("Marie Curie", "Pierre Curie") == last("Pierre Curie", before="and Mrs. ") == "Curie"


def test_an_acronym_stands_for_the_name_that_defines_it():
    def last(gap):
        named = [("Bank of England", None), ("BE", gap), ("BE", None)]
        return full_names([Named(text, "organisation", "", gap) for text, gap in named])[-1]

    assert (last(" ("), last(" and ")) == ("Bank of England", "BE")


def test_no_offset_moves_and_no_name_runs_over_a_cell():
    text = "| **İZMİR STRAßE** | <b>Oslo</b> |\nNEW YORK"
    assert len(as_prose(text)) == len(text) and as_prose(text).endswith("New York")
    words = [(0, 4, "B-LOC", 1), (7, 11, "I-LOC", 1), (12, 15, "I-LOC", 0.5), (16, 19, "B-MISC", 1)]
    assert list(spans("Oslo | Cape Cod Cup", words)) == [(0, 4, "place", 1), (7, 15, "place", 0.75)]


@pytest.mark.parametrize(
    ("text", "tags", "names"),
    [
        ("Jean-Paul Sartre", "B-PER O B-PER I-PER", ["Jean-Paul Sartre"]),
        ("Curie-Bohr", "B-PER O B-PER", ["Curie", "Bohr"]),
        ("Ropes (UK) Ltd", "B-ORG O B-ORG O B-ORG", ["Ropes (UK) Ltd"]),
        ("Ropes and Sails", "B-ORG I-ORG B-ORG", ["Ropes", "Sails"]),
    ],
)
def test_names_end_where_a_reader_would_end_them(text, tags, names):
    found = zip(re.finditer(r"\w+|\S", text), tags.split(), strict=True)
    words = [(*word.span(), tag, 1) for word, tag in found]
    assert [text[one.start : one.end] for one in spans(text, words)] == names


def test_portions_hold_everything_and_an_edit_changes_few():
    rng = random.Random(1)

    def cut(text):
        found = [text[start:end] for start, end in portions(text, 2000)]
        assert "".join(found) == text and max(len(one.encode()) for one in found) <= 2000
        return set(found)

    cut("潮" * 5000)
    lines = [" ".join(f"é{rng.randrange(999)}" for _ in range(rng.randrange(5, 40))) for _ in range(600)]
    before = cut("\n\n".join(lines))
    edits = ([*lines[:at], "A new paragraph. " * 8, *lines[at:]] for at in range(0, 600, 20))
    changed = [len(cut("\n\n".join(edited)) - before) for edited in edits]
    assert len(before) > 40 and sum(changed) / len(changed) < 2.5
