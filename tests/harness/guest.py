"""A real Kubernetes node: an emulated machine with systemd, containerd, a kubelet and Orlop."""

import contextlib
import json
import os
from pathlib import Path

from . import guest_setup, objects
from .control_plane import ADDRESS_IN_GUEST
from .guest_channel import Channel
from .mounts import remove_scratch_directory, scratch_directory
from .paths import ROOT, orlop_binary
from .process import Process, read_log, run
from .wait import wait_for

# For anything that a guest has to do. Emulation on a loaded machine is very slow.
TIMEOUT = 600
USER = 1000
FS_GROUP = 2000

_KERNEL_OPTIONS = ("console=ttyS0 quiet panic=-1 mitigations=off nokaslr audit=0 apparmor=0 "
                   "init_on_alloc=0 no_timer_check tsc=reliable nowatchdog cryptomgr.notests "
                   "noreplace-smp net.ifnames=0 systemd.show_status=error")
_RUNC = ("runc", "--root", "/run/containerd/runc/k8s.io")


def pod(name, claims=(), script=None, programs=False, devices=None, user=USER, fs_group=FS_GROUP,
        spec=None, **metadata):
    """A non-root pod for the guest. It runs the shell script, if any, and then idles.

    claims    as for objects.pod()
    script    runs under `sh -e` at every start of the container, so after a reboot too
    programs  mount the guest's /usr, for python3 (with sqlite3), initdb, postgres and psql
    devices   a dict from device path to the name of a raw block claim
    """
    result = objects.pod(name, claims, {
        "hostNetwork": True, "terminationGracePeriodSeconds": 2,
        "securityContext": {"runAsUser": user, "runAsGroup": user, "runAsNonRoot": user != 0,
                            "fsGroup": fs_group}}, **metadata)
    container, volumes = result["spec"]["containers"][0], result["spec"]["volumes"]
    if script:
        # The kubelet would expand $(NAME) and $$ in a command; $$ stands for one dollar sign.
        container["command"] = ["sh", "-ec", "trap exit TERM\n" + script.replace("$", "$$")
                                + "\nsleep 1000000 & wait"]
    if programs:
        volumes.append({"name": "usr", "hostPath": {"path": "/usr"}})
        container["volumeMounts"].append({"name": "usr", "mountPath": "/usr", "readOnly": True})
    for index, (path, claim) in enumerate((devices or {}).items()):
        volumes.append({"name": f"device-{index}", "persistentVolumeClaim": {"claimName": claim}})
        container.setdefault("volumeDevices", []).append(
            {"name": f"device-{index}", "devicePath": path})
    result["spec"] |= spec or {}
    return result


class Guest:
    """A node of control_plane, which is all that it can reach. `with Guest(...)` boots, and
    returns when the node is Ready.

    disks           sizes in MiB of blank disks; self.disks has their paths in the guest
    files           more files to have in place at first boot (see guest_setup.initrd_supplement)
    kubelet_config  overrides of the KubeletConfiguration
    orlop           False leaves Orlop out
    """

    def __init__(self, control_plane, disks=(), files=None, kubelet_config=None, orlop=True,
                 node_name="edge", memory_mib=2048):
        self.control_plane = control_plane
        self.node_name = node_name
        self.disks = [f"/dev/vd{chr(ord('b') + index)}" for index in range(len(disks))]
        self._disk_sizes = disks
        self._memory_mib = memory_mib
        self._files = (guest_setup.node_files(control_plane, node_name, kubelet_config or {})
                       | (guest_setup.orlop_files() if orlop else {}) | (files or {}))
        self._qemu = self._channel = None

    def __enter__(self):
        self._image = Path(run(ROOT / "tools/build-guest", timeout=3600).stdout.strip())
        with contextlib.ExitStack() as stack:
            self.directory = scratch_directory("orlop-guest")
            self.directory.chmod(0o700)
            stack.callback(remove_scratch_directory, self.directory)
            stack.callback(self.cut_power)
            self._make_disks()
            try:
                self.boot()
            except AssertionError as error:
                raise AssertionError(f"{error}\n{self.report()}") from None
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def boot(self, wait_ready=True, disks=True):
        """Powers on. With wait_ready=False it returns as soon as commands can be run; with
        disks=False only the root disk is plugged in."""
        initrd = (self._image / "initrd").read_bytes()
        initrd += bytes(-len(initrd) % 4)
        if self._files:
            initrd += guest_setup.initrd_supplement(self._files)
        (self.directory / "initrd").write_bytes(initrd)
        (self.directory / "agent.sock").unlink(missing_ok=True)
        self._qemu = Process(self._qemu_command(len(self.disks) if disks else 0),
                             self.directory / "console.log")
        self._channel = wait_for("QEMU to start", lambda: (
            self._qemu.require_running() or Channel(self.directory / "agent.sock")))
        wait_for("the guest's agent", lambda: self._qemu.require_running() or self._channel.ready,
                 TIMEOUT)
        self._files = None
        if wait_ready:
            self.wait_ready()

    def wait_ready(self):
        """Waits until the kubelet of this very boot reports Ready."""
        boot_id = self.read("/proc/sys/kernel/random/boot_id").decode().strip()
        self.control_plane.admin.wait("Node", self.node_name, "be Ready", lambda node: (
            node["status"]["nodeInfo"]["bootID"] == boot_id
            and any(condition["type"] == "Ready" and condition["status"] == "True"
                    for condition in node["status"]["conditions"])), timeout=TIMEOUT)
        self.run("systemctl", "start", "import-image.service")

    def shut_down(self):
        with contextlib.suppress(ConnectionError):
            self.run("systemctl", "start", "--no-block", "reboot.target", check=False)
        self._qemu.wait(TIMEOUT)

    def cut_power(self):
        """Stops the machine at once. What its kernel had not yet written to disk is lost."""
        if self._qemu:
            self._qemu.kill()

    def reboot(self, wait_ready=True):
        self.shut_down()
        self.boot(wait_ready)

    def run(self, *argv, input=b"", check=True, text=True, timeout=TIMEOUT):
        """Runs a program as root and returns the finished process."""
        __tracebackhide__ = True
        result = self._channel.run([str(word) for word in argv],
                                   input.encode() if isinstance(input, str) else input, timeout)
        output = [stream.decode(errors="replace") for stream in (result.stdout, result.stderr)]
        if check and result.returncode != 0:
            raise AssertionError(f"in the guest, {' '.join(result.args)} exited with "
                                 f"{result.returncode}:\n{''.join(output)}")
        if text:
            result.stdout, result.stderr = output
        return result

    def sh(self, script, *args, **options):
        """Runs a script under `sh -e`, with args as $1 and on, and returns its output."""
        __tracebackhide__ = True
        return self.run("sh", "-ec", script, "sh", *args, **options).stdout

    def read(self, path):
        return self.run("cat", path, text=False).stdout

    def write(self, path, content, mode=0o644):
        self.sh('mkdir -p "$(dirname "$1")"; cat >"$1.new"; chmod "$2" "$1.new"; mv "$1.new" "$1"',
                path, f"{mode:o}", input=content)

    def orlop_json(self, *args):
        return json.loads(self.run("orlop", *args, "--json").stdout)

    def unit_properties(self, unit, *names):
        lines = self.run("systemctl", "show", unit, f"--property={','.join(names)}").stdout
        return dict(line.split("=", 1) for line in lines.splitlines())

    def wait_orlop_healthy(self):
        self.run("orlop", "status", "--wait", f"{TIMEOUT // 2}s")

    def update_orlop(self):
        """Copies in the binary as it is built now, and restarts the service."""
        self.write("/usr/bin/orlop", orlop_binary().read_bytes(), 0o755)
        self.run("systemctl", "restart", "orlop")

    def journal(self, unit, last_lines="all"):
        """A unit's messages from all boots."""
        return self.run("journalctl", "--unit", unit, "--output=short-monotonic", "--no-hostname",
                        f"--lines={last_lines}", timeout=120).stdout

    def wait_running(self, api, pod_name):
        """Returns the id of the pod's first container once that runs in this boot."""
        __tracebackhide__ = True
        absent = set()

        def runs_here(obj):
            status = obj["status"]["containerStatuses"][0]
            if "running" not in status["state"] or _container_id(obj) in absent:
                return False
            # After a reboot the API server goes on showing the container from before.
            if self.run("test", "-d", f"{_RUNC[2]}/{_container_id(obj)}", check=False).returncode:
                absent.add(_container_id(obj))
            return _container_id(obj) not in absent

        return _container_id(api.wait("Pod", pod_name, "run", runs_here, timeout=TIMEOUT))

    def exec(self, api, pod_name, script, **options):
        """Like `kubectl exec`: runs a script under `sh -e` in the pod's container, with its user
        and cgroup, once that runs. Returns the finished process; options as for run()."""
        __tracebackhide__ = True
        return self.run(*_RUNC, "exec", self.wait_running(api, pod_name), "sh", "-ec", script,
                        **options)

    def pod_log(self, api, pod_name):
        """What the pod's containers have printed."""
        lines = self.sh('cat /var/log/pods/"$1"_"$2"_*/*/*.log', api.namespace, pod_name)
        return "".join(line.split(" ", 3)[3] for line in lines.splitlines(keepends=True))

    def serial_lines(self):
        """The whole lines written to /dev/ttyS1 in the latest boot. They outlast a power cut."""
        return read_log(self.directory / "serial.log").split("\n")[:-1]

    def report(self):
        """The console and the latest messages of the services, for failures."""
        parts = [f"--- console\n{read_log(self.directory / 'console.log', 30)}"]
        if self._qemu.running and self._channel and self._channel.ready:
            parts += [f"--- {unit}\n{self.journal(unit, lines)}"
                      for unit, lines in (("containerd", 10), ("kubelet", 30), ("orlop", 100))]
        return "\n".join(parts)

    def _make_disks(self):
        run("qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", self._image / "root.img",
            self.directory / "root.qcow2")
        for index, size_mib in enumerate(self._disk_sizes):
            (self.directory / f"disk{index}").touch()
            os.truncate(self.directory / f"disk{index}", size_mib << 20)

    def _qemu_command(self, disk_count):
        # cache=unsafe only skips the host's own fsync; flushed data still outlives QEMU.
        drives = [f"file={self.directory}/root.qcow2,format=qcow2",
                  *(f"file={self.directory}/disk{index},format=raw"
                    for index in range(disk_count))]
        forward = (f"tcp:{ADDRESS_IN_GUEST}:{guest_setup.API_PORT_IN_GUEST}"
                   f"-cmd:socat -lf/dev/null - TCP:127.0.0.1:{self.control_plane.port},,nodelay")
        return [
            "qemu-system-x86_64", "-accel", "tcg,thread=multi",
            "-smp", 2, "-m", self._memory_mib,
            "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
            "-serial", "stdio", "-serial", f"file:{self.directory}/serial.log",
            "-kernel", self._image / "kernel", "-initrd", self.directory / "initrd",
            "-append", _KERNEL_OPTIONS,
            *(word for drive in drives for word in ("-drive", f"{drive},if=virtio,cache=unsafe")),
            "-netdev", f"user,id=net,restrict=on,ipv6=off,guestfwd={forward}",
            "-device", "virtio-net-pci,netdev=net,romfile=",
            "-chardev", f"socket,id=agent,path={self.directory}/agent.sock,server=on,wait=on",
            "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent,name=agent"]


def _container_id(pod_object):
    return pod_object["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
