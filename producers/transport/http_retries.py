"""How HTTP requests are tried again. Each caller gives its own statuses, waits and number of attempts."""

import random
from collections.abc import Callable, Container
from typing import NamedTuple

from aer.producers.transport.http_client import Answer, NoAnswer


class RetryPolicy(NamedTuple):
    """Retries `statuses` and missing answers, after a wait that doubles from `first_wait` to `longest_wait` seconds.

    Each protocol has its own statuses. Retry-After lengthens a wait, up to `longest_retry_after`.
    """

    statuses: Container[int]
    first_wait: float
    longest_wait: float
    longest_retry_after: float

    def wait(self, earlier_failures: int, retry_after: float = 0.0) -> float:
        """The seconds until the next try. Up to a fifth is taken off at random, so that senders spread out."""
        doubled = min(self.first_wait * (1 << min(earlier_failures, 20)), self.longest_wait)
        return max(doubled * random.uniform(0.8, 1), min(retry_after, self.longest_retry_after))

    def send(self, post: Callable[[], Answer], retries: int, sleep: Callable[[float], object]) -> Answer:
        """Calls `post` until its answer is final or the retries run out. Returns the last answer, or raises `NoAnswer`.

        It gives up at once on a TLS failure, and on an answer that asks for longer than `longest_retry_after`.
        """
        for failures in range(retries):
            try:
                answer = post()
            except NoAnswer as failure:
                if failure.kind == "tls":
                    raise
                sleep(self.wait(failures))
                continue
            if answer.status not in self.statuses or answer.retry_after() > self.longest_retry_after:
                return answer
            sleep(self.wait(failures, answer.retry_after()))
        return post()
