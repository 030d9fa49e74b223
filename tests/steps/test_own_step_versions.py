"""A step's version follows its code."""

import re
import secrets
import sys
from pathlib import Path

import pytest

from tidemill import SetupError, UsageError
from tidemill.steps import registry
from tidemill.steps.route import build_route, refuse_edited
from tidemill.steps.syntax import meaning_of

STEPS = '''
from tidemill import Step
from . import helpers

class Base(Step):
    reads = "text"

class Mine(Base):
    """Counts."""

    def transform(self, text):
        from PACKAGE.deep.late import TIMES
        return helpers.count(text) * TIMES

class Other(Step):
    def transform(self, data):
        return 1
'''


class Project:
    def __init__(self, folder):
        self.package = f"p{secrets.token_hex(4)}"
        self.folder, self.name = folder / self.package, f"{self.package}.steps:Mine"
        self.write("__init__.py", "RELEASE = 1")
        self.write("steps.py", STEPS.replace("PACKAGE", self.package))
        self.write("helpers.py", f"import beside_{self.package}\ndef count(text): return len(text)")
        self.write("deep/late.py", "TIMES = 2")
        self.write("unused.py", "X = 1")
        self.write(f"../beside_{self.package}.py", "X = 1")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def edit(self, name, old, new):
        name = name.replace("PACKAGE", self.package)
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def recipe(self):
        return build_route([self.name])[-1].recipe


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("TIDEMILL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.mark.parametrize(
    ("file", "old", "new", "is_stale"),
    [
        ("steps.py", "* TIMES", "+ TIMES", True),
        ("steps.py", '"text"', '"pages"', True),
        ("steps.py", "Counts.", "Is a prompt.", True),
        ("helpers.py", "len(text)", "len(text) + 0", True),
        ("deep/late.py", "2", "2.0", True),
        ("../beside_PACKAGE.py", "1", "True", True),
        ("steps.py", "helpers.count(text) * TIMES", "(helpers.count(\n text,\n)  # why\n * TIMES)", False),
        ("steps.py", '"text"', "'text'", False),
        ("steps.py", "\n", "\r\n", False),
        ("steps.py", "return 1", "return 2", False),
        ("unused.py", "1", "2", False),
        ("__init__.py", "1", "2", False),
    ],
)
def test_only_edits_that_can_change_a_result_change_the_version(project, file, old, new, is_stale):
    before = project.recipe()
    project.edit(file, old, new)
    assert (project.recipe() != before) == is_stale
    assert registry.is_edited(before) == is_stale


@pytest.mark.parametrize(
    ("use", "file"),
    [
        ("import PACKAGE.unused", "__init__.py"),
        ("from PACKAGE import unused", "__init__.py"),
        ("import importlib; importlib.import_module('PACKAGE.unused')", "unused.py"),
    ],
)
def test_a_constant_counts_however_it_is_reached(project, use, file):
    project.write("__init__.py", "unused = 1")
    project.edit("steps.py", "from . import helpers", use.replace("PACKAGE", project.package))
    before = project.recipe()
    project.edit(file, "1", "2")
    assert project.recipe() != before


def test_a_module_that_exits_as_it_is_imported_is_refused(project):
    project.write("helpers.py", "raise SystemExit(0)")
    with pytest.raises(UsageError, match="cannot be imported: SystemExit"):
        project.recipe()


def test_the_hash_is_the_same_on_every_python():
    source = b'''
class A(B, metaclass=C):
    def f(self, a, /, *b, c: int = 1, **d) -> None:
        """Two
        lines."""
        match [f"{a!r:>{c}}" "\\U0001fae9", u"x", b"y", 1e3, None, ..., (yield)][1:]:
            case [x, *_] if (y := lambda: {**d, 0: x}): raise
'''
    assert meaning_of(source).digest.hex()[:16] == "5e48aae9b4d7548c"


def test_a_job_keeps_its_code_while_a_new_one_gets_the_edit(project):
    route = build_route([project.name])
    # The same size within the same second, which cached bytecode cannot tell apart.
    project.edit("helpers.py", "len(text)", "int(text)")
    new = project.recipe()
    registry._instances.clear()
    assert [registry.step_for(one).transform("10") for one in (route[-1].recipe, new)] == [4, 20]
    with pytest.raises(UsageError, match="tidemill reindex"):
        refuse_edited(route)


def test_a_machine_that_never_had_the_jobs_code_waits(project, monkeypatch):
    recipe = project.recipe()
    registry._instances.clear()
    monkeypatch.setenv("TIDEMILL_CACHE", str(project.folder / "other machine"))
    project.edit("deep/late.py", "2", "3")
    with pytest.raises(SetupError, match="Install the same release"):
        registry.step_for(recipe)
    project.edit("deep/late.py", "3", "2  # as it was")
    assert registry.step_for(recipe).transform("abc") == 6


def test_a_step_that_a_script_imported_is_found_again_from_another_folder(project, tmp_path, monkeypatch):
    with monkeypatch.context() as script:
        script.syspath_prepend(tmp_path)
        script.chdir(project.folder)
        before = project.recipe()
    for name in [name for name in sys.modules if name.startswith(project.package)]:
        del sys.modules[name]
    monkeypatch.chdir(project.folder)
    project.edit("helpers.py", "len(text)", "1")
    assert registry.is_edited(before)


def test_a_version_set_by_hand_stands_alone_and_built_ins_have_one(project):
    project.edit("steps.py", 'reads = "text"', 'reads, version = "text", "7"')
    assert [route_step.recipe.version for route_step in build_route([project.name])] == [
        registry.step_class("parse").version,
        "7",
    ]


def test_assets_count_and_may_not_change_under_a_job(project):
    project.edit("steps.py", 'reads = "text"', 'reads, assets = "text", ("prompt.txt",)')
    with pytest.raises(UsageError, match="Check `assets`"):
        project.recipe()
    project.write("prompt.txt", "one")
    before = project.recipe()
    registry.confirm_assets(registry.step_for(before))
    project.write("prompt.txt", "another")
    assert project.recipe() != before
    with pytest.raises(SetupError, match="assets"):
        registry.confirm_assets(registry.step_for(before))


def test_an_installed_step_does_not_count_the_libraries_beside_it(project, tmp_path):
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/RECORD").write_text(f"{project.package}/steps.py,sha256=x,1\n")
    before = project.recipe()
    project.edit("../beside_PACKAGE.py", "1", "2")
    assert project.recipe() == before


def test_modules_that_the_application_imported_are_left_alone(project, tmp_path):
    sys.path.append(str(tmp_path))
    module = __import__(f"{project.package}.steps").steps
    finders, before = list(sys.meta_path), project.recipe()
    project.edit("deep/late.py", "2", "3")
    assert project.recipe() != before
    assert sys.modules[module.__name__] is module and sys.meta_path == finders


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("class Base(Step):", "class Base(Step)", "SyntaxError.*line 5"),
        ("from . import helpers", "1 / 0", r"ZeroDivisionError.*steps.py, line 3"),
        ("class Mine(Base)", "class Mine", "not a subclass"),
        ("class Mine", "class Yours", "no attribute 'Mine'"),
    ],
)
def test_a_broken_module_is_refused_with_the_place(project, old, new, cause):
    project.edit("steps.py", old, new)
    with pytest.raises(UsageError, match=cause):
        project.recipe()


def test_the_manuals_step_passes_the_manuals_test(project, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/how-to/add-your-model.md").read_text()
    step, test = re.findall(r"```python\n(.*?)```", manual, re.S)
    project.write("steps.py", step)
    sys.path.append(str(tmp_path))
    exec(test.replace("myapp", project.package), names := {})
    names["test_mood"]()
