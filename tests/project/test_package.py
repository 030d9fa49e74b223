"""The wheel is whole, runs outside the checkout, and brings in nothing under the GPL."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
FOLDERS = {
    "app": "tidemill",
    "tasks": "tidemill/tasks",
    "workers": "tidemill/workers",
    "migrations": "tidemill/migrations",
}


def test_the_wheel_holds_every_file_and_runs_elsewhere(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {
        f"{package}/{path.relative_to(source / folder)}"
        for folder, package in FOLDERS.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    # Without setup.py, whose one file is in the source by now, so that nothing need be installed.
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check"],
        cwd=source,
        check=True,
        capture_output=True,
    )
    [wheel] = (source / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
        archive.extractall(installed)

    (tmp_path / "note.txt").write_text("the wheel turns")
    program = (
        "import json, tidemill\n"
        "with tidemill.Tidemill('home') as mill:\n"
        "    job = mill.ingest('note.txt', steps=['parse'])\n"
        "    job.wait(120)\n"
        "    texts = [row.text for row in job.results()]\n"
        "    print(json.dumps([tidemill.__file__, texts, mill.search('wheel')[0].source]))"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TIDEMILL_")}
    ran = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=environment | {"PYTHONPATH": str(installed)},
        capture_output=True,
    )
    assert ran.returncode == 0, ran.stderr.decode()
    assert json.loads(ran.stdout) == [
        str(installed / "tidemill/__init__.py"),
        ["the wheel turns"],
        str(tmp_path / "note.txt"),
    ]


def test_no_required_package_is_under_the_gpl():
    seen, queue = set(), [("tidemill", "")]
    for name, extra in queue:
        for requirement in map(Requirement, metadata.requires(name) or ()):
            if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
                wanted = {(requirement.name.lower(), one) for one in ("", *requirement.extras)}
                queue += wanted - seen
                seen |= wanted
    assert len(seen) > 30

    def licences(name):
        facts = metadata.metadata(name)
        stated = [facts.get("License-Expression", ""), facts.get("License", "").partition("\n")[0]]
        return " ".join(
            stated + [line for line in facts.get_all("Classifier", ()) if line.startswith("License")]
        )

    assert {name: licences(name) for name, _ in seen if re.search(r"\bA?GPL", licences(name))} == {}


def test_help_imports_neither_a_database_nor_a_runtime():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tidemill", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"sqlalchemy", "celery", "numpy", "torch"}
