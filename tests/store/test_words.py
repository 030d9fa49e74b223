"""What the full-text index takes for a word."""

from hypothesis import given
from hypothesis.strategies import lists, sampled_from

from tidemill.store.words import words

PIECES = [*"aZ9 _=|.\né\u0301\u0338ßİ東京ก²ﬁ’कि\xa0", "x" * 150]


@given(lists(sampled_from(PIECES)).map("".join))
def test_a_text_has_the_same_words_among_any_others(text):
    assert words(text + " ebb" * 2000)[:-2000] == words(text + " ебб" * 2000)[:-2000]
