"""Where the application and the layers below it find each other. `import aer` runs this, so it imports nothing."""

from __future__ import annotations

TYPE_CHECKING = False

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Set by `import aer`, which comes before any other module of the package. They load the settings when called.
configure: Callable[[], None]
sql: Callable[..., Any]

# Set by the recorder as it loads. Until then nothing can have been recorded.
flush: Callable[..., bool] | None = None
at_exit: Callable[[], None] | None = None
