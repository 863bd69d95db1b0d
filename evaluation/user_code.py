"""Loading a user's function from its name."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aer.producers.user_code import resolve
from aer.producers.values import describe
from aer.schemas.errors import BadInput


def load_function(name: str) -> Callable[..., Any]:
    """Loads `module:function`, from the working folder first, or `path/file.py:function`. Raises `BadInput`."""
    if not callable(found := load_object(name)):
        raise BadInput(f"{name} is a {type(found).__name__}, not a function")
    return found  # type: ignore[no-any-return]


def load_object(name: str) -> Any:
    """Loads any attribute, named as for `load_function`."""
    module, _, attribute = name.rpartition(":")
    if not module or not attribute:
        raise BadInput(f"{name!r} is not module:function or file.py:function")
    folder = Path.cwd()
    if module.endswith(".py"):
        if not (path := Path(module).expanduser()).is_file():
            raise BadInput(f"{name} cannot be loaded: there is no file {path}")
        folder, module = path.resolve().parent, path.stem
    else:
        path = None
    try:
        found = resolve(f"{module}:{attribute}", folder, "first")
    except (Exception, SystemExit) as error:
        raise BadInput(f"{name} cannot be loaded: {describe(error)}") from error
    if path and Path(sys.modules[module].__file__ or "").resolve() != path.resolve():
        raise BadInput(f"{name} cannot be loaded: another module is called {module}; rename the file")
    return found
