import pytest

from tidemill.search.snippets import snippet
from tidemill.search.terms import Terms

FILLER = "The weather stayed as it was. " * 30


@pytest.mark.parametrize(
    ("query", "spellings"),
    [
        ("INV-2041", {("inv", "2041"), ("inv2041",)}),
        ("inv2041", {("inv", "2041"), ("inv2041",)}),
        ("112.50", {("112", "50")}),
        ("the e-mail", {("e", "mail")}),
    ],
)
def test_a_code_has_two_spellings_and_an_amount_has_one(query, spellings):
    [term] = Terms.of(query).terms
    assert set(term) == spellings


@pytest.mark.parametrize(
    ("text", "query", "shown"),
    [
        (f"{FILLER}The miller retired. {FILLER}", "millers", "The miller retired."),
        (f"A miller. {FILLER}The miller retired. {FILLER}", "miller retired", "The miller retired."),
        (f"{FILLER}It ends with INV-2041", "INV-2041", "with INV-2041"),
        ("天气很好。" * 100 + "销售收入增长了。" + "天气很好。" * 100, "销售收入", "销售收入增长了"),
        (f"First words. {FILLER}", "absent", "First words."),
        (
            "## Tides\n\n| Day | **High** |\n| --- | --- |\n| Monday | 6:40 |",
            "",
            "Tides Day High Monday 6:40",
        ),
    ],
)
def test_a_snippet_is_the_stretch_with_the_query_s_words(text, query, shown):
    found = snippet(text, Terms.of(query).words)
    assert shown in found and len(found) < 240


@pytest.mark.parametrize(
    ("query", "spellings"),
    [
        ("1234.50", {("1234", "50"), ("1", "234", "50")}),
        ("€1,234.50", {("1234", "50"), ("1", "234", "50")}),
        ("2500000", {("2500000",), ("2", "500", "000")}),
        ("2026", {("2026",)}),
        ("012345", {("012345",)}),
        ("1.234", {("1", "234")}),
    ],
)
def test_an_amount_is_found_with_or_without_its_thousands_marked(query, spellings):
    [term] = Terms.of(query).terms
    assert set(term) == spellings
