"""Seals large OTLP requests in a second process, so that the server's own can meanwhile make runs of the last ones.

That process has no files and keeps nothing. It ends when its pipe closes, so it never outlives the server.
"""

import logging
import os
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe

from aer.producers.policy import Policy
from aer.producers.traces.requests import Taken, TooManySpans, seal_request

log = logging.getLogger("aer")

_LARGE_BYTES = 2**16
_TURN_SECONDS = 1


class Sealer:
    """Gives what `seal_request` does. Whenever the second process is starting, long busy or gone, this one does it."""

    def __init__(self, policy: Policy, *, share: bool) -> None:
        """`share` must be False for a policy with a user's callback, which has to run where it was loaded."""
        self._policy = policy
        self._share = share and (os.cpu_count() or 1) > 1
        self._lock = threading.Lock()
        self._pipe: Connection | None = None
        self._ready = False
        self.process: subprocess.Popen[bytes] | None = None

    def seal(self, body: bytes, is_json: bool) -> Taken:
        answer = None
        if self._share and len(body) >= _LARGE_BYTES and self._lock.acquire(timeout=_TURN_SECONDS):
            try:
                answer = self._ask(body, is_json) if self._share else None
            except (OSError, EOFError) as error:
                self._share = False
                log.warning("spans are now read in the server's own process, since its second one failed: %r", error)
            finally:
                self._lock.release()
        if isinstance(answer, ValueError):
            raise answer
        return answer or seal_request(body, is_json, self._policy)

    def _ask(self, body: bytes, is_json: bool) -> Taken | ValueError | None:
        pipe = self._pipe = self._pipe or self._start()
        if not self._ready:
            if not pipe.poll():
                return None
            self._ready = pipe.recv()
            pipe.send(replace(self._policy, signing_key=None))  # a span is never signed
        pipe.send((body, is_json))
        answer: Taken | ValueError | None = pipe.recv()
        return answer

    def _start(self) -> Connection:
        ours, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            # In a group of its own, Ctrl-C reaches only the server, which finishes its requests first.
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], process_group=0
            )
        weakref.finalize(self, _end, self.process)
        return ours


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()


def _answer(body: bytes, is_json: bool, policy: Policy) -> Taken | ValueError | None:
    try:
        return seal_request(body, is_json, policy)
    except TooManySpans as error:
        return error
    except ValueError as error:
        return ValueError(str(error))  # not every kind can be pickled
    except Exception:  # the server tries it too, and reports the fault
        return None


def _serve(pipe: Connection) -> None:
    with suppress(OSError, EOFError):
        pipe.send(True)
        policy = pipe.recv()
        while True:
            body, is_json = pipe.recv()
            pipe.send(_answer(body, is_json, policy))
            del body


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
