"""An emulated machine that boots the guest image, and the ways to run commands in it."""

import contextlib
import json
import os
from pathlib import Path

from . import guest_setup
from .guest_channel import Channel
from .mounts import remove_scratch_directory, scratch_directory
from .paths import ROOT, orlop_binary
from .process import Process, read_log, run
from .wait import wait_for

# For anything that a guest has to do. Emulation on a loaded machine is very slow.
TIMEOUT = 600
# For a busy guest. Its clock counts instructions, so a slow host trips none of the fixed limits of
# containerd and MicroShift. That clock falls behind ours.
COUNTED_CPU = ("-accel", "tcg,thread=single", "-smp", 1, "-icount", "shift=0,sleep=on",
               "-rtc", "clock=vm")


def guest_image():
    """The directory with the guest's kernel, initrd and root.img."""
    return Path(run(ROOT / "tools/build-guest", timeout=3600).stdout.strip())


class Machine:
    """`with Machine(...)` boots, and returns after wait_ready().

    files     to have in place at first boot (see guest_setup.initrd_supplement)
    disks     sizes in MiB of blank disks; self.disks has their paths in the guest
    forwards  QEMU's hostfwd and guestfwd rules; the machine has no other network
    """

    cpu_flags = ("-accel", "tcg,thread=multi", "-smp", 2)
    # With norandmaps, QEMU need not translate a program again each time that it starts.
    kernel_options = ("console=ttyS0 quiet panic=-1 mitigations=off nokaslr audit=0 apparmor=0 "
                      "init_on_alloc=0 no_timer_check tsc=reliable nowatchdog cryptomgr.notests "
                      "noreplace-smp norandmaps net.ifnames=0 systemd.show_status=error")
    # How many lines of each unit's journal report() shows.
    reported_units = {"containerd": 10, "kubelet": 30, "orlop": 100}

    def __init__(self, files, disks=(), forwards=(), memory_mib=2048):
        self.disks = [f"/dev/vd{chr(ord('b') + index)}" for index in range(len(disks))]
        self._disk_sizes = disks
        self._forwards = forwards
        self._memory_mib = memory_mib
        self._files = files
        self._qemu = self._channel = None

    def __enter__(self):
        self._image = guest_image()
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
        """Waits for what the machine is there to run."""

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

    def serial_lines(self):
        """The whole lines written to /dev/ttyS1 in the latest boot. They outlast a power cut."""
        return read_log(self.directory / "serial.log").split("\n")[:-1]

    def report(self):
        """The console and the latest messages of the services, for failures."""
        parts = [f"--- console\n{read_log(self.directory / 'console.log', 30)}"]
        if self._qemu.running and self._channel and self._channel.ready:
            parts += [f"--- {unit}\n{self.journal(unit, lines)}"
                      for unit, lines in self.reported_units.items()]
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
        network = ",".join(["user,id=net,restrict=on,ipv6=off", *self._forwards])
        return [
            "qemu-system-x86_64", *self.cpu_flags, "-m", self._memory_mib,
            "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
            "-serial", "stdio", "-serial", f"file:{self.directory}/serial.log",
            "-kernel", self._image / "kernel", "-initrd", self.directory / "initrd",
            "-append", self.kernel_options,
            *(word for drive in drives for word in ("-drive", f"{drive},if=virtio,cache=unsafe")),
            "-netdev", network,
            "-device", "virtio-net-pci,netdev=net,romfile=",
            "-chardev", f"socket,id=agent,path={self.directory}/agent.sock,server=on,wait=on",
            "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent,name=agent"]
