"""Child processes that log to a file and never outlive the test process."""

import random
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The kernel sends the parent-death signal when the forking *thread* ends, so one lasting
# thread starts every child.
_spawner = ThreadPoolExecutor(max_workers=1, thread_name_prefix="spawner")
_ports_given = set()


def free_port():
    """A free loopback port. It lies below the ephemeral range, where no outgoing connection
    can take it while its server restarts."""
    while True:
        port = random.SystemRandom().randrange(15000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def run(*argv, check=True, timeout=120, **options):
    """subprocess.run() with captured text, and a failure that shows the output."""
    __tracebackhide__ = True
    options.setdefault("text", True)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    result = subprocess.run([str(word) for word in argv], stderr=subprocess.PIPE,
                            timeout=timeout, **options)
    if check and result.returncode != 0:
        raise AssertionError(f"{' '.join(result.args)} exited with {result.returncode}:\n"
                             f"{result.stdout or ''}{result.stderr}")
    return result


def read_log(path, last_lines=None):
    text = Path(path).read_text(errors="replace") if Path(path).exists() else ""
    return text if last_lines is None else "".join(text.splitlines(True)[-last_lines:])


class Process:
    """A running program whose output is appended to log_path."""

    def __init__(self, argv, log_path, env=None):
        self.name = Path(argv[0]).name
        self.log_path = log_path
        with open(log_path, "ab") as log:
            self._child = _spawner.submit(
                subprocess.Popen, ["setpriv", "--pdeathsig", "KILL", *map(str, argv)],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env,
                start_new_session=True).result()
        self.pid = self._child.pid

    @property
    def exit_status(self):
        """None while it runs; minus the signal's number if one killed it."""
        return self._child.poll()

    @property
    def running(self):
        return self.exit_status is None

    def require_running(self):
        """Raises an error that ends a wait_for() at once, since waiting cannot help."""
        if not self.running:
            raise RuntimeError(f"{self.name} exited with {self.exit_status}:\n"
                               + read_log(self.log_path, 30))

    def signal(self, number):
        self._child.send_signal(number)

    def wait(self, timeout=60):
        return self._child.wait(timeout)

    def stop(self, timeout=60):
        """Sends SIGTERM and returns the exit status. Ignoring the signal is a failure."""
        self.signal(signal.SIGTERM)
        try:
            return self.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"{self.name} still ran {timeout} s after SIGTERM") from None

    def kill(self):
        self.signal(signal.SIGKILL)
        return self.wait()
