"""What import-linter cannot check: imports made by name, and circles through a package's own `__init__`."""

import ast
import re
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
SOURCES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(".__init__"): path
    for package, folder in FOLDERS.items()
    for path in (ROOT / folder).rglob("*.py")
}

LOOKUP = re.compile(r"(?:import_module\(|__import__\(|resolve_name\(|modules(?:\.get\(|\[))\s*([^,)\]]*)")
ANOTHER_PACKAGE = re.compile(r'"(?!aer\b)\w[\w.]*"')
# The only lookups of a name that is not written out. Each is of the user's code, a framework or a codec.
COMPUTED = {
    ("aer.evaluation.evaluators.heuristic", "module"),
    ("aer.evaluation.user_code", "module"),
    ("aer.instrumenting", "module"),
    ("aer.producers.replay.isolation", "name"),
    ("aer.producers.user_code", "module"),
    ("aer.producers.user_code", "name"),
    ("aer.web.bodies", "_CODECS[encoding"),
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for alias in node.names:
                yield whole if (whole := f"{node.module}.{alias.name}") in SOURCES else node.module


def test_no_module_imports_itself_by_any_route():
    TopologicalSorter({module: set(imported_by(path)) for module, path in SOURCES.items()}).prepare()


def test_no_module_of_aer_is_reached_by_name():
    lookups = {(module, name) for module, path in SOURCES.items() for name in LOOKUP.findall(path.read_text())}
    assert {(module, name) for module, name in lookups if not ANOTHER_PACKAGE.fullmatch(name)} <= COMPUTED
