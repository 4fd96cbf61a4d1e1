"""Digests of source code. A component's covers its module and what that imports, however indirectly."""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from divcore.store.checksums import digest

PACKAGE = Path(__file__).resolve().parents[1]
ASSETS = (".html", ".css", ".js", ".csv")
# These name, schedule and store the work but compute none of it. They are left out, so that a new registry
# line or study key refits nothing.
BOOKKEEPING = ("divcore.plan", "divcore.store", "divcore.study", "divcore.errors")


@dataclass
class Sources:
    """Files, by names that are the same in every installation, and the outside modules they import."""

    files: dict[str, Path] = field(default_factory=dict)
    outside: set[str] = field(default_factory=set)

    def checksums(self) -> dict[str, str]:
        return {
            name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in sorted(self.files.items())
        }


_known: dict[str, tuple[Sources, dict[str, str]]] = {}


def code_digest(targets: Iterable[str]) -> str:
    """Of modules, or of classes as the registry names them, as their files are on disk now."""
    return digest([sources(target).checksums() for target in targets])


def package_checksums() -> dict[str, str]:
    """Of all of divcore's source, for comparing a run with today's code."""
    files = [file for file in PACKAGE.rglob("*") if file.suffix in (".py", *ASSETS)]
    return Sources({file.relative_to(PACKAGE.parent).as_posix(): file for file in files}).checksums()


def sources(target: str) -> Sources:
    """From a user's file, imports are followed into its neighbours; from a module, within its package."""
    if not target.startswith("divcore."):
        return _follow_imports(target)
    # Every task asks, and reading the files again takes a tenth as long as following their imports.
    with contextlib.suppress(KeyError, OSError):
        found, checksums = _known[target]
        if found.checksums() == checksums:
            return found
    found = _follow_imports(target)
    _known[target] = found, found.checksums()
    return found


def _follow_imports(target: str) -> Sources:
    module = target.rpartition(":")[0] or target
    if module.endswith(".py"):
        own_package, own_root = None, Path(module).parent
        start: Path | None = Path(module)
    else:
        own_package = module.partition(".")[0]
        spec = importlib.util.find_spec(own_package)
        assert spec, f"{own_package} cannot be imported"
        own_root = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))).parent
        start = _module_file(own_root, module)
    assert start, f"{module} has no source file"

    found, waiting, seen = Sources(), [(own_root, start)], {"divcore"}
    while waiting:
        root, path = waiting.pop()
        source = path.read_bytes()
        found.files |= {file.relative_to(root).as_posix(): file for file in (path, *_assets(path, source))}
        for name in _imports(source, ".".join(path.parent.relative_to(root).parts)):
            if name in seen or name.startswith(BOOKKEEPING):
                continue
            seen.add(name)
            package = name.partition(".")[0]
            home = PACKAGE.parent if package == "divcore" else own_root
            followed = package == "divcore" or (root == own_root and own_package in (None, package))
            if followed and (file := _module_file(home, name)):
                waiting.append((home, file))
            elif package != "divcore":
                found.outside.add(name)
    return found


def _module_file(root: Path, name: str) -> Path | None:
    base = f"{root}/{name.replace('.', '/')}"
    files = filter(os.path.isfile, (f"{base}/__init__.py", f"{base}.py"))
    return next(map(Path, files), None)


def _assets(module: Path, source: bytes) -> list[Path]:
    """The templates and tables that ship beside one of divcore's modules, and that it names."""
    named = any(suffix.encode() in source for suffix in ASSETS)
    beside = module.parent.iterdir() if named and PACKAGE in module.parents else ()
    return [path for path in beside if path.suffix in ASSETS and path.name.encode() in source]


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Expressions hold no import, and are nine tenths of a syntax tree."""
    yield node
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, block, ()):
            yield from _statements(child)


@functools.cache
def _imports(source: bytes, package: str) -> list[str]:
    """Every module that an import statement may name, inside functions too."""
    names = []
    for node in _statements(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    # `from divcore import DIV` is resolved when it runs, where no import statement shows it.
    return ["divcore.methods.div" if name == "divcore.DIV" else name for name in names]
