"""`orlop volume unmount --all`, and then what a reset does to the kubelet's directory."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.csi import Driver, capability, pod_context
from harness.mounts import mounts_below
from harness.process import run
from harness.stores import IMAGE
from harness.wait import wait_for

pytestmark = pytest.mark.root


@pytest.fixture
def driver(make_orlop, cleanup):
    return cleanup.enter_context(Driver(make_orlop(config={"apply": False})))


def unmount_all(orlop, *flags):
    if not orlop.running:
        flags = ("--state-dir", orlop.state_dir, "--kubelet-dir", orlop.kubelet_dir, *flags)
    return orlop.cli("volume", "unmount", "--all", *flags, check=False)


def require_refusal(orlop, *fragments, flags=()):
    result = unmount_all(orlop, *flags)
    assert result.returncode == 1 and "erases none" not in result.stdout
    for fragment in ("do not reset", *fragments):
        assert str(fragment) in result.stderr


def bind(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.mkdir() if source.is_dir() else target.touch()
    run("mount", "--bind", source, target)
    return target


def publish_inline(driver, name, parameters):
    target = driver.target_path(name, name)
    driver.NodePublishVolume(
        volume_id=name, target_path=str(target), volume_capability=capability(),
        volume_context=pod_context(uid=name) | (parameters or {}) | {"size": "16Mi"})
    return target


@pytest.mark.parametrize("daemon", ["running", "stopped"])
def test_a_reset_erases_no_volume(driver, cleanup, daemon):
    orlop = driver.orlop
    # As on a node, where mounts propagate, and where the kubelet's directory shows twice.
    run("mount", "--bind", "--make-shared", orlop.kubelet_dir, orlop.kubelet_dir)
    twin = bind(orlop.kubelet_dir, orlop.directory / "twin")
    mounts = {}
    for name, parameters in (("directory", None), ("image", IMAGE)):
        mounts[name] = driver.mount(driver.create(name, parameters=parameters))
        mounts[f"inline-{name}"] = publish_inline(driver, f"inline-{name}", parameters)
    for name, target in mounts.items():
        (target / "sub path").mkdir()
        (target / "sub path/file").write_text(name)
        subpaths = orlop.kubelet_dir / "pods/a/volume-subpaths" / name
        bind(target / "sub path", subpaths / "0")
        bind(target / "sub path/file", subpaths / "1")
        cleanup.enter_context(open(target / "sub path/file"))  # makes the mount busy
    device = driver.mount(driver.create("raw", parameters=IMAGE, block=True), block=True)
    bind(device, orlop.kubelet_dir / "plugins/kubernetes.io/csi/volumeDevices/raw/dev/a")
    bind(orlop.state_dir, orlop.kubelet_dir / "pods/a/volume-subpaths/host/0")
    (orlop.directory / "theirs").mkdir()
    theirs = bind(orlop.directory / "theirs", orlop.kubelet_dir / "pods/a/volumes/theirs")
    if daemon == "stopped":
        orlop.stop()

    result = unmount_all(orlop, "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["safe"]
    assert sorted(mounts_below(orlop.directory)) == [
        orlop.kubelet_dir, theirs, twin, twin / "pods/a/volumes/theirs"]
    assert json.loads(unmount_all(orlop, "--json").stdout)["unmounted"] == []
    run("rm", "-rf", orlop.kubelet_dir, check=False)

    orlop.restart()
    for name in mounts:
        target = (publish_inline(driver, name, IMAGE if "image" in name else None)
                  if "inline" in name else driver.mount(name))
        assert (target / "sub path/file").read_text() == name


def test_a_volume_with_a_damaged_record_is_unmounted_too(driver):
    orlop = driver.orlop
    for parameters in (None, IMAGE):
        driver.mount(driver.create(parameters=parameters))
    orlop.stop()
    for record in orlop.state_dir.glob("volumes/*/record.json"):
        record.write_text("{")
    assert unmount_all(orlop).returncode == 0
    assert mounts_below(orlop.kubelet_dir) == []


def test_nothing_is_unmounted_under_a_running_kubelet(driver):
    orlop = driver.orlop
    target = driver.mount(driver.create())
    (orlop.kubelet_dir / "pod-resources").mkdir()
    with socket.socket(socket.AF_UNIX) as kubelet:
        kubelet.bind(str(orlop.kubelet_dir / "pod-resources/kubelet.sock"))
        kubelet.listen()
        require_refusal(orlop, "systemctl stop microshift")
        assert mounts_below(orlop.kubelet_dir) == [target]
    assert f"Unmounted {target}\n" in unmount_all(orlop).stdout


def test_a_mount_that_is_under_way_is_awaited(make_orlop):
    slow_mounts = ["strace", "-Df", "--seccomp-bpf", "-o/dev/null", "-etrace=move_mount",
                   "-einject=move_mount:delay_enter=2s"]
    orlop = make_orlop(config={"apply": False}, wrapper=slow_mounts)
    with Driver(orlop) as driver, ThreadPoolExecutor() as pool:
        target = driver.target_path("slow")
        mounting = pool.submit(driver.mount, driver.create("slow"), target)
        wait_for("the mount to begin", target.exists)
        assert unmount_all(orlop).returncode == 0
        mounting.result()
    assert mounts_below(orlop.kubelet_dir) == []


def test_it_fails_while_a_volume_is_beneath_another_mount(driver):
    target = driver.mount(driver.create())
    run("mount", "-t", "tmpfs", "theirs", target)
    require_refusal(driver.orlop, target, "beneath another mount")
    run("umount", target)
    assert unmount_all(driver.orlop).returncode == 0


def test_it_fails_with_the_wrong_store(driver):
    orlop = driver.orlop
    target = driver.mount(driver.create())
    (target.parent / "vol_data.json").write_text('{"driverName": "hostpath.csi.orlop"}')
    wrong = orlop.directory / "wrong"
    for made in (wrong, wrong / "volumes"):
        require_refusal(orlop, wrong, "--state-dir", flags=["--state-dir", wrong])
        made.mkdir()
    require_refusal(orlop, target, "not in the store", flags=["--state-dir", wrong])


def test_it_fails_while_the_store_is_inside_the_kubelets_directory(driver):
    orlop = driver.orlop
    inside = bind(orlop.state_dir, orlop.kubelet_dir / "store")
    require_refusal(orlop, inside, "inside the kubelet's directory")
    run("umount", inside)
    orlop.stop()
    inside.rmdir()
    orlop.state_dir = shutil.move(orlop.state_dir, inside)
    require_refusal(orlop, inside, "inside the kubelet's directory")
