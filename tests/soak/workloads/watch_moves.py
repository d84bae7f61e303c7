"""Prints "moving" whenever a store begins a change of several renames.

    watch_moves.py STATE_DIR
"""

import ctypes
import os
import sys

IN_MOVED_TO = 0x80

libc = ctypes.CDLL(None)
fd = libc.inotify_init()
assert libc.inotify_add_watch(fd, f"{sys.argv[1]}/incoming".encode(), IN_MOVED_TO) >= 0
while True:
    if b"moves.json\0" in os.read(fd, 4096):
        os.write(1, b"moving\n")
