"""Which limits of retention were chosen for the store in use, and where they came from."""

import logging
import os
from pathlib import Path
from typing import Any, NamedTuple

from aer.config.monitoring import checked_retention
from aer.config.settings import Settings, SettingsError, expanded, find_file, server_address, written_in
from aer.sinks.lifecycle.retention import Retention

log = logging.getLogger("aer")


class RetentionPolicy(NamedTuple):
    limits: Retention
    source: str

    def __str__(self) -> str:
        return f"{self.limits}, from {self.source}"


def chosen_retention(settings: Settings, *, asked: bool = False) -> RetentionPolicy | None:
    """The settings file's limits, or None if it has none for this store. Raises `SettingsError` for a bad one.

    `asked` is for a command whose purpose is to delete. Limits that may be meant for another store are then an error,
    and otherwise a warning.
    """
    if settings.file is None or (written := written_in(settings.file)).get("retention", {}) == {}:
        return None
    file = settings.file.absolute()
    store = f"ClickHouse at {settings.clickhouse_address}" if settings.clickhouse else f"the store in {settings.home}"
    unapplied = f"[retention] in {file} is not applied to {store}"
    if find_file(settings.home) is None:  # the home's link led to it, and any command may have made that link
        log.warning("%s. To apply it to every run there, set AER_CONFIG=%s", unapplied, file)
        return None
    limits = checked_retention(written["retention"], file)
    if doubt := _doubt(settings, file, written, asked=asked):
        if asked:
            raise SettingsError(f"{unapplied}: {doubt}")
        log.warning("%s: %s", unapplied, doubt)
        return None
    return RetentionPolicy(limits, str(file))


def _doubt(settings: Settings, file: Path, written: dict[str, Any], *, asked: bool) -> str | None:
    """Why the file may not be meant for the store, and how to say that it is. None if it is."""
    another = "the file names another store. To remove runs from this one, give `aer gc` its limits as options"
    if server := written.get("clickhouse"):
        return None if server_address(str(server)) == settings.clickhouse_address else another
    if not settings.clickhouse and (home := written.get("home")):
        return None if _is_home(home, settings) else another
    if os.environ.get("AER_CONFIG"):
        return None
    # One AER_HOME may be exported for every project, and someone who starts a service has not asked to delete.
    by_variable = _is_home(os.environ.get("AER_HOME"), settings)
    if settings.clickhouse:
        naming = f'clickhouse = "{settings.clickhouse.partition(":")[0]}://{settings.clickhouse_address}"'
    elif _is_home(file.parent, settings) or (by_variable and (asked or _is_within(file.parent, settings))):
        return None
    else:
        naming = f'home = "{settings.home}"'
    return (
        "the file does not name that store, where other projects may keep runs too. To apply it to all of them, put"
        f" {naming} at the top of the file, or set AER_CONFIG={file}"
    )


def _is_within(folder: Path, settings: Settings) -> bool:
    """Whether the home is in a project's folder. The user's own folder is no one project's."""
    project = folder.resolve()
    return settings.home.resolve().is_relative_to(project) and not expanded(Path("~")).resolve().is_relative_to(project)


def _is_home(folder: object, settings: Settings) -> bool:
    return bool(folder) and expanded(Path(str(folder))).resolve() == settings.home.resolve()
