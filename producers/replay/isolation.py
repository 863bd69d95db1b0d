"""Makes a process one that replays, for good: an agent's threads and processes may outlive its attempt."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from aer.producers.integrations.patches import Function, Patches
from aer.producers.replay import rehearsal
from aer.producers.replay.director import Stop
from aer.producers.sdk.recorder import recorder

# A framework's module, and ours that takes its place in running tools.
_GUARDS = {"langchain_core.tools.base": "langchain", "agents": "openai_agents", "pydantic_ai": "pydantic_ai"}
_patches = Patches()
_lock = threading.RLock()


def seal(*, live: bool, inherited: bool = False) -> None:
    """From now on every run is a replay and, unless all attempts are live, no tool runs outside an attempt."""
    with _lock:
        live = live and (rehearsal.outside is None or rehearsal.outside.live)
        rehearsal.outside = rehearsal.Rehearsal(run_id="", live=live, inherited=inherited)
        os.environ[rehearsal.MODE_VARIABLE] = "live" if live else "mock"
        if recorder.home is not None:
            os.environ[rehearsal.HOME_VARIABLE] = str(recorder.home)
        _patches.wrap(threading.Thread, "start", _start, "threads")
        _patches.wrap(ThreadPoolExecutor, "submit", _submit, "thread pools")
        _patches.wrap(threading, "excepthook", _quiet, "threads")
        if _on_import not in sys.meta_path:
            sys.meta_path.insert(0, _on_import)
    for name in _GUARDS.keys() & sys.modules.keys():
        import_module(name)  # waits for another thread that is importing it
        _guard(name)


def unseal() -> None:
    """For tests, which know that nothing of the agent is left. The frameworks' guards stay, and do nothing."""
    with _lock:
        rehearsal.outside = None
        for name in (rehearsal.MODE_VARIABLE, rehearsal.HOME_VARIABLE):
            os.environ.pop(name, None)
        _patches.undo()
        if _on_import in sys.meta_path:
            sys.meta_path.remove(_on_import)


def replace(owner: object, name: str, wrapper: Callable[[Function], Function]) -> None:
    """A framework whose tools cannot be guarded must not be used at all."""
    if not hasattr(owner, name):
        raise ImportError(
            f"this version of {getattr(owner, '__name__', owner)} has no {name}, so a replay could not keep its tools"
            " from running; use a version that docs/integrations.md lists"
        )
    Patches().wrap(owner, name, wrapper, "tools")


def _guard(module: str) -> None:
    """Importing a guard installs it, and Python does that once."""
    if module == "agents" and not {"agents.run", "agents.tool", "agents.guardrail"} <= sys.modules.keys():
        return  # a package of the user's own
    import_module(f"aer.producers.replay.{_GUARDS[module]}")


class _OnImport(MetaPathFinder):
    """Guards a framework as it is imported, which may be inside the agent's function. Importing all takes seconds."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _GUARDS:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _ThenGuard(spec.loader)  # type: ignore[assignment]
        return spec


class _ThenGuard:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _guard(module.__name__)


_on_import = _OnImport()


def _start(original: Function) -> Function:
    def start(thread: threading.Thread) -> Any:
        setattr(thread, rehearsal.THREAD_ATTRIBUTE, rehearsal.current())
        return original(thread)

    return start


def _submit(original: Function) -> Function:
    """A pool's threads serve every attempt, so each task takes its own along."""

    def submit(pool: ThreadPoolExecutor, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        replay = rehearsal.current()
        return original(pool, function if replay is None else partial(_within, replay, function), *args, **kwargs)

    return submit


def _within(replay: rehearsal.Rehearsal, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    with rehearsal.rehearsing(replay):
        return function(*args, **kwargs)


def _quiet(original: Function) -> Function:
    return lambda failure: None if isinstance(failure.exc_value, Stop) else original(failure)
