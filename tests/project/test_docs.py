"""The manual is true. `python tests/project/test_docs.py` writes the command reference anew."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import click

from tidemill.cli import tidemill
from tidemill.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def reference():
    top = click.Context(tidemill, info_name="tidemill", terminal_width=110, **tidemill.context_settings)
    sections = ["# Commands\n\nGenerated from each command's `--help`.\n"]
    for name, command in tidemill.commands.items():
        context = click.Context(command, top, info_name=name, **command.context_settings)
        sections.append(f"## {name}\n\n```\n{command.get_help(context)}\n```\n")
    return "\n".join(sections)


def test_the_command_reference_is_current():
    assert (ROOT / "docs/cli.md").read_text() == reference()


def test_every_command_in_the_manual_parses():
    lines = [
        line
        for page in PAGES
        if page.name != "cli.md"
        for line in re.findall(r"^tidemill ([a-z].*)$", page.read_text(), re.M)
    ]
    lines = [line for line in lines if "──" not in line]
    assert len(lines) > 10
    for line in lines:
        name, *arguments = shlex.split(re.split(r" [|>&]", line)[0].rstrip("\\"), comments=True)
        command = tidemill.commands[name]
        command.make_parser(click.Context(command)).parse_args(arguments)


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_every_setting_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in Settings.__struct_fields__ if f"TIDEMILL_{name.upper()}" not in manual] == []


def test_the_python_example_runs(embedded):
    shutil.copytree(
        ROOT / "examples", embedded.folder / "examples", ignore=shutil.ignore_patterns("__pycache__")
    )
    [program] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/ingesting.md").read_text(), re.S)
    process = embedded.start("-c", program, program=[sys.executable])
    printed = process.stdout.read().decode()
    assert process.wait() == 0, process.log.read_text()
    assert "tide" in printed.splitlines()[-1].lower()


if __name__ == "__main__":
    (ROOT / "docs/cli.md").write_text(reference())
