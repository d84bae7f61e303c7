"""Whatever happens to Orlop during a pause or a freeze, the pod goes on.

Each safeguard is tried with the others taken away.
"""

import time

import pytest
from busy_volume import CLASSES, BusyVolume, snapshot_class, wait_snapshot_error

from harness import objects
from harness.guest import TIMEOUT

OVERRIDE = "/run/systemd/system/orlop.service.d/test.conf"
UNAIDED = "Restart=no\nKillMode=process\nWatchdogSec=0\n"
NO_STOP_COMMAND = "ExecStopPost=\n"

# Stops the daemon as soon as a guard appears, and lets it on in small steps until the freeze is in
# force. Prints the guard's pid.
CATCH = """
import glob, os, signal, subprocess, sys, time
daemon, kind, path, uid = int(sys.argv[1]), *sys.argv[2:]

def frozen():
    if kind == "image":
        try:
            subprocess.Popen(["touch", f"{path}/probe"], stdout=subprocess.DEVNULL,
                             stderr=subprocess.DEVNULL).wait(2)
        except subprocess.TimeoutExpired:
            return True
        return False
    time.sleep(0.3)
    events, = glob.glob(f"/sys/fs/cgroup/kube*/**/*pod{uid.replace('-', '?')}*/cgroup.events",
                        recursive=True)
    return "frozen 1" in open(events).read()

while True:
    while not glob.glob("/run/orlop/pause-*"):
        time.sleep(0.005)
    os.kill(daemon, signal.SIGSTOP)
    if frozen():
        break
    os.kill(daemon, signal.SIGCONT)
    time.sleep(0.005)
print(*(open(file).read() for file in glob.glob(f"/proc/{daemon}/task/*/children")))
"""


def configure(guest, settings):
    guest.write(OVERRIDE, f"[Service]\n{settings}")
    guest.sh("systemctl daemon-reload; systemctl restart orlop")


@pytest.fixture(params=CLASSES)
def volume(request, guest, filesystem, api):
    busy = BusyVolume(guest, api, request.param, "128Mi")
    # More to read under the pause, so that there is time to catch it.
    if busy.kind == "block":
        guest.sh('dd if=/dev/urandom of="$1" bs=1M seek=32 count=48 conv=fsync', busy.path)
    else:
        guest.exec(api, "writer", """
            head -c 48000000 /dev/urandom >/data/bulk
            sleep 1000000 </dev/null >>/data/bulk 2>&1 &""")
    yield busy
    guest.sh(f"rm -f {OVERRIDE}; systemctl daemon-reload; systemctl kill -s CONT orlop || true; "
             "systemctl restart orlop")


def stop_orlop_in_a_pause(volume, name, max_pause="10m"):
    """Returns the pids of the daemon, which is stopped, and of its guard."""
    guest, api = volume.guest, volume.api
    daemon = guest.unit_properties("orlop", "MainPID")["MainPID"]
    guest.sh('rm -f /tmp/caught; python3 -c "$@" </dev/null >/tmp/caught 2>&1 &',
             CATCH, daemon, volume.kind, volume.path, volume.uid)
    api.create(objects.snapshot(name, "data", snapshot_class(api, maxPause=max_pause)))
    guard = guest.sh("until test -s /tmp/caught; do sleep 0.2; done; cat /tmp/caught").strip()
    assert guest.read(f"/proc/{guard}/comm") == b"orlop-guard\n"
    assert_stands_still(volume)
    return daemon, guard


def assert_stands_still(volume):
    before = volume.step()
    time.sleep(2)
    assert volume.step() == before


def finish_snapshot(volume, name):
    volume.guest.run("systemctl", "start", "orlop")
    volume.api.wait_ready_to_use(name, timeout=TIMEOUT)


@pytest.mark.parametrize("filesystem", ["ext4"], indirect=True)
def test_the_pod_goes_on(guest, api, volume):
    # The guard thaws when the daemon dies.
    configure(guest, UNAIDED + NO_STOP_COMMAND)
    daemon, _ = stop_orlop_in_a_pause(volume, "guard")
    guest.sh('kill -KILL "$1"', daemon)
    volume.wait_for_progress()
    finish_snapshot(volume, "guard")

    # With the guard dead too nothing thaws, until the daemon starts.
    daemon, guard = stop_orlop_in_a_pause(volume, "start-up")
    guest.sh('kill -KILL "$1"; kill -KILL "$2"', guard, daemon)
    assert_stands_still(volume)
    finish_snapshot(volume, "start-up")
    volume.wait_for_progress()

    # The guard thaws at the deadline while the daemon hangs, and that copy does not count.
    daemon, _ = stop_orlop_in_a_pause(volume, "deadline", "30s")
    volume.wait_for_progress()
    guest.sh('kill -CONT "$1"', daemon)
    assert "no consistent copy within the pause" in wait_snapshot_error(api, "deadline")
    finish_snapshot(volume, "deadline")

    # systemd runs `orlop thaw` when both are dead.
    configure(guest, UNAIDED)
    daemon, guard = stop_orlop_in_a_pause(volume, "stop-command")
    guest.sh('kill -KILL "$1"; kill -KILL "$2"', guard, daemon)
    volume.wait_for_progress()
    assert guest.unit_properties("orlop", "MainPID") == {"MainPID": "0"}
    finish_snapshot(volume, "stop-command")

    assert guest.sh("ls /run/orlop | grep pause- || true") == ""
    verdicts = volume.check(["guard", "start-up", "deadline", "stop-command"])
    assert [verdict for verdict in verdicts if "fault" in verdict] == []


@pytest.mark.parametrize("filesystem", ["ext4"], indirect=True)
def test_a_daemon_without_descriptors_still_thaws(guest, api, volume):
    daemon, _ = stop_orlop_in_a_pause(volume, "starved")
    guest.sh('prlimit --pid "$1" --nofile=1:; kill -CONT "$1"', daemon)
    volume.wait_for_progress()
    guest.sh('prlimit --pid "$1" --nofile=1024:', daemon)
    finish_snapshot(volume, "starved")
    assert "fault" not in volume.check(["starved"])[0]
