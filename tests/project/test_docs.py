"""The manual is true. Running this file writes the command reference anew."""

import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import click
from markdown_it import MarkdownIt

from tidemill.cli import tidemill
from tidemill.settings import Settings

ROOT = Path(__file__).parents[2]
README, COMMANDS = ROOT / "README.md", ROOT / "docs/reference/commands.md"
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("examples/*/README.md"), *MANUAL]


def reference():
    top = click.Context(tidemill, info_name="tidemill", terminal_width=110, **tidemill.context_settings)
    sections = ["# Commands\n\nGenerated from each command's `--help`.\n"]
    for name, command in tidemill.commands.items():
        context = click.Context(command, top, info_name=name, **command.context_settings)
        sections.append(f"## {name}\n\n```\n{command.get_help(context)}\n```\n")
    return "\n".join(sections)


def tokens(page):
    return MarkdownIt().parse(page.read_text())


def blocks(*pages):
    """The language and the text of each block of code."""
    return [(one.info, one.content) for page in pages for one in tokens(page) if one.type == "fence"]


def links(page):
    inline = [child for one in tokens(page) for child in one.children or ()]
    return [target for one in inline if (target := one.attrs.get("href") or one.attrs.get("src"))]


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    headings = [found[at + 1].content for at, one in enumerate(found) if one.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_command_reference_is_current():
    assert COMMANDS.read_text() == reference()


def test_every_command_in_the_manual_parses():
    scripts = "".join(text for language, text in blocks(*PAGES) if language == "sh")
    lines = re.findall(r"^tidemill (.*)$", scripts, re.M)
    assert len(lines) > 10
    for line in lines:
        name, *arguments = shlex.split(re.split(r" [|>&]", line)[0], comments=True)
        command = tidemill.commands[name]
        command.make_parser(click.Context(command)).parse_args(arguments)


def test_every_program_in_the_manual_compiles_and_has_what_it_imports():
    for language, text in blocks(*PAGES):
        if language == "toml":
            tomllib.loads(text)
        elif language == "python":
            compile(text, "the manual", "exec")
            exec("\n".join(re.findall(r"^from tidemill.*", text, re.M)), {})


def test_every_link_leads_to_a_file_and_its_heading():
    for page in PAGES:
        for link in links(page):
            if not link.startswith("https:"):
                name, _, anchor = link.partition("#")
                target = page.parent / name if name else page
                assert target.exists(), f"{page.name} links to {link}"
                assert not anchor or anchor in anchors(target), f"{page.name} links to {link}"


def test_every_page_is_listed():
    assert set(MANUAL) <= {ROOT / link for link in links(README)}


def test_the_paths_that_the_manual_and_the_source_name_exist():
    folders = "app|benchmarks|docs|examples|migrations|monitoring|tasks|tests|workers"
    named = [path for page in PAGES for path in re.findall(rf"`((?:{folders})/[\w./-]*)`", page.read_text())]
    for file in [*ROOT.glob("app/**/*.py"), *ROOT.glob("benchmarks/*.py")]:
        named += re.findall(r"\bdocs/[\w/-]+\.\w+", file.read_text())
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_every_setting_is_documented():
    page = (ROOT / "docs/reference/settings.md").read_text()
    assert [name for name in Settings.__struct_fields__ if f"`TIDEMILL_{name.upper()}`" not in page] == []


def test_the_tutorial_runs_and_prints_what_it_shows(embedded):
    """In one shell, on the default models. In what it shows, … and decimal figures stand for any."""
    shutil.copytree(ROOT / "examples/files", embedded.folder / "examples/files")
    (_, installation), *rest = blocks(ROOT / "docs/tutorial.md")
    assert "pip install" in installation
    script, shown = [f"set -e; PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH"], []
    for language, text in rest:
        if language == "text":
            shown += text.splitlines()
        else:
            script.append(text if language == "sh" else f"python -c {shlex.quote(text)}")

    process = embedded.start("-c", "\n".join(["exec 2>&1", *script]), program=["bash"])
    printed = process.communicate(timeout=600)[0].decode()
    assert process.returncode == 0, printed
    lines = iter(printed.splitlines())
    for line in shown:
        pattern = ".*".join(map(re.escape, re.split(r"…|\d+\.\d+", line)))
        assert line == "…" or any(re.fullmatch(pattern, one) for one in lines), f"{line}\n\n{printed}"


if __name__ == "__main__":
    COMMANDS.write_text(reference())
