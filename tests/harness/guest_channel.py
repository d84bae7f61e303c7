"""The host's end of the command channel to guest_files/agent.py."""

import itertools
import json
import socket
import subprocess
import threading
from concurrent.futures import Future


class Channel:
    """One boot's connection. Several threads may run commands at once."""

    def __init__(self, path):
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.connect(str(path))
        except OSError:
            self._socket.close()
            raise
        self._ids = itertools.count(1)
        self._sending = threading.Lock()
        self._greeting = Future()
        self._pending = {0: self._greeting}
        threading.Thread(target=self._receive, daemon=True).start()

    @property
    def ready(self):
        return self._greeting.done() and not self._greeting.exception()

    def run(self, argv, data, timeout):
        """Returns the finished process, with its output as bytes."""
        number = next(self._ids)
        answer = self._pending[number] = Future()
        request = json.dumps({"id": number, "argv": argv, "input": data.decode("latin-1")})
        with self._sending:
            self._socket.sendall(request.encode() + b"\n")
        try:
            reply = answer.result(timeout)
        except TimeoutError:
            raise subprocess.TimeoutExpired(argv, timeout) from None
        return subprocess.CompletedProcess(argv, reply["status"], reply["stdout"].encode("latin-1"),
                                           reply["stderr"].encode("latin-1"))

    def _receive(self):
        try:
            with self._socket, self._socket.makefile("rb") as lines:
                for line in lines:
                    reply = json.loads(line)
                    self._pending.pop(reply["id"], Future()).set_result(reply)
        except (OSError, ValueError):
            pass  # the power went in mid-message
        while self._pending:
            self._pending.popitem()[1].set_exception(ConnectionError("the guest has stopped"))
