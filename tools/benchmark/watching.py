"""A watch that lasts."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from harness.api import Api

Object = dict[str, Any]


def changes(api: Api, kind: str, namespace: str | None = None) -> Iterator[Object]:
    """Each state of each object, perhaps repeated, until the API server goes. The server ends a
    watch whose reader falls behind."""
    with contextlib.suppress(OSError):
        while True:
            yield from (obj for _, obj in api.watch(kind, namespace))
            time.sleep(0.05)
