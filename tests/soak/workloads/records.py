"""Logs of numbered, checksummed records, in a folder or on a raw device.

    records.py write NAME=PATH...
    records.py check PATH...

`check` prints the first and last number of each log's newest unbroken run. `write` prints
"found NAME FIRST LAST", goes on from there, and prints "wrote NAME NUMBER" after each flush.
A log whose name starts with "unflushed" is never flushed. REST_SECONDS pass between records.
"""

import os
import struct
import sys
import time
import zlib

RECORD = 512
PER_SEGMENT = 32
SEGMENTS = 64
# So many of the newest records are always kept: one segment may be making way for the next.
KEPT = PER_SEGMENT * (SEGMENTS - 1)


def record_of(number):
    body = struct.pack("<I", number) * (RECORD // 4 - 1)
    return body + struct.pack("<I", zlib.crc32(body))


def read_all(path):
    if not os.path.exists(path):
        return b""
    if not os.path.isdir(path):
        with open(path, "rb") as device:
            return device.read(RECORD * PER_SEGMENT * SEGMENTS)
    segments = []
    for name in os.listdir(path):
        with open(f"{path}/{name}", "rb") as file:
            segments.append(file.read().ljust(RECORD * PER_SEGMENT, b"\0"))
    return b"".join(segments)


def newest_run(path):
    data = read_all(path)
    numbers = set()
    for offset in range(0, len(data), RECORD):
        number = int.from_bytes(data[offset:offset + 4], "little")
        if data[offset:offset + RECORD] == record_of(number):
            numbers.add(number)
    first = last = max(numbers, default=0)
    while first - 1 in numbers:
        first -= 1
    return first, last


def flush_folder(path):
    fd = os.open(path, os.O_RDONLY)
    os.fsync(fd)
    os.close(fd)


class Log:
    """A device holds a ring of segments. In a folder each is a new file, so that the filesystem
    keeps allocating and freeing."""

    def __init__(self, name, path):
        self.name, self.path = name, path
        self.flushes = not name.startswith("unflushed")
        if not os.path.exists(path):
            os.mkdir(path)
            flush_folder(os.path.dirname(path))
        self.is_folder = os.path.isdir(path)
        self.fd = None if self.is_folder else os.open(path, os.O_WRONLY)
        self.first, self.last = newest_run(path)

    def append(self):
        self.last += 1
        segment, slot = divmod(self.last, PER_SEGMENT if self.is_folder else PER_SEGMENT * SEGMENTS)
        if self.is_folder and (self.fd is None or slot == 0):
            self._open_segment(segment)
        os.pwrite(self.fd, record_of(self.last), slot * RECORD)
        if self.flushes:
            os.fdatasync(self.fd)

    def _open_segment(self, segment):
        if self.fd is not None:
            os.close(self.fd)
        for name in os.listdir(self.path):
            if int(name) <= segment - SEGMENTS:
                os.unlink(f"{self.path}/{name}")
        self.fd = os.open(f"{self.path}/{segment}", os.O_WRONLY | os.O_CREAT, 0o644)
        if self.flushes:
            flush_folder(self.path)


def write(*specs):
    logs = [Log(*spec.split("=")) for spec in specs]
    for log in logs:
        print("found", log.name, log.first, log.last, flush=True)
    while True:
        for log in logs:
            log.append()
            os.write(1, f"wrote {log.name} {log.last}\n".encode())
        time.sleep(float(os.environ.get("REST_SECONDS", 0.03)))


def check(*paths):
    for path in paths:
        print(*newest_run(path))


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](*sys.argv[2:])
