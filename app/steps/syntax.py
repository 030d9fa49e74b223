"""What a module's source says, apart from its comments and layout, and alike on every version of Python."""

import ast
import functools
import hashlib
import inspect
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


class Meaning(NamedTuple):
    digest: bytes
    # Every name that it may import as a module, wherever the statement stands. Relative ones keep their dots.
    imports: frozenset[str]
    # Every name that it may define, with `*` if it imports that. In a package, one can hide a module.
    defines: frozenset[str] = frozenset()


@functools.lru_cache(1024)
def meaning_of(source: bytes, step: str | None = None) -> Meaning:
    """With `step`, the module's other steps are left out, unless something uses them."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        # Importing it will say what is wrong.
        return Meaning(hashlib.sha256(source).digest(), frozenset())
    if step:
        _drop_other_steps(tree, step)
    imports, defines = set[str](), set[str]()
    for node in ast.walk(tree):
        imports.update(_imported_by(node))
        defines.update(_defined_by(node))
        if isinstance(node, _DOCUMENTED) and (text := ast.get_docstring(node, clean=False)):
            # Docstrings count, since libraries make prompts and schemas of them.
            node.body[0] = ast.Expr(ast.Constant(inspect.cleandoc(text)))
    return Meaning(hashlib.sha256(_spelled(tree).encode()).digest(), frozenset(imports), frozenset(defines))


def _imported_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Import(names):
            for alias in names:
                # `import a.b` gives `a`, and so all that `a` defines.
                yield from [alias.name] if alias.asname else accumulate(alias.name.split("."), "{}.{}".format)
        case ast.ImportFrom(module, names, level):
            yield from ("." * level + (f"{module}." if module else "") + alias.name for alias in names)
        case ast.Call(function, [ast.Constant(str(name)), *_]) if "import_module" in _names(function):
            yield name


def _defined_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(name, ast.Store()) | ast.FunctionDef(name) | ast.ClassDef(name):
            yield name
        case ast.alias(name, other_name):
            yield other_name or name


def _drop_other_steps(tree: ast.Module, step: str) -> None:
    steps: dict[str, ast.stmt] = {}
    for node in tree.body:
        if not isinstance(node, ast.ClassDef) or node.decorator_list:
            continue
        if any({"Step", *steps} & _names(base) for base in node.bases):
            steps[node.name] = node
    unexamined = [node for node in tree.body if node not in steps.values()] + [ast.Expr(ast.Name(step))]
    for node in unexamined:
        unexamined += [steps.pop(name) for name in _names(node) if name in steps]
    tree.body = [node for node in tree.body if node not in steps.values()]


def _names(tree: ast.AST) -> set[str]:
    nodes = list(ast.walk(tree))
    return {node.id for node in nodes if isinstance(node, ast.Name)} | {
        node.attr for node in nodes if isinstance(node, ast.Attribute)
    }


def _spelled(node: Any) -> str:
    """Not `ast.dump`, which changes between versions. The fields that a new version adds are empty here."""
    if isinstance(node, list):
        return f"[{','.join(map(_spelled, node))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = dict(ast.iter_fields(node))
    if isinstance(node, ast.JoinedStr):
        # Some versions leave empty strings between the parts.
        fields["values"] = [part for part in node.values if getattr(part, "value", None) != ""]
    given = [f"{name}={_spelled(value)}" for name, value in sorted(fields.items()) if value not in (None, [])]
    return f"{type(node).__name__}({','.join(given)})"
