"""Which values a text holds, and the schemas that ask for them."""

import json
import socket

import pytest

from tidemill.errors import UsageError
from tidemill.steps.extraction import schemas
from tidemill.steps.extraction.columns import schema_columns
from tidemill.steps.extraction.printed_values import Printed
from tidemill.steps.extraction.receipts import hints, invoice_key, misplaced
from tidemill.steps.extraction.review import merged, unheld


def holds(text, value, order="auto"):
    return not list(unheld(value, {}, {}, Printed(text, order)))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Total RM1,234.50", 1234.5),
        ("Summe 1.234,50 €", 1234.5),
        ("1\u202f234,50", 1234.5),
        ("CHF 1'234.50", 1234.5),
        ("₹12,34,567", 1234567),
        ("TOTAL 33. 05", 33.05),
        ("Tax .50", 0.5),
        ("Refund (12.00)", -12),
        ("12.00-", -12),
        ("VAT 19 %", 0.19),
        ("$2.5 million", 2_500_000),
        ("three chairs", 3),
        ("|7,8,9|", 8),
        ("٤٢", 42),
        ("9.90", "9.9"),
        ("21/07/17 10:15", "2017-07-21"),
        ("Date:21-07-201710:15", "2017-07-21"),
        ("7/21/2017", "2017-07-21"),
        ("the 1st of March, 2026", "2026-03-01"),
        ("Sept. 5, 2026", "2026-09-05"),
        ("5. März 2026", "2026-03-05"),
        ("05MAR26", "2026-03-05"),
        ("2026年3月5日", "2026-03-05"),
        ("5 March 2026, 2:30 pm", "2026-03-05T14:30:00Z"),
        ("CAFÉ  DU\nPORT S.A.", "Cafe du Port SA"),
        ("付款给北京银行。", "北京银行"),
        ("12 €", "EUR"),
    ],
)
def test_a_value_is_found_however_it_is_printed(text, value):
    assert holds(text, value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("112.50", 12.5),
        ("12.50", 12),
        ("12.50", 1250),
        ("12.50", "1250"),
        ("12.50", "50"),
        ("1,234.50", 234.5),
        ("12.50", -12.5),
        ("pages 10-12", -12),
        ("21/07/2017 at 10:15", 7),
        ("21/07/2017", "2017-07-22"),
        ("21/07/2017", "2020-07-21"),
        ("03/04/2026 and 25/04/2026", "2026-03-04"),
        ("5 March 2026, 2:30 pm", "2026-03-05T02:30:00"),
        ("Joanna Smithson", "Anna Smith"),
        ("INV-20411", "INV-2041"),
        ("Rope 150 m", "Rope 1.50 m"),
        ("12 €", "USD"),
    ],
)
def test_a_value_that_only_resembles_the_text_is_not(text, value):
    assert not holds(text, value)


def test_the_order_of_a_date_can_be_fixed():
    found = [holds("03/04/2026", "2026-03-04", order) for order in ("auto", "day-first", "month-first")]
    assert found == [True, False, True]


def test_judgements_are_not_looked_for_and_nested_values_are():
    line = {"properties": {"kind": {"enum": ["food"]}}}
    schema = {"properties": {"lines": {"items": {"$ref": "#/$defs/line"}}}, "$defs": {"line": line}}
    values = {"paid": True, "note": None, "lines": [{"kind": "food", "price": 2}, {"price": 9}]}
    assert list(unheld(values, schema, schema, Printed("Bread 2.00"))) == ["lines[1].price"]


def test_portions_are_merged_by_what_they_hold():
    disputed = []
    first, second = {"a": "made up", "b": 1, "rows": [{"n": 1}]}, {"a": "read", "b": 2, "rows": [{"n": 1}]}
    values = merged([(first, ["a"]), (second, [])], disputed)
    assert (values, disputed) == ({"a": "read", "b": 1, "rows": [{"n": 1}, {"n": 1}]}, ["b"])


def test_an_invoice_is_known_however_its_vendor_is_spelled():
    def key(vendor, total=12.5, doubted=()):
        return invoice_key({"vendor": vendor, "date": "2026-03-05", "total": total}, doubted)

    assert key("Harbour Ropes Ltd.") == key("HARB0UR ROPES LIMITED") == key("Harbour Ropes")
    assert key("Harbour Ropes") not in (key("Harbour Ropes", 12.51), key("Harbour Roses"), None)
    assert key("Harbour Ropes", doubted=["total"]) is key("Harbour Ropes", 0) is None


@pytest.mark.parametrize(
    ("text", "total", "others"),
    [
        (
            "Subtotal 10.00\nTotal tax 0.60\nTOTAL incl. 6% 10.60\nCash 50.00\nTotal Qty 2",
            10.6,
            [10, 0.6, 6, 50, 2],
        ),
        ("Total 100.00\nDiscount 10.00\nTotal 90.00\nTax table\nTotal 84.90 5.10", 90, [10, 84.9, 5.1]),
        ("| Rope | 900,00 |\n| **Gesamtbetrag** | 1.071,00 € |\nBar 1.100,00", 1071, [900, 1100]),
        ("Item Total\nRope 3.00\nAmount due\n\n$ 3.30", 3.3, [3]),
        ("小計 1000\n合計 ¥1,100", 1100, [1000]),
        ("Total $1200\nPayable within 30 days", 1200, [30]),
        ("Total 9.50\nPage 1 of a total of 12", 9.5, [12]),
        ("Credit note 7\nTotal -5.00", -5, [7]),
        ("2 köyttä\nYhteensä 12,50", 12.5, [2]),
    ],
    ids=range(9),
)
def test_a_total_is_doubted_unless_it_is_the_labelled_one(text, total, others):
    assert [one for one in (total, *others) if not list(misplaced({"total": one}, text))] == [total]


def test_a_vendor_is_doubted_if_it_is_a_heading_or_one_of_the_goods():
    text = "TAX INVOICE No. 12\nHarbour Ropes\n" + "a line\n" * 8 + "Brass cleat\nQuay Ltd\n" + "a line\n" * 4
    names = "Harbour Ropes", "Quay Ltd", "Tax Invoice No. 12", "Brass cleat"
    assert [list(misplaced({"vendor": name}, text)) for name in names] == [[], [], ["vendor"], ["vendor"]]
    assert list(misplaced({"vendor": "H.R"}, f"H.R\n{text}")) == ["vendor"]


@pytest.mark.parametrize(
    ("field", "text", "right", "wrong"),
    [
        ("vendor", "Ann Lee\nHarbour Ropes Ltd", "Harbour Ropes", "Ann Lee"),
        ("vendor", "Harbour Ropes\nCo. Ltd", "Harbour Ropes Co. Ltd", "Co. Ltd"),
        ("vendor", "Harbour Ropes\nBill to\nMill Ltd", "Harbour Ropes", "Tax Invoice"),
        ("date", "Date 3 May 2026, due 2 June 2026", "2026-05-03", "2026-06-02"),
        ("date", "3 May 2026\nDue date: 2 June 2026", "2026-05-03", "2026-06-02"),
        ("date", "Rope 14-05-06\n19-09-26 15:39", "2026-09-19", "2006-05-14"),
        ("date", "Date | Due date\n3 May 2026 | 2 June 2026", "2026-05-03", "0000-01-01"),
        ("total", "Total 10.02\nTotal rounded 10.00\nCash 20.00\nChange 10.00", 10, 10.02),
        ("total", "Oil change 30.00\nTotal 36.00\nChange 0.00", 36, 30),
        ("tax", "VAT 0.60\nRounding 0.02\nChange 0.60", 0.6, 0.02),
    ],
)
def test_a_value_that_is_printed_as_something_else_is_doubted(field, text, right, wrong):
    assert [list(misplaced({field: value}, text)) for value in (right, wrong)] == [[], [field]]


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ("Harbour Ropes (UK) Ltd (0412345)\n3 Quay Road", '"Harbour Ropes (UK) Ltd"'),
        ("H.R\n20931\n** TAX INVOICE **\n# Harbour Ropes\nQuay Road", '"Harbour Ropes"'),
        ("Harbour Ropes\nQuay Ltd\nSold to\nMill Ltd", '"Quay Ltd", "Harbour Ropes"'),
    ],
)
def test_the_names_at_the_top_are_hinted_as_vendors(top, names):
    assert hints(top, "auto") == f"Its vendor may be: {names}."


def test_hints_hold_only_what_is_printed():
    assert hints("03/04/26\nTotal 9,60", "day-first") == "Its dates are: 2026-04-03. Its total may be: 9.60."
    assert hints("03/04/26", "auto") == "Its dates are: 2026-03-04, 2026-04-03."
    assert hints("Tax invoice", "auto") == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_is_the_same_however_it_was_saved(tmp_path, encoding):
    schema = {"properties": {"zoë": {}, "a": {}}}
    (tmp_path / "s.json").write_text(json.dumps(schema, indent=2) + "\n\n", encoding, newline="\r\n")
    read = schemas.with_schema_read({"extract.schema": tmp_path / "s.json"})
    assert read == {"extract.schema": schemas.settled(schema)}
    assert list(json.loads(read["extract.schema"])["properties"]) == ["zoë", "a"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"type": "object",}', "is not JSON"),
        ("[]", "not a JSON object"),
        ('{"type": "array"}', "does not describe an object"),
        ('{"vendor": "string"}', "names no fields"),
        ('{"type": "thing"}', "no valid JSON Schema"),
        ('{"properties": {"a": {"$ref": "#/nowhere"}}}', "no valid JSON Schema"),
        ('{"minimum": NaN}', "what JSON cannot"),
        ('{"title": "' + "x" * 100_000 + '"}', "longer than"),
        ('{"not": ' * 50 + "{}" + "}" * 50, "nested"),
    ],
    ids=range(9),
)
def test_a_wrong_schema_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read = schemas.with_schema_read({"extract.schema": str(tmp_path / "s.json")})
        schemas.validator_of(json.loads(read["extract.schema"]))


def test_nothing_that_a_schema_refers_to_is_opened(tmp_path):
    (other := tmp_path / "other.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/s.json"
        for schema in ({"$ref": url}, {"$ref": other.as_uri()}, {"$schema": url}, {"$id": url, "$ref": "o"}):
            with pytest.raises(UsageError):
                schemas.validator_of(schema)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_columns_follow_the_schema_even_one_that_holds_itself():
    properties = {"review": {"type": "string"}, "n": {"type": ["integer", "null"]}, "next": {"$ref": "#"}}
    columns = schema_columns({"properties": properties}, by_page=False, is_invoice=False)
    types = {column.key: column.type for column in columns}
    assert len(types) == len(columns)
    assert [types[key] for key in ("values.review", "next.n", "next.next.next")] == [
        "text",
        "integer",
        "json",
    ]
