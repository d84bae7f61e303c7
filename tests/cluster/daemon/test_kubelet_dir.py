"""The kubelet's directory is found when it appears. Where it has to search, the daemon runs in
a root of its own."""

import re
import shutil
import socket
import subprocess
import sys

import pytest

from harness.csi import Client, Driver
from harness.objects import DRIVER
from harness.paths import orlop_is_sanitized
from harness.process import run
from harness.storage_node import StorageNode
from harness.stores import IMAGE
from harness.tracing import no_disk_call_on_the_loop
from harness.wait import stays_true, wait_for

pytestmark = pytest.mark.root

USUAL = "/var/lib/kubelet"
MICROK8S = "/var/snap/microk8s/common/var/lib/kubelet"
BIND = """import os, socket, sys
os.chroot(sys.argv[2])
socket.socket(fileno=int(sys.argv[1])).bind(sys.argv[3])"""


class Machine:
    """Makes the daemon's scratch directory its root. Paths are as the daemon sees them."""

    def __init__(self, orlop):
        self.orlop, self.root = orlop, orlop.directory
        # The harness names the daemon's files by their paths outside.
        self.path(self.root.parent).mkdir()
        self.path(self.root).symlink_to("/")
        self.path("/proc").mkdir()
        run("mount", "-t", "proc", "proc", self.path("/proc"))
        shutil.copy(orlop.binary, self.path("/orlop"))
        orlop.binary, orlop.wrapper = "/orlop", [shutil.which("chroot"), self.root]

    def path(self, inside):
        return self.root / str(inside).lstrip("/")

    def write(self, inside, text=""):
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        self.path(inside).write_text(text)

    def mount_over(self, inside):
        self.path(inside).mkdir(parents=True, exist_ok=True)
        run("mount", "-t", "tmpfs", "-o", "mode=755", "disk", self.path(inside))

    def run_kubelet(self, directory):
        """Returns the socket by which a kubelet shows, made as a kubelet makes it."""
        folder = self.path(directory) / "pod-resources"
        folder.mkdir(parents=True)
        listener = socket.socket(socket.AF_UNIX)
        # The kernel lists the name as it was bound, so a child binds it from inside the root.
        subprocess.run([sys.executable, "-c", BIND, str(listener.fileno()), self.root,
                        f"{directory}/pod-resources/123456"],
                       pass_fds=[listener.fileno()], check=True)
        listener.listen()
        (folder / "123456").rename(folder / "kubelet.sock")
        return listener

    def wait_served_in(self, directory):
        path = self.path(directory) / f"plugins_registry/{DRIVER}-reg.sock"
        wait_for(f"a socket in {directory}",
                 lambda: self.orlop.process.require_running() or path.is_socket())
        with Client(path) as kubelet:
            endpoint = kubelet.GetInfo().endpoint
        assert endpoint == f"{directory}/plugins/{DRIVER}/csi.sock"
        with Client(self.path(endpoint)) as driver:
            assert driver.GetPluginInfo().name == DRIVER

    def starts(self):
        return self.orlop.notifications.count("READY=1")

    def refusal(self):
        self.orlop.start(wait=False)
        wait_for("Orlop to refuse", lambda: not self.orlop.running)
        assert not self.orlop.state_dir.exists()
        return self.orlop.log(1)


@pytest.fixture
def machine(make_orlop):
    if orlop_is_sanitized():
        pytest.skip("needs the static binary: the root has no libraries")
    return Machine(make_orlop(start=False, without=["--kubelet-dir"]))


def test_a_distribution_that_is_installed_later(machine):
    orlop = machine.orlop.start()
    store = orlop.status()["storeId"]
    assert not machine.path(USUAL).exists(), "MicroK8s links this name only if it is free"
    machine.wait_served_in("/no-kubelet")

    machine.write("/snap/microk8s/current")
    machine.wait_served_in(MICROK8S)
    status = wait_for("the status", orlop.status)
    assert (status["kubeletDir"], status["storeId"]) == (MICROK8S, store)
    assert not machine.path(USUAL).exists()
    orlop.stop()


def test_a_root_dir_in_the_configuration_of_k3s(machine):
    machine.write("/usr/local/bin/k3s")
    machine.orlop.start()
    machine.wait_served_in(USUAL)
    machine.write("/etc/rancher/k3s/config.yaml", "kubelet-arg: [root-dir=/data/kubelet]")
    machine.wait_served_in("/data/kubelet")
    assert not list(machine.path(USUAL).glob("**/*.sock"))


def test_a_running_kubelet_is_followed_unless_others_may_write_there(machine):
    machine.write("/usr/local/bin/k3s")
    with machine.run_kubelet("/open/kubelet"):
        machine.path("/open").chmod(0o777)
        assert machine.orlop.start().status()["kubeletDir"] == USUAL
        with machine.run_kubelet("/data/kubelet"):
            machine.wait_served_in("/data/kubelet")
            machine.orlop.restart()
            machine.wait_served_in("/data/kubelet")


@pytest.mark.parametrize("covered", ["/data/kubelet", "/data"])
def test_a_disk_that_is_mounted_over_it(machine, covered):
    machine.orlop.args = ["--kubelet-dir", "/data/kubelet"]
    machine.orlop.start()
    machine.mount_over(covered)
    machine.wait_served_in("/data/kubelet")
    assert list(machine.path(f"/data/kubelet/plugins/{DRIVER}").glob("store-*.json"))


def test_a_disk_that_is_mounted_before_the_loop_watches(machine):
    machine.orlop.args = ["--kubelet-dir", "/data/kubelet"]
    machine.orlop.wrapper[:0] = ["strace", "-D", "-o", "/dev/null", "--trace=epoll_ctl",
                                 "--inject=epoll_ctl:delay_enter=100ms"]
    machine.orlop.start()
    machine.mount_over("/data/kubelet")
    machine.wait_served_in("/data/kubelet")


def test_other_mounts_and_the_kubelets_own_bind_mount_change_nothing(machine):
    machine.write("/usr/local/bin/k3s")
    machine.orlop.start()
    with no_disk_call_on_the_loop(machine.orlop):
        run("mount", "--bind", machine.path(USUAL), machine.path(USUAL))
        machine.mount_over(f"{USUAL}/pods/token")
        stays_true("one start", lambda: machine.starts() == 1, 2)


@pytest.mark.parametrize("change", ["another directory", "hidden", "an older release's marker"])
def test_a_missing_data_disk_is_no_first_boot_wherever_the_kubelet_goes(machine, change):
    machine.write(f"{USUAL}/config.yaml")
    machine.orlop.start().stop()
    shutil.rmtree(machine.orlop.state_dir)
    if change == "hidden":
        machine.mount_over(USUAL)
    else:
        machine.write("/usr/local/bin/k0s")
    if change == "an older release's marker":
        shutil.rmtree(machine.path("/var/lib/orlop-marker"), ignore_errors=True)

    message = machine.refusal()
    assert "mount the data disk" in message
    for marker in re.findall(r"/\S+\.json", message):
        machine.path(marker).unlink()
    machine.orlop.start()


@pytest.mark.parametrize("beneath", ["nothing", "a stray store"])
def test_a_move_waits_while_the_store_is_missing(machine, beneath):
    orlop = machine.orlop
    orlop.args = ["--kubelet-dir", "/data/kubelet"]
    orlop.start()
    orlop.state_dir.rename(machine.path("/away"))
    if beneath == "a stray store":
        shutil.copytree(machine.path("/away"), orlop.state_dir)
    machine.mount_over("/data")
    stays_true("the daemon keeps its store", lambda: (
        not orlop.process.require_running() and orlop.log().count("is ready") == 1), 2)
    assert orlop.state_dir.exists() == (beneath == "a stray store")


@pytest.mark.parametrize("fs_type", [None, "ext4", "xfs"])
def test_a_pod_gets_its_volume_after_a_disk_has_covered_the_mounts(make_orlop, fs_type):
    orlop = make_orlop(config={"apply": False})
    with Driver(orlop) as driver:
        volume = driver.create(parameters=IMAGE, fs_type=fs_type) if fs_type else driver.create()
        covered = driver.mount(volume)
        (covered / "file").write_text("kept")
    run("mount", "-t", "tmpfs", "disk", orlop.kubelet_dir)
    wait_for("the second start", lambda: orlop.notifications.count("READY=1") == 2)
    with Driver(orlop) as driver:
        for path in (driver.mount(volume), driver.mount(volume, covered)):
            assert (path / "file").read_text() == "kept"
            stats = driver.NodeGetVolumeStats(volume_id=volume, volume_path=str(path))
            assert stats.usage[0].total < 1 << 30 and not stats.volume_condition.abnormal
    run("umount", "--recursive", "--lazy", orlop.kubelet_dir)


def test_volumes_and_controllers_go_on_after_a_move(make_orlop, control_plane, api):
    node = StorageNode(api, make_orlop(control_plane))
    orlop, pv = node.orlop, node.bound_claim("before")
    node.write(pv, "kept")
    run("mount", "-t", "tmpfs", "disk", orlop.kubelet_dir)
    wait_for("the second start", lambda: orlop.notifications.count("READY=1") == 2)
    assert node.read(pv) == "kept"
    node.bound_claim("after")
    orlop.wait_healthy().stop()
