"""A wall clock for one daemon, which a test steps. The machine's own clock is never set."""

import functools
import os
import time

from .paths import ROOT
from .process import run

MINUTE, HOUR, DAY = 60, 3600, 86400


@functools.cache
def _program():
    environment = {key: value for key, value in os.environ.items() if key != "MAKEFLAGS"}
    run("make", "build/with-clock", cwd=ROOT, env=environment)
    return ROOT / "build/with-clock"


class Clock:
    """Works with any build of Orlop:

        clock = Clock(tmp_path / "clock")
        node = make_node(wrapper=clock.wrapper)
        clock.step(3 * DAY)

    The daemon sees a step at its next look at the clock, so change an object to make it look.
    Timers, the times of files and the API server keep the true time. The API server's
    certificate is good from a day ago for a year, and the daemon refuses it outside of that.
    """

    def __init__(self, path, ahead=0):
        self._path = path
        self.wrapper = [_program(), path]
        self.set_ahead(ahead)

    def set_ahead(self, seconds):
        """Puts the clock that many whole seconds ahead of the true time, or behind if negative."""
        self.ahead = int(seconds)
        new = self._path.with_suffix(".new")
        new.write_text(str(self.ahead))
        new.replace(self._path)

    def step(self, seconds):
        self.set_ahead(self.ahead + seconds)

    def now(self):
        """As time.time() would answer the daemon."""
        return time.time() + self.ahead
