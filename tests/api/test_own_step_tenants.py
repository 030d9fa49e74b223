"""A failure is shared by everyone who holds the same bytes, so it must say nothing of whose they were."""

import json


def nosy(step, input, file):
    raise ValueError(f"{file.path.name} is odd, see {file.path}")


def test_a_traceback_names_no_file_of_another_tenant(open_service, embedded, monkeypatch):
    service = open_service(embedded)
    monkeypatch.setattr("harness.steps.Echo.prepare", nosy)
    folder = embedded.write({"merger.txt": "the same bytes"}, "secret-plans")
    service.mill.for_tenant("first").ingest(folder, steps=["echo"])
    service.run()

    second = service.caller("second")
    [item] = service.done(second, [("mine.txt", "the same bytes")], steps=["echo"])
    shown = json.dumps([item, second.get(f"/items/{item['item']}/review")])

    assert "ValueError: <file> is odd, see <file>" in shown and "Traceback" in shown
    assert "merger" not in shown and "secret-plans" not in shown
    service.caller("third").get(f"/items/{item['item']}/review", expect=404)
