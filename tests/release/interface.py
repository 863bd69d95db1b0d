"""The names that programs and scripts can use, listed from the aer that is installed."""

import inspect
import re
from importlib import import_module

import click

from tests.commands import cli

MODULES = ("aer", "aer.evaluation", "aer.profiles", "aer.rules")
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def names():
    """Such as `aer.Run.log_step`, `aer.Run.log_step(cost=)`, `aer ls --status` and `aer ls --status=failed`."""
    modules = map(import_module, MODULES)
    exports = [(f"{module.__name__}.{name}", getattr(module, name)) for module in modules for name in module.__all__]
    return {*(name for export in exports for name in _python(*export)), *_command("aer", cli)}


def shown(manual):
    """Those of the names whose every word is set as code in `manual`. A class has arguments only if it is called."""
    code = " ".join(text for _, text in re.findall(r"(`+)(.*?)\1", manual, re.DOTALL))
    words = {*re.findall(r"\w+", code), *re.findall(r"[\w-]+", code), *re.findall(r"[A-Z]\w+\(", code)}
    return sorted(name for name in names() if words.issuperset(re.findall(r"[A-Z]\w+\(|[\w-]+", name)))


def _python(name, value):
    yield name
    if inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, BaseException)):
        parameters = inspect.signature(value).parameters.values()
        yield from (f"{name}({each.name}=)" for each in parameters if each.kind in _BY_NAME and each.name != "self")
    for base in value.__mro__ if inspect.isclass(value) else ():
        if base.__module__.partition(".")[0] == "aer":
            for member in {*vars(base), *inspect.get_annotations(base)}:
                if not member.startswith("_"):
                    method = getattr(value, member, None)
                    yield from _python(f"{name}.{member}", method if inspect.isfunction(method) else None)


def _command(line, command):
    yield line
    for option in command.params:
        for flag in (*option.opts, *option.secondary_opts) if isinstance(option, click.Option) else ():
            yield f"{line} {flag}"
            yield from (f"{line} {flag}={choice}" for choice in getattr(option.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from _command(f"{line} {name}", command.get_command(context, name))
