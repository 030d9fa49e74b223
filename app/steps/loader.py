"""Imports a step from exactly the source that was hashed, whatever the files and their bytecode say by now.

A worker can so hold several editions of one package, and brings forward the one that a batch needs. Any other
process only plans with a step, so there the modules that the application imported are left as they are.
"""

import linecache
import pkgutil
import sys
import threading
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from types import CodeType, ModuleType
from typing import Any

from tidemill.steps.source_code import Code, Module

_lock = threading.RLock()


@dataclass(eq=False)
class Edition:
    """Modules that belong together."""

    sources: dict[str, Module] = field(default_factory=dict)
    # Its entries of `sys.modules`, while another edition has their names.
    set_aside: dict[str, ModuleType] = field(default_factory=dict)
    is_forward: bool = False

    @property
    def tops(self) -> set[str]:
        return _tops(self.sources)

    def admits(self, code: Code) -> bool:
        shares_a_package = not self.tops.isdisjoint(_tops(code.modules))
        imported = sys.modules if self.is_forward else self.set_aside
        # One that came in as a side effect may be of any age.
        has_strays = _Finder.is_lasting() and any(
            name in imported and not _is_ours(imported[name]) for name in code.modules
        )
        agrees = all(self.sources.get(name, module) == module for name, module in code.modules.items())
        return shares_a_package and agrees and not has_strays

    def bring_forward(self) -> None:
        with _lock:
            if self.is_forward:
                return
            for other in _editions:
                if other.is_forward and not other.tops.isdisjoint(self.tops):
                    other.set_aside, other.is_forward = _withdraw(other.tops), False
            _withdraw(self.tops)
            sys.modules.update(self.set_aside)
            self.is_forward = True


_editions: list[Edition] = []


def take_charge() -> None:
    """For a worker, in which what a step imports later, within `load` say, must be of its edition too."""
    if not _Finder.is_lasting():
        sys.meta_path.insert(0, _LASTING)


def import_step(code: Code) -> tuple[Any, Edition]:
    with _lock:
        edition = next((one for one in _editions if one.admits(code)), None)
        if edition is None:
            _editions.append(edition := Edition())
        elif edition.is_forward and not edition.tops >= _tops(code.modules):
            edition.set_aside, edition.is_forward = _withdraw(edition.tops), False
        edition.sources |= code.modules
        edition.bring_forward()
        if code.folder and code.folder not in sys.path:
            sys.path.append(code.folder)
        sys.meta_path.insert(0, finder := _Finder())
        try:
            return pkgutil.resolve_name(code.target), edition
        finally:
            sys.meta_path.remove(finder)


def is_imported_by_the_application(module: str) -> bool:
    top = sys.modules.get(module.partition(".")[0])
    return top is not None and not _is_ours(top)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, module: Module) -> None:
        super().__init__(name, module.path or "")
        self._source = module.source

    def get_code(self, fullname: str) -> CodeType:
        code = compile(self._source, self.path, "exec", dont_inherit=True)
        if _Finder.is_lasting():
            # With no time stamp, tracebacks keep these lines when the file changes.
            lines = decode_source(self._source).splitlines(keepends=True)
            linecache.cache[self.path] = (len(self._source), None, lines, self.path)
        return code


class _Finder:
    @staticmethod
    def is_lasting() -> bool:
        return _LASTING in sys.meta_path

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        module = next(
            (one.sources[name] for one in _editions if one.is_forward and name in one.sources), None
        )
        if module is None:
            return None
        loader = _Loader(name, module)
        spec = (
            spec_from_file_location(name, module.path, loader=loader)
            if module.path
            else ModuleSpec(name, loader)
        )
        assert spec
        spec.submodule_search_locations = None if module.folders is None else list(module.folders)
        return spec


_LASTING = _Finder()


def _tops(modules: dict[str, Module]) -> set[str]:
    return {name.partition(".")[0] for name in modules}


def _is_ours(module: ModuleType) -> bool:
    return isinstance(getattr(getattr(module, "__spec__", None), "loader", None), _Loader)


def _withdraw(tops: set[str]) -> dict[str, ModuleType]:
    takes_all = _Finder.is_lasting()
    taken = {
        name: sys.modules.pop(name)
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] in tops and (takes_all or _is_ours(module))
    }
    for name, module in taken.items():
        parent, _, last = name.rpartition(".")
        # Or `from package import module` would still find it.
        if getattr(sys.modules.get(parent), last, None) is module:
            delattr(sys.modules[parent], last)
    return taken
