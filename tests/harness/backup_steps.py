"""A backup command that is held after each thing that it does to its repository."""

import contextlib
import os
import re
import signal
import threading
from urllib.parse import unquote

from .links import Front, Link
from .mounts import remove_scratch_directory, scratch_directory
from .orlop import _environment
from .paths import orlop_binary
from .process import Process, read_log
from .wait import wait_for

FILE_TYPES = "config|keys|locks|snapshots|index|data"
VERBS = {"GET": "get", "HEAD": "stat", "PUT": "put", "POST": "put", "DELETE": "delete",
         "pread64": "get", "renameat": "put", "renameat2": "put", "unlinkat": "delete"}
CALLS = "pread64,sync_file_range,?renameat,renameat2,unlinkat"


class Stepper:
    """Give `repository` to the box. A server is reached through `link` and `front`, and a
    directory is watched by strace.

    A step is a verb and a type of file, such as "put index" or "list locks". In a directory,
    "write" is a part of a file that is not yet in place.
    """

    def __init__(self, repository):
        self._stack = contextlib.ExitStack()
        self._directory = scratch_directory("steps")
        self._stack.callback(remove_scratch_directory, self._directory)
        self._direct = self.repository = repository
        self.link = self.front = self.process = None
        if repository.server:
            self.front = self._stack.enter_context(Front(repository))
            self.link = self._stack.enter_context(Link(repository))
            self.repository = repository.through(self.link)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def output(self):
        return read_log(self._directory / "log")

    @contextlib.contextmanager
    def running(self, arguments, on_step=None):
        """Yields the Process of `orlop ARGUMENTS`, which is also `process`. It stands still while
        another thread calls on_step(step); that step has been carried out."""
        log, trace = self._directory / "log", self._directory / "trace"
        log.unlink(missing_ok=True)
        started, wrapper = threading.Event(), []

        def report(step):
            started.wait()
            on_step(step)

        with contextlib.ExitStack() as stack:
            if on_step and self.front:
                self.link.target_port = self.front.port
                self.front.observer = lambda request: report(_step_of(request))
                stack.callback(setattr, self.link, "target_port", self._direct.port)
                stack.callback(setattr, self.front, "observer", None)
            elif on_step:
                os.mkfifo(trace)
                stack.callback(trace.unlink)
                wrapper = ["strace", "-Dy", "-s100", "-o", trace, f"--trace={CALLS}",
                           f"--inject={CALLS}:signal=STOP"]
                reader = threading.Thread(target=self._follow, args=(trace, started, report),
                                          daemon=True)
                reader.start()
                stack.callback(reader.join, 60)
            self.process = Process([*wrapper, orlop_binary(), *arguments], log, _environment())
            stack.callback(self.process.kill)
            started.set()
            yield self.process

    def _follow(self, trace, started, report):
        step = None
        with open(trace, errors="replace") as lines:
            started.wait()
            for line in lines:
                if line.startswith("--- stopped by SIGSTOP"):
                    if step:
                        report(step)
                    step = None
                    self.process.signal(signal.SIGCONT)
                elif call := re.match(rf"(\w+)\(\d+<{re.escape(self._direct.address)}\b(.*)", line):
                    file_type = re.search(rf'[/"]({FILE_TYPES})[/">]', call[2])
                    step = (f"{VERBS[call[1]]} {file_type[1]}" if file_type and call[1] in VERBS
                            else "write")

    @contextlib.contextmanager
    def held_at(self, arguments, step, number=1):
        """Yields the Process once it has taken that step so many times. After the block it runs to
        its end."""
        taken, is_held, may_go = [], threading.Event(), threading.Event()

        def on_step(each):
            taken.append(each)
            if each == step and taken.count(step) == number:
                is_held.set()
                may_go.wait()

        with self.running(arguments, on_step) as process:
            try:
                wait_for(f"the step {step}", lambda: is_held.is_set() or process.require_running(),
                         interval=0.02)
                yield process
            finally:
                may_go.set()
            process.wait()

    def kill_at(self, arguments, step, number=1):
        with self.held_at(arguments, step, number) as process:
            process.kill()


def _step_of(request):
    path = unquote(request.path)
    file_type = re.findall(rf"[/=]({FILE_TYPES})(?=/|$)", path)
    verb = "list" if path.endswith("/") and request.method == "GET" else VERBS[request.method]
    return f"{verb} {file_type[-1] if file_type else 'repository'}"
