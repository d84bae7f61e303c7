"""strace on a running Orlop: which files its event loop touches, and a file whose disk hangs."""

import contextlib
import re
import tempfile
from pathlib import Path

from .process import Process, read_log
from .wait import wait_for

# With these flags a path is the only string that has any text, and a descriptor shows its file.
_FLAGS = ("--decode-fds=path", "--string-limit=0", "--signal=none")
_PATH = re.compile(r'"([^"]*)"|\d<(/[^>]*)>')
# These only copy or pass a descriptor, so its filesystem takes no part.
_PASSES_DESCRIPTOR = re.compile(r"(recvmsg|sendmsg)\(|fcntl\(.*F_DUPFD")


@contextlib.contextmanager
def _strace(orlop, *flags):
    # Not beside the control socket: each line would wake the loop's watch on that folder, and so
    # cause the next line.
    folder = Path(tempfile.mkdtemp(dir=orlop.directory))
    output = folder / "calls"
    strace = Process(["strace", "-o", output, "-p", orlop.pid, *_FLAGS, *flags], folder / "log")
    try:
        status = Path(f"/proc/{orlop.pid}/status")
        wait_for("strace to attach", lambda: (
            strace.require_running() or f"TracerPid:\t{strace.pid}\n" in status.read_text()))
        yield output
        strace.require_running()
    finally:
        strace.stop()


def _is_on_disk(orlop, path):
    """The log stands for the journal's socket. "/" and /dev/null are opened only to keep a
    descriptor in reserve. Unix sockets are made and watched on the loop."""
    harmless = ("", "/", "/dev/null", str(orlop.process.log_path), str(orlop.directory / "notify"))
    return not (path in harmless or path.startswith("/proc/") or path.endswith(".sock"))


@contextlib.contextmanager
def no_disk_call_on_the_loop(orlop):
    """Fails if, within the block, the main thread names a file or uses a descriptor of one."""
    __tracebackhide__ = True
    with _strace(orlop) as output:
        yield
    calls = read_log(output).splitlines()
    assert any(call.startswith("epoll_") for call in calls), "strace did not see the event loop"
    on_disk = [call for call in calls if not _PASSES_DESCRIPTOR.match(call) and any(
        _is_on_disk(orlop, named or opened) for named, opened in _PATH.findall(call))]
    assert not on_disk, "the event loop called the disk:\n" + "\n".join(on_disk[:40])


@contextlib.contextmanager
def hung(orlop, path):
    """Within the block, a system call of any thread that names `path` does not return. Gives a
    function that tells whether one has been made."""
    with _strace(orlop, "--follow-forks", f"--trace-path={path}", "--trace=%file",
                 "--inject=%file:delay_enter=600s") as output:
        yield lambda: str(path) in read_log(output)
