import pytest

from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import SetupError, UsageError
from tidemill.models.hub import fetch, pin
from tidemill.models.runtime import conversion
from tidemill.models.runtime.conversion import converted


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TIDEMILL_CACHE", str(tmp_path / "cache"))
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "config.json").write_text("{}")
    return tmp_path / "model"


def test_an_exact_name_pins_to_itself(folder):
    for model in (ModelRef("no/such-model", "ab" * 20), pin(str(folder))):
        assert pin(model.exact_name) == model


def test_a_changed_folder_is_another_model(folder):
    before = pin(str(folder))
    (folder / "config.json").write_text('{"layers": 2}')
    assert pin(str(folder)) != before
    with pytest.raises(SetupError, match="differs"):
        fetch(before)


def test_a_missing_folder_is_refused(folder):
    with pytest.raises(UsageError, match="does not exist"):
        pin(str(folder / "absent"))


def test_a_model_is_converted_once(folder):
    model = pin(str(folder))
    # This converter takes the source away, so it could not run a second time.
    target = converted(model, "shutil:move")
    assert (target / "model" / "config.json").exists()
    assert converted(model, "shutil:move") == target


def test_a_failed_conversion_names_its_cause_and_is_not_kept(folder):
    for _ in range(2):
        with pytest.raises(SetupError, match="FileExistsError"):
            converted(pin(str(folder)), "shutil:copytree")


def test_converters_keep_the_keys_that_they_were_released_with(folder, monkeypatch):
    monkeypatch.setattr(conversion, "fetch", lambda model: None)
    monkeypatch.setattr(conversion, "filled_once", lambda target, *_: target)
    converters = [
        "chat.graph:convert",
        "text.embedder_conversion:convert",
        "text.tagger_modules:convert",
        "vision.modules:convert_for_vectors",
        "whisper.conversion:convert",
    ]
    names = [converted(ModelRef("a/b", "r"), f"tidemill.models.{one}").name for one in converters]
    assert sorted(names) == [
        "b-0b36ab3eb2d37321",
        "b-1471de977f0b75a3",
        "b-36ad3e7f38cd9ddc",
        "b-45458afc680da22d",
        "b-ddff56f93eba26b3",
    ]
