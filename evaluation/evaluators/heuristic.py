"""A user's function as a saved evaluator. Its name and a digest of its source are saved, and never its code."""

import ast
import inspect
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from aer.evaluation.scoring import Scorer
from aer.evaluation.user_code import load_function
from aer.schemas.digests import sha256
from aer.schemas.errors import BadInput


def describe(reference: str) -> dict[str, Any]:
    """What to save for `module:function` or `file.py:function`. Raises `BadInput`."""
    function = load_function(reference)
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise BadInput(f"{reference} must take one argument, an Attempt, which has .task and .output") from None
    except ValueError:
        pass  # written in C
    module, _, attribute = reference.rpartition(":")
    if module.endswith(".py"):
        reference, folder = f"{Path(module).expanduser().resolve()}:{attribute}", None
    else:
        top = module.partition(".")[0]
        folder = str(Path.cwd()) if Path(top).is_dir() or Path(f"{top}.py").is_file() else None
    return {"function": reference, "folder": folder, "digest": source_digest(reference, function)}


def load(content: Mapping[str, Any]) -> Scorer:
    reference, folder = str(content["function"]), content.get("folder")
    if folder and folder not in sys.path:
        sys.path.append(str(folder))
    function = load_function(reference)
    if source_digest(reference, function) != content["digest"]:
        raise BadInput(
            f"{reference} has changed since this version was saved, so its scores would not be comparable. Save a"
            f" new version with `aer evaluator add NAME {reference}`, or put the function back as it was."
        )
    return function


def source_digest(reference: str, function: Scorer) -> str:
    """A digest of a function and what it uses from its own file. Comments, layout and other files do not count."""
    module, _, attribute = reference.rpartition(":")
    places = [(Path(module).stem if module.endswith(".py") else module, attribute)]
    inner = inspect.unwrap(function.func if isinstance(function, partial) else function)
    defined = inner if hasattr(inner, "__qualname__") else type(inner)
    if defined.__module__ != places[0][0]:
        places.append((defined.__module__, defined.__qualname__))
    sources = [_source(owner, name.partition(".")[0]) for owner, name in places]
    if not any(sources):
        raise BadInput(f"{reference} has no Python source to take a version from; wrap it in a function of your own")
    return sha256("\n".join(sources))[:16]


def _source(module: str, name: str) -> str:
    try:
        statements = ast.parse(Path(inspect.getsourcefile(sys.modules[module]) or "").read_bytes()).body
    except (KeyError, OSError, TypeError, SyntaxError):
        return ""
    wanted, reached = {name}, set[int]()
    while more := {at for at, each in enumerate(statements) if at not in reached and _shaped_by(each) & wanted}:
        reached |= more
        wanted |= {node.id for at in more for node in ast.walk(statements[at]) if isinstance(node, ast.Name)}
    return "\n".join(ast.unparse(statements[at]) for at in sorted(reached))


def _shaped_by(node: ast.AST) -> set[str]:
    """The names that a statement may bind or alter."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.alias):
        return {(node.asname or node.name).partition(".")[0]}
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
        return set()
    alters = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    if alters or (isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store)):
        return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
    return set().union(*map(_shaped_by, ast.iter_child_nodes(node)))
