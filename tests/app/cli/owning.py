from contextlib import contextmanager

from aer.config.settings import load_settings
from aer.operations.connection import Connection
from aer.services import shared


@contextmanager
def owned():
    """Holds the store as `aer serve` does, so that every other connection goes through its port."""
    with Connection(load_settings()) as connection, shared(connection, connection.open(), "serve"):
        yield
