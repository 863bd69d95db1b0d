"""What `aer` exports. It is loaded whole when any of it is first used, so that no later call waits for an import."""

from aer.instrumenting import elicit, instrument, uninstrument
from aer.producers.assessing import assess, withdraw_assessment
from aer.producers.branch import Branch
from aer.producers.mistakes import RecordingError
from aer.producers.open_call import OpenCall
from aer.producers.open_step import OpenStep
from aer.producers.preferring import prefer
from aer.producers.run import Run
from aer.producers.starting import start_investigation
from aer.producers.tools import tool
from aer.querying import sql
from aer.recording import configure
from aer.schemas.profiles import Profile

__all__ = [
    "Branch",
    "OpenCall",
    "OpenStep",
    "Profile",
    "RecordingError",
    "Run",
    "assess",
    "configure",
    "elicit",
    "instrument",
    "prefer",
    "sql",
    "start_investigation",
    "tool",
    "uninstrument",
    "withdraw_assessment",
]
