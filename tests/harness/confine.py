"""Runs a program with no more rights than a restricted pod has.

    confine.py ROOT UID ipv6|no-ipv6 PROGRAM ARGUMENT...

It gets that root directory, that user, no capabilities and no way to gain any. With no-ipv6 it is
refused such sockets, as by a kernel that has none.
"""

import ctypes
import errno
import os
import platform
import signal
import socket
import struct
import sys
from pathlib import Path

PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 1, 22, 24, 38
SECCOMP_MODE_FILTER = 2
_libc = ctypes.CDLL(None, use_errno=True)


def prctl(option, first, second=0):
    if _libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))) != 0:
        raise OSError(ctypes.get_errno(), f"prctl {option}")


def refuse_ipv6():
    load, jump_if_equal, finish, fail_with, allow = 0x20, 0x15, 0x06, 0x50000, 0x7fff0000
    call = {"x86_64": 41, "aarch64": 198}[platform.machine()]
    steps = [(load, 0, 0, 0), (jump_if_equal, 0, 3, call),
             (load, 0, 0, 16), (jump_if_equal, 0, 1, socket.AF_INET6),
             (finish, 0, 0, fail_with | errno.EAFNOSUPPORT), (finish, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(program))


def main(root, uid, network, *argv):
    for capability in range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1):
        prctl(PR_CAPBSET_DROP, capability)
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    if network == "no-ipv6":
        refuse_ipv6()
    os.chroot(root)
    os.chdir("/")
    os.setgroups([])
    os.setgid(int(uid))
    os.setuid(int(uid))
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    os.execv(argv[0], argv)


if __name__ == "__main__":
    main(*sys.argv[1:])
