"""The Orlop daemon as a child process, and its command line."""

import contextlib
import json
import os
import resource
import signal
import socket
import threading
from pathlib import Path

import yaml

from .mounts import (detach_loops_below, remove_scratch_directory,
                     require_private_mount_namespace, scratch_directory)
from .objects import DRIVER, unique_name
from .paths import orlop_binary
from .process import Process, read_log, run
from .wait import DEFAULT_TIMEOUT, wait_for


def _environment():
    """Ours, less what would make Orlop think that systemd started it, or find a real cluster."""
    hidden = ("INVOCATION_ID", "JOURNAL_STREAM", "NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC",
              "KUBECONFIG")
    return {key: value for key, value in os.environ.items() if key not in hidden}


def run_orlop(*args, env=None, **options):
    """Runs one `orlop` command to its end; options as for process.run()."""
    __tracebackhide__ = True
    return run(orlop_binary(), *args, env=_environment() | (env or {}), **options)


class _NotifySocket:
    """Stands where systemd listens, and collects the lines it is sent."""

    def __init__(self, path):
        self.path = path
        self.lines = []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(path))
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        while datagram := self._socket.recv(65536):
            self.lines.extend(datagram.decode(errors="replace").splitlines())

    def close(self):
        self._socket.shutdown(socket.SHUT_RD)
        self._reader.join()
        self._socket.close()


class Orlop:
    """One node's daemon with directories of its own. Attributes may change between starts.

    control_plane  gives it a kubeconfig as `user`, an administrator named for the audit log
    kubeconfig     use this file instead; with neither, `kubeconfig` names no file yet
    config         a dict, or the very text, of its configuration file
    state_dir      keep the store here, such as on a loop_filesystem(), with the default reserve
    args, env      more flags and environment variables
    wrapper        a command to run it under, such as ["strace", "-Df"]
    without        flags to leave out, such as "--node-name", so that it has to find their values
    """

    def __init__(self, control_plane=None, kubeconfig=None, config=None, node_name=None,
                 state_dir=None, args=(), env=None, wrapper=(), without=()):
        require_private_mount_namespace()
        self.directory = scratch_directory("orlop")
        self.node_name = node_name or unique_name("node")
        self.user = unique_name("orlop")
        self.config = config or {}
        self.config_file = self.directory / "config.yaml"
        self.kubeconfig = Path(kubeconfig or self.directory / "kubeconfig")
        self.state_dir = Path(state_dir or self.directory / "state")
        self.kubelet_dir = self.directory / "kubelet"
        self.socket = self.directory / "orlop.sock"
        self.args, self.env, self.wrapper = list(args), dict(env or {}), list(wrapper)
        self.without = without
        self.binary = orlop_binary()
        self.process = None
        self._log_file = self.directory / "orlop.log"
        self._notify = _NotifySocket(self.directory / "notify")
        self.kubelet_dir.mkdir()
        if control_plane and not kubeconfig:
            control_plane.kubeconfig(self.kubeconfig, self.user)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.running

    @property
    def notifications(self):
        """What it has told systemd since its last start, such as "READY=1"."""
        return list(self._notify.lines)

    def csi_socket(self, driver=DRIVER):
        return self.kubelet_dir / "plugins" / driver / "csi.sock"

    def registration_socket(self, driver=DRIVER):
        return self.kubelet_dir / "plugins_registry" / f"{driver}-reg.sock"

    def run_arguments(self):
        """Writes the configuration file and returns the arguments that start this daemon."""
        # The default reserve would refuse every volume on a machine whose own disk is well filled.
        on_own_disk = self.state_dir.is_relative_to(self.directory)
        defaults = {"reserve": "16Mi"} if on_own_disk else {}
        self.config_file.write_text(
            self.config if isinstance(self.config, str) else yaml.safe_dump(defaults | self.config))
        flags = {"--config": self.config_file, "--kubeconfig": self.kubeconfig,
                 "--node-name": self.node_name, "--state-dir": self.state_dir,
                 "--kubelet-dir": self.kubelet_dir, "--socket": self.socket}
        return ["run", *(word for flag, value in flags.items() if flag not in self.without
                         for word in (flag, value)), *self.args]

    def start(self, wait=True):
        """Starts the daemon and waits for READY=1, which does not depend on the API server."""
        assert not self.running, "Orlop is already running"
        self._notify.lines.clear()
        self.process = Process(
            [*self.wrapper, self.binary, *self.run_arguments()], self._log_file,
            _environment() | {"NOTIFY_SOCKET": str(self._notify.path)} | self.env)
        if wait:
            wait_for("Orlop to send READY=1", lambda: (
                "READY=1" in self._notify.lines or self.process.require_running()))
        return self

    def stop(self):
        """Sends SIGTERM and requires a clean exit."""
        status = self.process.stop()
        assert status == 0, f"Orlop exited with {status} after SIGTERM:\n{self.log(30)}"

    def kill(self):
        self.process.kill()

    def restart(self):
        if self.running:
            self.stop()
        return self.start()

    @contextlib.contextmanager
    def descriptor_limit(self, limit):
        """Within the block the running daemon gets no descriptor of that number or above."""
        before = resource.prlimit(self.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(self.pid, resource.RLIMIT_NOFILE, (limit, before[1]))
        try:
            yield
        finally:
            resource.prlimit(self.pid, resource.RLIMIT_NOFILE, before)

    def cli(self, *args, **options):
        """Runs `orlop ARGS --socket ...` and returns the finished process. It must succeed,
        unless check=False."""
        __tracebackhide__ = True
        return run_orlop(*args, "--socket", self.socket, **options)

    def cli_json(self, *args):
        return json.loads(self.cli(*args, "--json").stdout)

    def status(self):
        """The decoded `orlop status --json`, healthy or not."""
        result = self.cli("status", "--json", check=False)
        assert result.returncode in (0, 1) and result.stdout, result.stderr
        return json.loads(result.stdout)

    def healthy(self):
        return self.cli("status", check=False).returncode == 0

    def wait_healthy(self, timeout=DEFAULT_TIMEOUT):
        wait_for("Orlop to be healthy",
                 lambda: self.process.require_running() or self.cli("status"), timeout)
        return self

    def log(self, last_lines=None):
        """Its output from all starts."""
        return read_log(self._log_file, last_lines)

    def wait_log(self, text, timeout=DEFAULT_TIMEOUT):
        wait_for(f"Orlop to log {text!r}", lambda: text in self.log(), timeout)

    def close(self):
        """Kills it and removes its mounts and directories. Fails if it had crashed."""
        status = self.process.kill() if self.process else 0
        log = self.log(30)
        self._notify.close()
        detach_loops_below(self.state_dir)
        remove_scratch_directory(self.directory)
        assert status >= 0 or -status in (signal.SIGKILL, signal.SIGTERM), (
            f"Orlop crashed with {signal.Signals(-status).name}:\n{log}")
