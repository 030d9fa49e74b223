from importlib.metadata import EntryPoint

from tidemill.steps import registry


def test_no_package_takes_a_built_in_s_name(monkeypatch):
    ours, theirs = (EntryPoint("ocr", value, "") for value in ("tidemill.steps.builtin.ocr:Ocr", "other:Ocr"))
    for points in ([ours, theirs], [theirs, ours]):
        monkeypatch.setattr(registry, "entry_points", lambda group, points=points: points)
        assert registry.installed.__wrapped__() == {"ocr": ours.value}
