"""The daemon's life: configuration, start, systemd, health and stop."""

import os
import re
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import csi, objects
from harness.paths import orlop_binary
from harness.process import run
from harness.wait import wait_for

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
             "--pdeathsig=KILL"]


def condition(status, kind):
    [found] = [each for each in status["conditions"] if each["type"] == kind]
    return found


def failed_start(orlop):
    """The exit status and the message of a daemon that must not get as far as READY."""
    status = orlop.start(wait=False).process.wait()
    assert "READY=1" not in orlop.notifications
    return status, orlop.log(1)


def test_ready_before_any_kubeconfig_and_healthy_after(make_orlop, control_plane, api):
    orlop = make_orlop()
    assert orlop.csi_socket().is_socket() and orlop.registration_socket().is_socket()
    status = orlop.status()
    assert status["healthy"] is False
    assert status["api"]["state"] == "NoKubeconfig"
    assert str(orlop.kubeconfig) in status["api"]["message"]
    assert status["nodeName"] == orlop.node_name
    assert re.fullmatch(r"[0-9a-f]{16}", status["storeId"])

    api.create(objects.node(orlop.node_name))
    control_plane.kubeconfig(orlop.kubeconfig, orlop.user)
    status = orlop.wait_healthy().status()
    assert status["api"]["state"] == "Connected"
    assert condition(status, "Kubelet").items() >= {
        "level": "notice", "reason": "NotRegistered"}.items()
    assert condition(status, "Limits")["level"] == (
        "ok" if status["store"]["limitsEnforced"] else "notice")
    wait_for("systemd to hear of the connection",
             lambda: f"STATUS={status['api']['message']}" in orlop.notifications)
    orlop.stop()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly(make_orlop, number):
    orlop = make_orlop()
    orlop.process.signal(number)
    assert orlop.process.wait() == 0
    wait_for("STOPPING=1", lambda: "STOPPING=1" in orlop.notifications)
    assert not [path for path in orlop.directory.rglob("*.sock")]
    assert not re.search(r"^\S+ error ", orlop.log(), re.MULTILINE)
    assert "left a handle open" not in orlop.log()


def test_a_stop_leaves_the_pods_mounts(make_orlop):
    orlop = make_orlop()
    with csi.Driver(orlop) as driver:
        volume = driver.create()
        target = driver.mount(volume)
    orlop.stop()
    (target / "file").write_text("written while it was down")
    with csi.Driver(orlop.start()) as driver:
        driver.unmount(volume, target)
        assert (driver.mount(volume) / "file").read_text() == "written while it was down"


def test_under_systemd_it_refuses_to_mount_where_the_kubelet_cannot_see(make_orlop):
    orlop = make_orlop(env={"INVOCATION_ID": "1"})  # tests have a mount namespace of their own
    with csi.Driver(orlop) as driver:
        volume = driver.create()
        with pytest.raises(csi.CsiError, match="namespace"):
            driver.mount(volume)


def test_the_kubelets_verdict_is_a_condition(make_orlop):
    orlop = make_orlop()
    with csi.Client(orlop.registration_socket()) as kubelet:
        kubelet.NotifyRegistrationStatus(plugin_registered=False, error="a label collides")
        found = condition(orlop.status(), "Kubelet")
        assert found["level"] == "problem" and "a label collides" in found["message"]
        kubelet.NotifyRegistrationStatus(plugin_registered=True)
        assert condition(orlop.status(), "Kubelet")["level"] == "ok"


def test_it_starts_again_after_a_kill_with_the_same_store(make_orlop):
    orlop = make_orlop()
    store = orlop.status()["storeId"]
    orlop.kill()
    assert orlop.socket.is_socket()
    assert orlop.start().status()["storeId"] == store


@pytest.mark.parametrize("shared", ["socket", "state_dir", "kubelet_dir"])
def test_a_second_daemon_is_refused_and_does_no_harm(make_orlop, shared):
    first, second = make_orlop(), make_orlop(start=False)
    store = first.status()["storeId"]
    setattr(second, shared, getattr(first, shared))
    status, message = failed_start(second)
    assert status == 1
    assert shared == "kubelet_dir" or "another" in message
    assert first.status()["storeId"] == store
    assert first.csi_socket().is_socket()
    assert first.restart().status()["storeId"] == store


def test_a_missing_data_disk_is_not_taken_for_a_first_boot(make_orlop):
    orlop = make_orlop()
    store = orlop.status()["storeId"]
    orlop.stop()
    unplugged = orlop.state_dir.rename(orlop.directory / "unplugged")
    orlop.state_dir.mkdir()
    status, message = failed_start(orlop)
    assert status == 1
    assert str(orlop.state_dir) in message and "mount" in message
    unplugged.replace(orlop.state_dir)  # fails unless the mount point was left empty
    assert orlop.start().status()["storeId"] == store


def test_wrong_configuration_is_status_2_and_touches_nothing(make_orlop):
    orlop = make_orlop(start=False, config="apply: true\nreserv: 5%\n")
    assert failed_start(orlop) == (
        2, f'orlop: {orlop.config_file}:2: reserv: unknown key (did you mean "reserve"?)\n')
    orlop.config, orlop.args = {}, ["--log-level", "loud"]
    status, message = failed_start(orlop)
    assert status == 2 and "--log-level: expected error, warn, info or debug" in message
    orlop.config, orlop.args = {"bundles": ["snapshoot"]}, []
    status, message = failed_start(orlop)
    assert status == 2 and "snapshoot" in message
    orlop.config = {}
    orlop.kubeconfig.write_text("apiVersion: v1\nclusters: [\n")
    status, message = failed_start(orlop)
    assert status == 2 and re.search(rf"{orlop.kubeconfig}:\d+: ", message)
    assert not orlop.state_dir.exists()


def test_a_damaged_kubeconfig_that_was_only_found_is_waited_out(make_orlop, control_plane):
    orlop = make_orlop(start=False, config={"apply": False})
    arguments = orlop.run_arguments()
    orlop.run_arguments = lambda: [
        word for word in arguments if word not in ("--kubeconfig", orlop.kubeconfig)]
    orlop.env["KUBECONFIG"] = str(orlop.kubeconfig)
    orlop.kubeconfig.write_text("apiVersion: v1\nclusters: [\n")
    orlop.start()
    wait_for("the file to be read", lambda: orlop.status()["api"]["state"] == "BadKubeconfig")
    control_plane.kubeconfig(orlop.kubeconfig, orlop.user)
    wait_for("a connection", lambda: orlop.status()["api"]["state"] == "Connected")
    assert "Applier" not in [each["type"] for each in orlop.status()["conditions"]]


def test_it_stops_cleanly_at_any_moment_of_its_start(make_orlop, control_plane, api):
    orlop = make_orlop(control_plane, start=False)
    api.create(objects.node(orlop.node_name))
    with ThreadPoolExecutor() as pool:
        for delay in (0, 0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32):
            orlop.start()
            asking = pool.submit(orlop.cli, "status", check=False)
            time.sleep(delay)
            orlop.stop()
            assert asking.result().returncode in (0, 1)
    assert "left a handle open" not in orlop.log()


def test_flags_beat_drop_ins_which_beat_the_file(make_orlop):
    orlop = make_orlop(start=False, config={"reserve": "1Mi", "nodeName": "from-file"})
    (orlop.directory / "config.d").mkdir()
    (orlop.directory / "config.d" / "10-site.yaml").write_text("reserve: 2Mi\nnodeName: other\n")
    status = orlop.start().status()
    assert status["space"]["reserveBytes"] == 2 << 20
    assert status["nodeName"] == orlop.node_name


def test_crossing_the_reserve_is_a_problem_until_space_is_freed(make_orlop, make_filesystem):
    disk = make_filesystem("ext4", 64)
    orlop = make_orlop(state_dir=disk / "orlop")
    space = orlop.status()["space"]
    assert space["reserveBytes"] == pytest.approx(space["totalBytes"] * 0.2, rel=0.01)
    assert not space["belowReserve"]
    assert condition(orlop.status(), "Limits")["reason"] == "NotEnforced"

    (disk / "logs").write_bytes(bytes(space["freeBytes"] - space["reserveBytes"] // 2))
    wait_for("the problem", lambda: condition(orlop.status(), "Space")["level"] == "problem")
    assert orlop.status()["space"].items() >= {"belowReserve": True, "availableBytes": 0}.items()
    (disk / "logs").unlink()
    wait_for("its end", lambda: condition(orlop.status(), "Space")["level"] == "ok")


def test_it_feeds_the_watchdog(make_orlop):
    orlop = make_orlop(env={"WATCHDOG_USEC": "150000"})
    wait_for("three signs of life", lambda: orlop.notifications.count("WATCHDOG=1") >= 3)


def test_lines_for_the_journal_carry_a_priority(make_orlop):
    orlop = make_orlop()
    orlop.stop()
    assert re.fullmatch(r"\d\d:\d\d:\d\d\.\d{3} info  stopped\n", orlop.log(1))
    log = (orlop.directory / "orlop.log").stat()
    orlop.env["JOURNAL_STREAM"] = f"{log.st_dev}:{log.st_ino}"
    orlop.start().stop()
    assert orlop.log(1) == "<6>stopped\n"


@pytest.mark.root
def test_only_root_may_use_the_socket(make_orlop):
    orlop = make_orlop()
    assert stat.S_IMODE(orlop.socket.stat().st_mode) == 0o600
    for mode in (0o600, 0o666):
        orlop.socket.chmod(mode)
        result = run(*AS_NOBODY, orlop_binary(), "volume", "list", "--socket", orlop.socket,
                     check=False)
        assert result.returncode == 1
        assert "only root may use" in result.stderr


@pytest.mark.root
def test_without_hostpath_it_is_an_unprivileged_snapshot_controller(make_orlop, control_plane):
    orlop = make_orlop(control_plane, start=False, config={"hostpath": False}, wrapper=AS_NOBODY)
    for path in (orlop.directory, *orlop.directory.iterdir()):
        os.chown(path, NOBODY, NOBODY)
    status = orlop.start().wait_healthy().status()
    assert not {"storeId", "store", "space"} & status.keys()
    assert not orlop.state_dir.exists() and not list(orlop.kubelet_dir.iterdir())
    control_plane.admin.wait_served("VolumeSnapshot")
    assert not [write for write in control_plane.writes(orlop.user)
                if "/apis/storage.k8s.io/" in write]
    assert "hostpath: false" in orlop.cli("volume", "list", check=False).stderr
    orlop.stop()
