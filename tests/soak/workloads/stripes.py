"""ledger.py's counterpart for a raw block device.

    stripes.py write DEVICE
    stripes.py check DEVICE...

Step n fills each stripe with n, from the last to the first, with direct and synchronous writes.
"""

import json
import mmap
import os
import struct
import sys

STRIPES = 16
SPACING = 1 << 18
BLOCK = 4096
FILLING = b"x" * (SPACING - BLOCK)


def block_of(step):
    return struct.pack("<Q", step) * (BLOCK // 8)


def write(device):
    with open(device, "r+b") as file:
        for _ in range(STRIPES):
            file.write(block_of(0) + FILLING)
        file.flush()
        os.fsync(file.fileno())
    fd = os.open(device, os.O_WRONLY | os.O_DIRECT | os.O_DSYNC)
    aligned = mmap.mmap(-1, BLOCK)
    for step in range(1, 10 ** 9):
        aligned[:] = block_of(step)
        for stripe in reversed(range(STRIPES)):
            os.pwrite(fd, aligned, stripe * SPACING)


def examine(device):
    with open(device, "rb") as file:
        stripes = [file.read(SPACING) for _ in range(STRIPES)]
    steps = [struct.unpack_from("<Q", stripe)[0] for stripe in stripes]
    if steps != sorted(steps) or steps[-1] - steps[0] > 1:
        return {"fault": f"the stripes are at {steps}"}
    if any(stripe[BLOCK:] != FILLING for stripe in stripes):
        return {"fault": "the filling has changed"}
    return {"step": steps[-1]}


def main(command, *devices):
    for device in devices:
        if command == "write":
            write(device)
        print(json.dumps(examine(device)))


if __name__ == "__main__":
    main(*sys.argv[1:])
