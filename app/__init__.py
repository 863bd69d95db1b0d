"""Record why an agent acts. Everything that is not exported here, or named in the docs, is private."""

import os

from aer.loading import flush, load_sdk

TYPE_CHECKING = False  # importing typing would take longer than importing aer

if TYPE_CHECKING:
    from aer.facade import (
        Branch,
        OpenCall,
        OpenStep,
        Profile,
        RecordingError,
        Run,
        assess,
        configure,
        elicit,
        instrument,
        prefer,
        sql,
        start_investigation,
        tool,
        uninstrument,
        withdraw_assessment,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'aer' has no attribute {name!r}", name=name)
        return globals().setdefault(name, getattr(load_sdk(), name))

    def __dir__():
        return sorted({*globals(), *__all__})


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
    "flush",
    "instrument",
    "prefer",
    "sql",
    "start_investigation",
    "tool",
    "uninstrument",
    "withdraw_assessment",
]

if os.environ.get("_AER_REPLAYING"):  # a replayed agent started this process, so its tools must be guarded at once
    load_sdk()
