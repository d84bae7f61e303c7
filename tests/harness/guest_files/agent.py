"""Runs inside the guest: executes the harness's commands, which arrive on a virtio port.

Both ways a message is one line of JSON with an id; bytes travel as Latin-1 text.
"""

import glob
import json
import os
import subprocess
import threading

port = os.open(glob.glob("/dev/vport*")[0], os.O_RDWR)
replies = open(port, "wb", closefd=False)
replying = threading.Lock()


def reply(**message):
    with replying:
        replies.write(json.dumps(message).encode() + b"\n")
        replies.flush()


def execute(request):
    try:
        done = subprocess.run(request["argv"], input=request["input"].encode("latin-1"),
                              capture_output=True)
        status, stdout, stderr = done.returncode, done.stdout, done.stderr
    except OSError as error:
        status, stdout, stderr = 127, b"", str(error).encode()
    reply(id=request["id"], status=status, stdout=stdout.decode("latin-1"),
          stderr=stderr.decode("latin-1"))


reply(id=0)
for line in open(port, "rb", buffering=1 << 16, closefd=False):
    threading.Thread(target=execute, args=(json.loads(line),)).start()
