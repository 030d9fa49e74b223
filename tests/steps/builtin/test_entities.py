"""Entities in rows, in search and in lists."""

import pytest

from harness.tagger import KnownNames
from tidemill.client.remote import Remote
from tidemill.datatypes.media_info import Part
from tidemill.media.layout.document import whole_text
from tidemill.steps.base import Output, Placed, Segment
from tidemill.steps.builtin.entities import Entities
from tidemill.steps.registry import step_for
from tidemill.steps.route import build_route

FILES = {
    "a.txt": "😀 Marie Curie wrote from Paris.\r\n\r\nLater Curie saw Siemens AG about radium.",
    "b.txt": "Albert Einstein met Marie Curie in Zürich, about light.",
    "c.txt": "Siemens opened in Zurich, for radium.",
}


@pytest.fixture
def tagger(monkeypatch):
    monkeypatch.setattr(Entities, "load", lambda *_: known)
    return (known := KnownNames())


def names(hits):
    return sorted(hit.source.rpartition("/")[2] for hit in hits)


def test_entities_filter_searches_within_a_tenant_until_forgotten(site, open_service, tagger):
    service = open_service(site)
    mill, inbox = service.mill, site.write(FILES)
    assert mill.forecast(inbox, steps=["entities"]).new == 3
    row = service.ingest(inbox, steps=["entities"])["a.txt"]
    found = [(one["name"], row.text[slice(*one["span"])], one["page"]) for one in row.outputs["entities"]]
    assert found == [
        ("Marie Curie", "Marie Curie", 1),
        ("Paris", "Paris", 1),
        ("Marie Curie", "Curie", 1),
        ("Siemens AG", "Siemens AG", 1),
    ]
    other = mill.for_tenant("other")
    other.ingest(inbox / "c.txt", steps=["entities"])
    service.run()

    with Remote(service.url, mill.create_key()[1]) as remote:
        for client in (mill, remote):
            assert names(client.search(entity="zurich")) == ["b.txt", "c.txt"]
            assert names(client.search("radium", entity="Siemens")) == ["a.txt", "c.txt"]
            assert names(client.search(entity=["Siemens", "person:Marie Curie"])) == ["a.txt"]
            assert names(client.search(entity="Einstein")) == ["b.txt"]
            assert client.search(entity="person:Paris") == client.search(entity="%") == []
            assert [(one.name, one.sources) for one in client.entities("Zürich", type="person")] == [
                ("Albert Einstein", 1),
                ("Marie Curie", 1),
            ]
            [siemens] = client.entities(type="organisation")
            assert (siemens.sources, siemens.spellings) == (2, ["Siemens AG", "Siemens"])
    assert [one.spellings for one in other.entities()] == [["Siemens"], ["Zurich"]]

    site.write({"b.txt": "Bayer moved."})
    service.ingest(inbox, steps=["entities"])
    assert mill.search(entity="Albert Einstein") == []
    site.sql("DELETE FROM tidemill_mentions WHERE key = 'paris'")
    assert [finding.code for finding in mill.check(repair=True)] == ["mention"]
    assert names(mill.search(entity="Paris")) == ["a.txt"]

    mill.forget(inbox)
    assert mill.entities() == [] and mill.check() == []
    assert sorted(key for (key,) in site.sql("SELECT key FROM tidemill_mentions")) == ["siemens", "zurich"]


def test_offsets_hold_in_a_long_text_and_an_edit_is_tagged_alone(embedded, open_service, tagger):
    service = open_service(embedded)
    lines = [f"Día {at} was spent with Bayer, and nothing else happened on it." for at in range(1500)]
    for opening in ("", "Paris came first.\n\n"):
        tagger.read.clear()
        inbox = embedded.write({"long.txt": opening + "\n\n".join(lines)})
        row = service.ingest(inbox, steps=["entities"])["long.txt"]
        spelled = [row.text[slice(*one["span"])] for one in row.outputs["entities"]]
        assert spelled == ["Paris"] * bool(opening) + ["Bayer"] * 1500
    assert sum(map(len, tagger.read)) < len(row.text) / 4


def test_a_spoken_name_has_the_time_of_its_segment():
    first, second = (
        step_for(route_step.recipe)
        for route_step in build_route(["entities"])
        if route_step.recipe.step == "entities"
    )
    said = [Segment("We left Paris.", start=0, end=4), Segment("Paris was wet.", start=5, end=9)]
    earlier = {"transcribe": [Placed(Part(start=at, end=at + 30), Output(said)) for at in (0, 30)]}
    tagged = [Placed(one.part, *first.run(KnownNames(), [one.text])) for one in first.inputs(None, earlier)]
    [whole] = second.inputs(None, earlier | {"entities": tagged})
    found, text = second.prepare(whole, None).value, whole_text(earlier["transcribe"])
    assert [(one["start"], one["end"]) for one in found] == [(0, 4), (5, 9), (30, 34), (35, 39)]
    assert {text[slice(*one["span"])] for one in found} == {"Paris"}
