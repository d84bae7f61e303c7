"""The daemon on a host that is short of descriptors or inodes, loses its sockets, or has a damaged,
read-only or missing disk. tests/soak/test_failing_disk.py has I/O errors."""

import contextlib
import os
import shutil
import signal
import socket
import stat
import time
from pathlib import Path

import pytest

from harness.csi import Client, CsiError, Driver, refused
from harness.process import free_port, run
from harness.storage_node import condition_of
from harness.stores import IMAGE, MIB, loop_devices, make_disk, wait_swept
from harness.wait import DEFAULT_TIMEOUT, wait_for


@pytest.fixture
def start(make_filesystem, make_orlop, cleanup):
    def start(disk=None, **config):
        disk = disk or make_disk(make_filesystem, "ext4", 256)
        orlop = make_orlop(state_dir=disk / "orlop",
                           config={"apply": False, "reserve": "0", **config})
        return cleanup.enter_context(Driver(orlop))

    return start


def reason_of(orlop, kind):
    return (condition_of(orlop, kind) or {}).get("reason")


def register(orlop):
    with Client(orlop.registration_socket()) as kubelet:
        kubelet.NotifyRegistrationStatus(plugin_registered=True)


def test_removed_sockets_are_made_again(make_orlop):
    orlop = make_orlop(start=False)
    orlop.socket = orlop.directory / "run/orlop.sock"
    orlop.start()
    paths = [orlop.csi_socket(), orlop.registration_socket(), orlop.socket]

    def remove_files():
        for path in paths:
            path.unlink()

    def move_folders():
        for number, path in enumerate(paths):
            path.parent.rename(orlop.directory / f"moved-{number}")

    def remove_trees():
        # With the daemon stopped, however slow this machine is, it cannot get in the way.
        orlop.process.signal(signal.SIGSTOP)
        shutil.rmtree(orlop.kubelet_dir)
        shutil.rmtree(orlop.socket.parent)
        orlop.process.signal(signal.SIGCONT)

    for damage in (remove_files, move_folders, remove_trees):
        register(orlop)
        assert reason_of(orlop, "Kubelet") == "Registered"
        damage()
        wait_for("new sockets", lambda: all(path.is_socket() for path in paths))
        assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}
        with Driver(orlop) as driver:
            assert driver.Probe().ready.value
        assert reason_of(orlop, "Kubelet") == "NotRegistered"
    orlop.stop()
    assert not any(path.exists() for path in paths)


def test_a_socket_that_cannot_be_made_again_is_a_problem_until_it_can(make_orlop):
    orlop = make_orlop()
    (orlop.directory / "file").touch()
    (orlop.directory / "file").rename(orlop.csi_socket())
    problem = wait_for("a problem", lambda: condition_of(orlop, "Sockets"))
    assert "move it away" in problem["message"]
    orlop.csi_socket().unlink()
    wait_for("the problem to end", lambda: not condition_of(orlop, "Sockets"))
    with Driver(orlop) as driver:
        assert driver.Probe().ready.value


def descriptors_left(orlop, count):
    taken = {int(name) for name in os.listdir(f"/proc/{orlop.pid}/fd")}
    return orlop.descriptor_limit([fd for fd in range(1024) if fd not in taken][count])


def cpu_seconds(orlop):
    fields = Path(f"/proc/{orlop.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def connect(cleanup, address):
    client = cleanup.enter_context(
        socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET))
    client.settimeout(DEFAULT_TIMEOUT)
    client.connect(address)
    return client


def test_without_descriptors_clients_wait_and_nothing_spins(make_orlop, cleanup):
    port = free_port()
    orlop = make_orlop(config={"metricsAddress": f"127.0.0.1:{port}"})
    with orlop.descriptor_limit(1):
        csi, control, metrics = (connect(cleanup, address) for address in (
            str(orlop.csi_socket()), str(orlop.socket), ("127.0.0.1", port)))
        control.sendall(b'{"version": 1, "method": "status"}\n')
        metrics.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        wait_for("three warnings", lambda: orlop.log().count("have to wait") == 3)
        before = cpu_seconds(orlop)
        time.sleep(1)
        assert cpu_seconds(orlop) - before < 0.2
    assert csi.recv(1)
    assert b'"result"' in control.makefile("rb").readline()
    assert b"200 OK" in metrics.makefile("rb").readline()
    assert orlop.log().count("have to wait") == 3


def test_status_answers_when_clients_have_taken_every_descriptor(make_orlop):
    orlop = make_orlop()
    with orlop.descriptor_limit(48):
        with contextlib.ExitStack() as clients:
            for _ in range(100):
                connect(clients, str(orlop.csi_socket()))
            for _ in range(2):
                problem = wait_for("a problem", lambda: condition_of(orlop, "Descriptors"))
                assert "LimitNOFILE" in problem["message"]
        wait_for("the problem to end", lambda: not condition_of(orlop, "Descriptors"))
        with Driver(orlop) as driver:
            driver.create()


def with_ever_more_descriptors(orlop, action):
    """Allows the action one more each time, until it succeeds. Every failure must say why."""
    for count in range(64):
        try:
            with descriptors_left(orlop, count):
                return action()
        except CsiError as error:
            if "LimitNOFILE" not in error.message and "mkfs" not in error.message:
                raise
    raise AssertionError("64 descriptors were not enough")


@pytest.mark.parametrize("parameters, block", [(None, False), (IMAGE, False), (IMAGE, True)],
                         ids=["directory", "image", "block"])
def test_running_out_of_descriptors_at_any_step_does_no_harm(start, parameters, block):
    driver = start()
    orlop = driver.orlop
    driver.Probe()

    def starved(function, *args, **options):
        return with_ever_more_descriptors(orlop, lambda: function(*args, **options))

    def file_in(path):
        return path if block else path / "file"

    volume = starved(driver.create, "first", parameters=parameters, block=block)
    paths = [starved(driver.mount, volume, driver.target_path(volume), block=block)
             for _ in range(2)]
    assert len(loop_devices(orlop)) == (1 if parameters else 0)
    file_in(paths[0]).write_bytes(b"precious".ljust(4096))
    with refused("FAILED_PRECONDITION", "is mounted"):
        starved(driver.DeleteVolume, volume_id=volume)
    starved(driver.unmount, volume, *paths)
    wait_for("the loop device to go", lambda: not loop_devices(orlop))

    snapshot = starved(driver.snapshot, volume, "snapshot")
    restored = starved(driver.create, "second", parameters=parameters, block=block,
                       from_snapshot=snapshot)
    with driver.mounted(restored, block=block) as path, open(file_in(path), "rb") as file:
        assert file.read(8) == b"precious"
    # This also ends the long backoff that so many failed sweeps of the trash have earned.
    driver.DeleteSnapshot(snapshot_id=snapshot)
    wait_swept(orlop)
    for each in (volume, restored):
        starved(driver.DeleteVolume, volume_id=each)
    wait_swept(orlop)
    assert os.listdir(orlop.state_dir / "volumes") == []


def test_the_trash_is_emptied_once_there_are_descriptors_again(start):
    driver = start()
    orlop = driver.orlop
    snapshot = driver.snapshot(driver.create())
    with orlop.descriptor_limit(1):
        driver.DeleteSnapshot(snapshot_id=snapshot)
        orlop.wait_log("the trash keeps its space")
        assert os.listdir(orlop.state_dir / "trash")
    wait_swept(orlop)


def use_up_inodes(folder):
    folder.mkdir()
    with pytest.raises(OSError, match="No space"):
        for number in range(10000):
            (folder / str(number)).touch()


def test_it_starts_with_no_inode_for_its_sockets(make_orlop, make_filesystem):
    orlop = make_orlop(start=False)
    orlop.kubelet_dir = make_filesystem("ext4", 64, ["-N64"])
    orlop.start().stop()
    use_up_inodes(orlop.kubelet_dir / "litter")
    orlop.start()
    assert "No space" in condition_of(orlop, "Sockets")["message"]
    shutil.rmtree(orlop.kubelet_dir / "litter")
    wait_for("the problem to end", lambda: not condition_of(orlop, "Sockets"))
    register(orlop)
    with Driver(orlop) as driver:
        driver.create()


def test_no_free_inode_is_a_problem_until_some_are_freed(start, make_filesystem):
    disk = make_filesystem("ext4", 64, ["-N64"])
    driver = start(disk)
    volume = driver.create()
    wait_for("the ballast", (driver.orlop.state_dir / "ballast").exists)
    use_up_inodes(disk / "litter")
    assert reason_of(driver.orlop, "Disk") == "NoInodes"
    with refused("RESOURCE_EXHAUSTED", "inodes"):
        driver.create()
    driver.ControllerExpandVolume(volume_id=volume, capacity_range={"required_bytes": 20 * MIB})
    shutil.rmtree(disk / "litter")
    assert reason_of(driver.orlop, "Disk") is None
    driver.create()


@pytest.mark.parametrize("kind", ["ext4", "xfs", "btrfs"])
def test_a_disk_goes_read_only_and_comes_back(start, make_filesystem, kind):
    disk = make_disk(make_filesystem, kind, 320)
    driver = start(disk)
    orlop = driver.orlop
    kept, doomed = driver.create(), driver.create()
    with driver.mounted(kept) as path:
        (path / "file").write_text("text")
    wait_for("the disk to go read-only", lambda: run("mount", "-o", "remount,ro", disk))

    problem = condition_of(orlop, "Disk")
    assert problem["reason"] == "ReadOnly" and "remount" in problem["message"]
    for call in (driver.create, lambda: driver.snapshot(kept),
                 lambda: driver.DeleteVolume(volume_id=doomed)):
        with refused("INTERNAL", "Read-only", "remount"):
            call()
    path = driver.mount(kept)
    assert (path / "file").read_text() == "text"

    run("mount", "-o", "remount,rw", disk)
    assert reason_of(orlop, "Disk") is None
    (path / "file").write_text("the pod can write again")
    driver.unmount(kept, path)
    driver.snapshot(kept)
    driver.DeleteVolume(volume_id=doomed)
    wait_swept(orlop)


def test_a_damaged_record_sets_that_volume_alone_aside(start):
    driver = start()
    orlop = driver.orlop
    damages = {"empty": b"", "zeros": bytes(300), "torn": b'{"version": 1, "ty', "lost": None}
    for volume in ("sound", *damages):
        with driver.mounted(driver.create(volume)) as path:
            (path / "file").write_text(volume)
    orlop.stop()
    for volume, content in damages.items():
        record = orlop.state_dir / "volumes" / volume / "record.json"
        record.unlink() if content is None else record.write_bytes(content)
    orlop.start()

    told = [each["message"] for each in orlop.status()["conditions"] if each["reason"] == "Damaged"]
    assert len(told) == len(damages)
    for volume in damages:
        assert any(f"volumes/{volume}: " in message and "repair" in message for message in told)
        for call in (driver.mount, driver.create, lambda id: driver.DeleteVolume(volume_id=id)):
            with refused("INTERNAL", "repair the record"):
                call(volume)
        (orlop.state_dir / "volumes" / volume / "record.json").write_text(
            '{"version": 1, "type": "directory", "bytes": 16777216}')
    driver.snapshot("sound")

    orlop.restart()
    assert reason_of(orlop, "Store") is None
    for volume in ("sound", *damages):
        with driver.mounted(volume) as path:
            assert (path / "file").read_text() == volume


def test_a_disk_that_goes_from_under_the_daemon_is_a_problem(start, tmp_path):
    driver = start()
    disk = driver.orlop.state_dir.parent
    run("mount", "--move", disk, tmp_path)
    try:
        assert "mount the data disk" in condition_of(driver.orlop, "Disk")["message"]
        assert os.listdir(disk) == []
    finally:
        run("mount", "--move", tmp_path, disk)
    assert reason_of(driver.orlop, "Disk") is None
