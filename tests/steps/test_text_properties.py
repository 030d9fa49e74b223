"""What a text plainly shows of its document."""

import pytest

from tidemill.datatypes.media_info import Part
from tidemill.datatypes.properties import UNKNOWN, Properties, combined
from tidemill.steps.base import Output, Segment
from tidemill.steps.text_properties import properties_column, text_properties


def shown(text, page=None):
    return text_properties(Output([Segment(text, page)]))


@pytest.mark.parametrize(
    ("text", "date"),
    [
        ("Date: 21/07/2017", "2017-07-21"),
        ("Date: 07/21/17", "2017-07-21"),
        ("Date: 04/04/2018", "2018-04-04"),
        ("Datum: 03.04.2018", "2018-04-03"),
        ("**Invoice date:** March 4, 2021\nDue date: April 3, 2021", "2021-03-04"),
        ("| No. 17 | Date | 2021-03-04 |", "2021-03-04"),
        ("日期：2021年3月4日", "2021-03-04"),
        ("Eling Mill\n\nParis, le 1er août 1975\n\nMadame,", "1975-08-01"),
        ("Thursday, 4th March 2021\n\nDear Ann, we met on 2 May 2020.", "2021-03-04"),
        ("BAKERY\nBread 2.50\nTOTAL 2.50\n24 MAR 18 10:02\nReturn by 24 APR 18", "2018-03-24"),
        ("Bread 2.50\nTOTAL 2.50\n25/03/201810:02", "2018-03-25"),
        # The order of day and month is settled by another date, or by the country.
        ("Date: 03/04/2018\nDue: 17/04/2018", "2018-04-03"),
        ("Date: 03/04/2018\nDue: 04/17/2018", "2018-03-04"),
        ("Date: 03/04/2018\nTotal £2.50", "2018-04-03"),
        ("Salem, OR 97301\nDate: 03/04/2018", "2018-03-04"),
    ],
)
def test_a_plain_date(text, date):
    assert shown(text).date == date


@pytest.mark.parametrize(
    "text",
    [
        "Date: 03/04/2018",
        "Bread $2.50\nTotal $2.50\n03/04/2018 10:02",
        "Salem, OR 97301\nDate: 03/04/2018\nTotal €2.50",
        "The mill was rebuilt on 4 March 2021, after the flood.",
        "Date of birth: 4 March 1981\nStart date: 2021-03-04\nDue date: 2021-04-03",
        "Date: 2021-03-04\nDate: 2021-03-05",
        "| Date | Total |\n| --- | --- |\n| 2021-03-04 | 2.50 |\n| 2021-03-05 | 3.50 |",
        "Date: 31/02/2021",
        "Date: 02/Jan/20t7",
        "The total paid for the repairs came to 2.50 million, as the board was told on 4 March 2021.",
        "Total 2.50\nTel. 01.02.20.30.40",
        "Total 2.50\nRelease 1.2.10",
    ],
)
def test_a_date_is_not_guessed(text):
    assert shown(text).date is None


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("# The **tide** mill\n\n## Pond\n\nwet", "The tide mill"),
        ("# 2021 in review\n\ntext", "2021 in review"),
        ("---\ntitle: 'Tides: a guide'\n---\n# Pond", "Tides: a guide"),
        ("# Pond\n\nwet\n\n# Wheel\n\nround", None),
        ("as it ended.\n\n# Pond", None),
        ("## Pond", None),
        ("# 3.1 Ponds", None),
        ("# Chapter 4: Ponds", None),
        ("# Introduction", None),
        ("# Executive Summary", None),
        ("# and so it ended.", None),
        ("# CO<sub>2</sub> in <vector>", "CO2 in <vector>"),
        ("# Sheet1", None),
    ],
)
def test_a_title_is_the_one_top_heading(text, title):
    assert shown(text).title == title
    assert shown(text, page=2).title is None


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("The wheel turns for five hours after each high tide, and then the pond is empty.", "en"),
        ("Das Rad dreht sich nach jeder Flut fünf Stunden lang, und dann ist der Teich leer.", "de"),
        ("Колесо вращается пять часов после каждого прилива, а потом пруд пустеет.", "ru"),
        ("每次涨潮之后，水车会转动五个小时，然后池塘里的水就流干了。", "zh"),
        ("Total", None),
        ("| 12.5 | 17 | 2021-03-04 | 99 |\n" * 20, None),
        ("xq7 zzkv 0x9f qwrtp mnbv hjkl " * 9, None),
    ],
)
def test_the_language_is_given_only_if_it_is_sure(text, language):
    assert shown(text).language == language


def test_speech_has_the_language_that_was_heard_and_no_date():
    speech = Output([Segment("Date: 2021-03-04", start=0, end=2)], data={"language": "cy"})
    assert (text_properties(speech).language, text_properties(speech).date) == ("cy", None)


def test_a_caption_tells_nothing_of_the_file():
    assert properties_column("caption", Output([Segment("Date: 2021-03-04")])) is None


def test_the_file_gives_the_title_and_the_first_page_the_date():
    stated = Properties("en", date="2022-01-02", title="Stated")
    first, second = Properties("de", 900, "2021-03-04", "Shown"), Properties("fr", 100, "2020-05-06")
    found = combined(stated, [(Part(page=2), second), (Part(page=1), first)])
    assert (found.title, found.date, found.language) == ("Stated", "2021-03-04", "de")
    assert combined(stated, [(Part(page=2), second)]).date == "2022-01-02"
    assert combined(Properties(date="2022-01-02", is_final=True), [(Part(), first)]).date == "2022-01-02"
    assert combined(UNKNOWN, [(Part(), Properties("de", 9)), (Part(), Properties("fr", 9))]).language is None
