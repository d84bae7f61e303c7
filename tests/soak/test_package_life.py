"""The .deb and its unit on a running node. One pod writes all along and must see no error."""

import shutil

import pytest

from harness import objects, packages
from harness.control_plane import ControlPlane
from harness.guest import TIMEOUT, Guest, pod
from harness.guest_setup import ORLOP_DEB
from harness.guest_store import STATE_DIR, make_store
from harness.paths import ROOT
from harness.process import run
from harness.wait import stays_true, wait_for

CLASSES = ("orlop", "orlop-image")
NEWER_VERSION = "99.0.0"
NEWER_DEB = "/var/cache/newer.deb"
GREENBOOT_CHECK = "/usr/lib/greenboot/check/required.d/50_orlop.sh"
DROP_IN = "/etc/systemd/system/orlop.service.d/test.conf"
# A refused call kills in place of failing, so that no fallback can hide one.
STRICT = "[Service]\nSystemCallErrorNumber=\n"

# The script runs under `sh -e`: a failed write ends the container.
WRITER = """
    n=0
    while :; do
        n=$((n + 1))
        for folder in /orlop /orlop-image; do
            echo $n | dd of=$folder/log oflag=append conv=notrunc,fsync status=none
        done
        sleep 1
    done"""


@pytest.fixture(scope="module")
def newer_deb(tmp_path_factory):
    """The package of a later version, from a copy of the checkout."""
    checkout = tmp_path_factory.mktemp("newer") / "checkout"
    packages.make()
    shutil.copytree(ROOT, checkout, symlinks=True, ignore=shutil.ignore_patterns(
        ".git", "cache", "sanitized", "aarch64", "x86_64", "tests"))
    return packages.deb_of(checkout / "build/orlop", f"VERSION={NEWER_VERSION}", checkout=checkout)


@pytest.fixture(scope="module")
def guest(newer_deb):
    files = {NEWER_DEB: newer_deb, DROP_IN: STRICT}
    with ControlPlane() as control_plane, Guest(control_plane, [2048], files) as node:
        make_store(node, "xfs")
        yield node


class Writer:
    def __init__(self, guest):
        self.guest, self.api = guest, guest.control_plane.new_namespace()
        for name in CLASSES:
            self.api.create(objects.claim(name, name, "64Mi"))
        self.api.create(pod("writer", {f"/{name}": name for name in CLASSES}, WRITER))
        self.container = guest.wait_running(self.api, "writer")
        wait_for("the first lines", self.lines, TIMEOUT)

    def lines(self, pod_name="writer"):
        """How many lines the shorter log has. Neither may have a gap."""
        logs = [self.guest.exec(self.api, pod_name, f"cat /{name}/log").stdout.split()
                for name in CLASSES]
        for log in logs:
            assert log == [str(n + 1) for n in range(len(log))]
        return min(map(len, logs))

    def check_still_writing(self):
        before = self.lines()
        wait_for("more lines", lambda: self.lines() > before, TIMEOUT)
        assert self.guest.wait_running(self.api, "writer") == self.container


@pytest.fixture(scope="module")
def running_writer(guest):
    return Writer(guest)


@pytest.fixture
def writer(guest, running_writer, diagnostics):
    diagnostics.append(("the guest", guest.report))
    return running_writer


def unit(guest, name):
    return guest.unit_properties("orlop", name)[name]


def running_version(guest):
    return guest.run(f"/proc/{unit(guest, 'MainPID')}/exe", "version").stdout


def test_the_daemon_is_confined_but_shares_the_mount_namespace(guest, writer):
    pid = unit(guest, "MainPID")
    status = dict(line.split(":\t", 1) for line in guest.sh(f"cat /proc/{pid}/status").splitlines())
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    held = {bit for bit in range(64) if int(status["CapBnd"], 16) >> bit & 1}
    assert held == {0, 1, 2, 3, 4, 9, 10, 19, 21, 24, 27, 31}
    assert guest.sh(f"readlink /proc/{pid}/ns/mnt") == guest.sh("readlink /proc/1/ns/mnt")

    # The unit's own filter, around another program.
    guest.sh("""sed -e 's|^ExecStart=.*|ExecStart=/usr/sbin/chroot / true|' -e /^ExecStopPost/d \\
                    -e /^Restart/d -e s/^Type=notify/Type=oneshot/ -e /^CapabilityBoundingSet/d \\
                    /usr/lib/systemd/system/orlop.service >/run/systemd/system/probe.service""")
    assert guest.run("systemctl", "start", "probe", check=False).returncode != 0
    wait_for("the refusal", lambda: "Operation not permitted" in guest.journal("probe"))
    assert guest.run("systemctl", "is-enabled", "orlop").stdout == "enabled\n"


def test_volumes_work_under_confinement_with_a_read_only_usr(guest, writer):
    api = writer.api
    guest.sh("mount --bind /usr /usr; mount -o remount,bind,ro /usr; ! touch /usr/probe")
    guest.run("systemctl", "restart", "orlop")
    # What takes a capability to copy, put there by root since no pod could.
    guest.sh(f"""
        cd "$(dirname {STATE_DIR}/volumes/*/data/log)"
        mknod device c 1 3
        echo secret >private; chown 7:8 private; chmod 6700 private
        python3 -c 'import os; os.setxattr("private", "security.capability",
                                           bytes([0, 0, 0, 2, 1]) + bytes(15))'""")
    api.create(objects.storage_class("xfs-image", parameters={
        "type": "image", "csi.storage.k8s.io/fstype": "xfs"}))
    api.create(objects.claim("xfs", "xfs-image", "320Mi"))
    for name in CLASSES:
        api.create(objects.snapshot(name, name))
        api.create(objects.claim(f"copy-{name}", name, "64Mi", from_snapshot=name))
    for name in CLASSES:
        api.wait_ready_to_use(name, timeout=TIMEOUT)
    api.create(pod("reader", {"/xfs": "xfs", **{f"/{name}": f"copy-{name}" for name in CLASSES}}))
    assert writer.lines("reader") > 0
    copies = guest.sh(f"""
        cd {STATE_DIR}/snapshots; stat -c '%F %a %u:%g' */data/device */data/private
        python3 -c 'import os, sys; print(os.listxattr(sys.argv[1]))' */data/private""")
    assert copies.splitlines() == ["character special file 644 0:2000", "regular file 6700 7:8",
                                   "['security.capability']"]

    sizes = {"xfs": "400Mi", "copy-orlop": "96Mi", "copy-orlop-image": "96Mi"}
    for name, size in sizes.items():
        api.patch("PersistentVolumeClaim", name,
                  {"spec": {"resources": {"requests": {"storage": size}}}})
    for name, size in sizes.items():
        api.wait("PersistentVolumeClaim", name, "grow",
                 lambda claim: claim["status"]["capacity"]["storage"] == size, timeout=TIMEOUT)
    api.delete("Pod", "reader")
    api.wait_gone("Pod", "reader", timeout=TIMEOUT)
    assert unit(guest, "NRestarts") == "0"
    guest.run("umount", "--lazy", "/usr")
    writer.check_still_writing()


def test_the_daemon_outlives_a_restart_of_the_kubelet(guest, writer):
    pid = unit(guest, "MainPID")
    guest.run("systemctl", "restart", "kubelet")
    guest.wait_orlop_healthy()
    assert unit(guest, "MainPID") == pid


def test_the_watchdog_replaces_a_hung_daemon_and_spares_a_live_one(guest, writer):
    assert unit(guest, "WatchdogUSec") == "3min"
    guest.write(DROP_IN, STRICT + "WatchdogSec=15\nTimeoutAbortSec=2\n")
    guest.sh("systemctl daemon-reload; systemctl restart orlop")
    pid = unit(guest, "MainPID")
    stays_true("the same daemon", lambda: unit(guest, "MainPID") == pid, 20, 5)
    guest.sh(f"kill -STOP {pid}")
    wait_for("another daemon", lambda: unit(guest, "MainPID") not in (pid, "0"), TIMEOUT, 3)
    assert "Watchdog timeout" in guest.journal("orlop")
    guest.write(DROP_IN, STRICT)
    guest.run("systemctl", "daemon-reload")
    guest.wait_orlop_healthy()
    writer.check_still_writing()


def test_upgrade_and_downgrade(guest, writer):
    original = running_version(guest)
    assert original == run(ROOT / "build/orlop", "version").stdout
    guest.run("dpkg", "--install", NEWER_DEB)
    assert NEWER_VERSION in running_version(guest)
    guest.wait_orlop_healthy()
    writer.check_still_writing()

    guest.run("dpkg", "--install", ORLOP_DEB)
    assert running_version(guest) == original
    guest.wait_orlop_healthy()
    writer.check_still_writing()


def test_removal_keeps_the_data(guest, writer):
    volumes = guest.sh(f"ls {STATE_DIR}/volumes {STATE_DIR}/snapshots")
    files = guest.sh("dpkg --listfiles orlop | xargs -I{} find {} -maxdepth 0 -type f").split()
    guest.run("dpkg", "--purge", "orlop")
    assert guest.run("pgrep", "-x", "orlop", check=False).stdout == ""
    assert "/usr/bin/orlop" in files and guest.sh('ls "$@" 2>/dev/null || :', *files) == ""
    assert guest.sh("find /etc/systemd -type l -name 'orlop*'") == ""
    assert guest.sh(f"ls {STATE_DIR}/volumes {STATE_DIR}/snapshots") == volumes
    writer.check_still_writing()

    guest.run("dpkg", "--install", ORLOP_DEB)
    guest.wait_orlop_healthy()
    written = writer.lines()
    writer.check_still_writing()
    writer.api.delete("Pod", "writer")
    writer.api.wait_gone("Pod", "writer", timeout=TIMEOUT)
    writer.api.create(pod("successor", {f"/{name}": name for name in CLASSES}))
    assert writer.lines("successor") > written
    assert "status=31/SYS" not in guest.journal("orlop")


def test_greenboot_passes_on_a_full_disk(guest, writer):
    guest.sh(f"cd {STATE_DIR}; fallocate -l $(($(df -k --output=avail . | tail -1) - 512))K filler")
    guest.run("systemctl", "restart", "orlop")
    guest.run(GREENBOOT_CHECK)
    # With a daemon that is not running, the same question has the other answer.
    guest.run("systemctl", "stop", "orlop")
    assert guest.sh(f"sed 's/10m/1s/' {GREENBOOT_CHECK} | sh >&2 || echo $?") == "1\n"
