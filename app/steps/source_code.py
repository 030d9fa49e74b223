"""Finds the source of a step that is not built in, with all that it imports of its own. Runs none of it."""

import functools
import hashlib
import importlib.util
from collections.abc import Sequence
from pathlib import Path

import msgspec

from tidemill.steps.syntax import meaning_of


class Module(msgspec.Struct, frozen=True):
    # None for a package without `__init__.py`.
    path: str | None
    source: bytes
    # Set for a package: the folders of its modules.
    folders: tuple[str, ...] | None

    @property
    def place(self) -> Path:
        return Path(self.folders[0] if self.folders else self.path or "")


class Code(msgspec.Struct, frozen=True):
    # `module:Class`
    target: str
    # The folder that it was looked for in, if it was not found by Python's own search.
    folder: str | None
    # The packages around the modules are here too, but only what the step imports counts in `digest`.
    modules: dict[str, Module]
    digest: str

    @property
    def main(self) -> Module:
        return self.modules[self.target.partition(":")[0]]

    @property
    def project_folder(self) -> str | None:
        """Where its top-level package lay, unless it was installed there."""
        place = self.modules[self.target.partition(":")[0].partition(".")[0]].place
        return None if _installed_with(place) else str(place.parent)


def read_code(target: str, folder: str | None = None) -> Code | None:
    """From `folder`, or else from where Python would import it. None if its source is not there."""
    name, _, step = target.partition(":")
    top = name.partition(".")[0]
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    package = _within([folder], top) if folder else _importable(top)
    if package is None:
        return None
    project = _Project(top, package)
    if (main := project.module(name)) is None or main.path is None:
        return None
    digests = {}
    unexamined = [name]
    for one in unexamined:
        module = project.module(one)
        if module and one not in digests:
            meaning = meaning_of(module.source, step.partition(".")[0] if one == name else None)
            digests[one] = meaning.digest
            around = one if module.folders else one.rpartition(".")[0]
            unexamined += [found for wanted in meaning.imports for found in project.providers(wanted, around)]
    digest = hashlib.sha256(msgspec.msgpack.encode(sorted(digests.items()))).hexdigest()[:16]
    return Code(target, folder, project.found(), digest)


class _Project:
    """A top-level package or module, and those beside it that come with it."""

    def __init__(self, top: str, package: Module) -> None:
        self._modules: dict[str, Module | None] = {top: package}
        self._root, self._installed_with = str(package.place.parent), _installed_with(package.place)

    def found(self) -> dict[str, Module]:
        return {name: module for name, module in sorted(self._modules.items()) if module}

    def module(self, name: str) -> Module | None:
        if name not in self._modules:
            parent, _, last = name.rpartition(".")
            if not parent:
                self._modules[name] = self._neighbour(name)
            else:
                package = self.module(parent)
                self._modules[name] = package and _within(package.folders or (), last)
        return self._modules[name]

    def providers(self, wanted: str, package: str) -> list[str]:
        """The module that an import names, and the one that it may take a name from."""
        try:
            name = importlib.util.resolve_name(wanted, package)
        except ImportError:
            return []
        outer, _, last = name.rpartition(".")
        named = [name] if name and self.module(name) else []
        holder = self.module(outer) if outer else None
        may_hold = holder and (not named or {last, "*"} & meaning_of(holder.source).defines)
        return [*named, outer] if may_hold else named

    def _neighbour(self, name: str) -> Module | None:
        if name == "tidemill" or not (self._installed_with is None or name in self._installed_with):
            return None
        found = _within([self._root], name)
        # A plain folder, say of data, does not hide a library of its name.
        if found and found.path is None and (library := _importable(name)) and library.path:
            return None
        return found


def _within(folders: Sequence[str], name: str) -> Module | None:
    for place in (Path(folder, name) for folder in folders):
        for path, inner in ((place / "__init__.py", (str(place),)), (Path(f"{place}.py"), None)):
            if path.is_file():
                return Module(str(path), path.read_bytes(), inner)
    plain = tuple(str(Path(folder, name)) for folder in folders if Path(folder, name).is_dir())
    return Module(None, b"", plain) if plain else None


def _importable(top: str) -> Module | None:
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:
        return None
    if spec is None:
        return None
    folders = tuple(spec.submodule_search_locations or ()) or None
    if spec.origin is None:
        return Module(None, b"", folders) if folders else None
    path = Path(spec.origin)
    return Module(str(path), path.read_bytes(), folders) if path.suffix == ".py" and path.is_file() else None


@functools.cache
def _installed_with(place: Path) -> frozenset[str] | None:
    """The top-level names of the distribution that put it there, or None if none did."""
    for record in place.parent.glob("*.dist-info/RECORD"):
        listed = record.read_text("utf-8")
        if f"\n{place.name}{'/' if place.is_dir() else ','}" in f"\n{listed}":
            paths = (line.partition(",")[0] for line in listed.splitlines())
            return frozenset(path.partition("/")[0].removesuffix(".py") for path in paths)
    return None
