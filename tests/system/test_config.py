"""Finding, reading and trusting tidemill.toml."""

import json
import os

import pytest
from click.testing import CliRunner

from tidemill.cli import tidemill
from tidemill.errors import UsageError
from tidemill.jobs.defaults import Defaults
from tidemill.settings import Settings
from tidemill.system.config_file import NAME


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("TIDEMILL_")}
    own = {"XDG_CONFIG_HOME": str(tmp_path / "user"), "XDG_DATA_HOME": str(tmp_path / "data")}
    monkeypatch.setattr(os, "environ", clean | own)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(folder, text, encoding="utf-8"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / NAME).write_bytes(text.encode(encoding))
    return folder / NAME


def test_each_place_overrules_the_one_before(here):
    for seconds, folder in enumerate((here / "user/tidemill", here / "data/tidemill", here), 1):
        write(folder, f"lease-seconds = {seconds}")
        assert Settings.load().lease_seconds == seconds
    os.environ["TIDEMILL_CONFIG"] = str(write(here / "named", "lease_seconds = 4"))
    assert Settings.load().lease_seconds == 4
    os.environ["TIDEMILL_LEASE_SECONDS"] = "5"
    assert (Settings.load().lease_seconds, Settings.load(lease_seconds=6).lease_seconds) == (5, 6)


def test_a_url_is_not_made_into_a_folder():
    with pytest.raises(UsageError, match="use Remote"):
        Settings.load(home="http://127.0.0.1:8000")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_are_relative_to_the_file(here, encoding):
    lines = ['home = "h"', 'database_url = "sqlite:///d.db"', 'allowed_sources = ["in", "s3://b/p"]', ""]
    settings = Settings.load(config=write(here / "é", "\r\n".join(lines), encoding))
    assert (settings.home, settings.database_url) == (here / "é/h", f"sqlite:///{here}/é/d.db")
    assert settings.allowed_sources == f"{here}/é/in,s3://b/p"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lease_second = 1", "Did you mean lease_seconds"),
        ("TIDEMILL_DEVICE = 'cpu'", "Did you mean device"),
        ("[ingest]\nexlude = []", r"exlude in \[ingest\]. Did you mean exclude"),
        ("lease_seconds = -1", f"lease_seconds in .*{NAME} is wrong"),
        ("[ingest]\ninclude = 1", "ingest.include in .* is wrong"),
        ("ingest = 1", "no table"),
        ("\ndevice = cpu", "not valid TOML.*line 2"),
    ],
)
def test_a_mistake_is_named(here, text, message):
    write(here, text)
    with pytest.raises(UsageError, match=message):
        Settings.load()


@pytest.mark.parametrize(
    "text",
    [
        'server_url = "https://example.invalid"',
        'home = "."',
        '[models.mine]\nurl = "https://example.invalid"',
        '[ingest]\nsteps = "parse,their.module:Step"',
        '[ingest.models]\nembed-text = "./theirs"',
        '[ingest.params]\ntheir-step.server = "https://example.invalid"',
    ],
)
def test_a_file_that_only_lies_here_moves_no_data_and_runs_no_code(here, text):
    path = write(here, text)
    with pytest.raises(UsageError, match="config --trust"):
        Settings.load()
    assert Settings.load(config=NAME).config == path


def test_a_folders_file_keeps_the_users_store(here):
    write(here / "user/tidemill", 'home = "store"\nlease_seconds = 1')
    write(here, 'lease_seconds = 2\n[ingest]\nsteps = "ocr, parse"\nparams.transcribe.language = "de"')
    settings = Settings.load()
    assert (settings.home, settings.lease_seconds) == (here / "user/tidemill/store", 2)
    assert Settings.load(config=NAME).home == here / "data/tidemill"


def test_trust_holds_until_a_risky_value_changes(here):
    write(here, 'home = "h"\napi_key = "a secret"')
    shown = json.loads(CliRunner().invoke(tidemill, ["config", "--trust", "--json"]).stdout)
    assert (shown["home"], shown["api_key"]) == (str(here / "h"), "***")
    write(here, 'home = "h"\napi_key = "a secret"\n[ingest]\nexclude = ["old/"]\nsteps = ["parse"]')
    assert Settings.load().home == here / "h"
    write(here, 'home = "other"\napi_key = "a secret"')
    with pytest.raises(UsageError, match="--trust"):
        Settings.load()


def test_another_process_sees_the_same_file_or_none(here):
    without = Settings.load()
    write(here / "data/tidemill", "stall_seconds = 7")
    for settings in (Settings.load(), without):
        os.environ |= settings.environment()
        assert Settings.load() == settings


def test_a_harmless_file_that_is_replaced_gains_no_trust(here):
    write(here, "stall_seconds = 7")
    settings = Settings.load()
    for_workers = settings.environment()
    write(here, 'broker_url = "redis://example.invalid"')
    with pytest.raises(UsageError, match="--trust"):
        settings.file()
    os.environ |= for_workers
    assert (Settings.load().stall_seconds, Settings.load().broker_url) == (7, "")


def test_arguments_and_the_files_defaults_combine(here):
    text = """[ingest]
        steps = ["thumbnail"]
        include = "*.pdf"
        exclude = ["private/"]
        max-failures = "2%"
        params = { thumbnail.size = 64, "embed-text.overlap" = 10 }"""
    write(here, text)
    defaults = Defaults(Settings.load())
    assert defaults.work(None, None, None) == (["thumbnail"], {}, {"thumbnail.size": 64})
    assert defaults.work(None, None, {"thumbnail.size": 32}).params == {"thumbnail.size": 32}
    assert defaults.work(["parse"], None, None) == (["parse"], {}, {})
    selection = defaults.selection(["*.png"], "*.tmp")
    assert (selection.include, selection.exclude) == (("*.png",), ("private/", "*.tmp"))
    assert (defaults.max_failures(None), defaults.max_failures(0)) == ("2%", "0")
