"""What processes have used, from /proc."""

import ctypes
import os
import re
import time
from pathlib import Path


def _field(path: Path, name: str) -> int:
    return int(re.findall(rf"^{name}:\s+(\d+)", path.read_text(), re.MULTILINE)[0])


def pss_mib(*pids: int) -> float:
    return sum(_field(Path(f"/proc/{pid}/smaps_rollup"), "Pss") for pid in pids) / 1024


def anonymous_mib(*pids: int) -> float:
    """The part of the PSS that the kernel cannot drop and read again."""
    return sum(_field(Path(f"/proc/{pid}/smaps_rollup"), "Pss_Anon") for pid in pids) / 1024


def page_cache_mib() -> float:
    """Of the whole machine."""
    return _field(Path("/proc/meminfo"), "Cached") / 1024


def peak_rss_mib(pid: int) -> float:
    return _field(Path(f"/proc/{pid}/status"), "VmHWM") / 1024


def _cpu_seconds(pid: int) -> float:
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    children = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[13:15]
    return time.clock_gettime(clock.value) + sum(map(int, children)) / os.sysconf("SC_CLK_TCK")


def cpu_seconds(*pids: int) -> float:
    """User and system time, with that of ended threads and of children."""
    return sum(map(_cpu_seconds, pids))


def wakeups(pid: int) -> int:
    return sum(_field(task / "status", "voluntary_ctxt_switches")
               for task in Path(f"/proc/{pid}/task").iterdir())


def bytes_written(pid: int) -> int:
    return _field(Path(f"/proc/{pid}/io"), "write_bytes")


def bytes_read(pid: int) -> int:
    return _field(Path(f"/proc/{pid}/io"), "read_bytes")
