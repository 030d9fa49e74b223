"""What a Tab offers."""

import subprocess

import pytest
from click.shell_completion import ShellComplete
from click.testing import CliRunner

from tidemill import Tidemill
from tidemill.cli import tidemill


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TIDEMILL_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def offered(line):
    *words, typed = line.split(" ")
    return [item.value for item in ShellComplete(tidemill, {}, "tidemill", "_").get_completions(words, typed)]


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("ing", ["ingest"]),
        ("ingest --steps parse,embed-t", ["parse,embed-text"]),
        ("ingest x --model tr", ["transcribe="]),
        ("reindex --set transcribe.lang", ["transcribe.language="]),
        ("export --format js", ["jsonl"]),
    ],
)
def test_names_are_completed(line, wanted):
    assert offered(line) == wanted


def test_jobs_are_completed_and_no_home_is_made_for_it(home, tmp_path):
    assert offered("status ") == []
    assert not home.exists()
    (tmp_path / "empty").mkdir()
    with Tidemill() as mill:
        for _ in range(2):
            mill.ingest(tmp_path / "empty", steps=["parse"])
    assert offered("retry ") == offered("export ") == ["2", "1"]


@pytest.mark.parametrize(("shell", "mend"), [("zsh", '-U "${unspaced[@]}" -V'), ("fish", "split --max 1")])
def test_clicks_scripts_still_take_their_mends(shell, mend):
    assert mend in CliRunner().invoke(tidemill, ["completion", shell]).stdout


def test_bash_takes_its_script():
    script = CliRunner().invoke(tidemill, ["completion", "bash"]).stdout
    ended = subprocess.run(["bash"], input=f"{script}\ncomplete -p tidemill", capture_output=True, text=True)
    assert "_tidemill_complete_pairs" in ended.stdout
