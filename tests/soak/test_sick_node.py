"""A real node whose kubelet restarts, whose sockets are cleared away, and whose clock is wrong by
years. A pod writes throughout."""

import json
import time

import pytest
from busy_volume import BusyVolume

from harness import objects
from harness.guest import TIMEOUT, pod
from harness.wait import wait_for

pytestmark = pytest.mark.parametrize("filesystem", ["ext4"], indirect=True)

YEAR = 365 * 86400
EARLY_CLOCK_UNIT = """
[Unit]
DefaultDependencies=no
Before=sysinit.target
ConditionPathExists=/etc/early-clock
[Service]
Type=oneshot
ExecStart=sh -c 'rm /etc/early-clock; date -s @3600'
[Install]
WantedBy=sysinit.target"""


def reasons(guest):
    status = json.loads(guest.run("orlop", "status", "--json", check=False).stdout)
    return {each["type"]: each["reason"] for each in status["conditions"]}


def registrations(guest):
    return guest.journal("orlop").count(f"has registered driver {objects.DRIVER}")


def set_clock(guest, years_off=0):
    guest.run("date", "-s", f"@{int(time.time()) + years_off * YEAR}")


def check_a_new_pod_gets_a_volume(guest, api):
    name = objects.unique_name("new")
    api.create(objects.claim(name, "orlop-image"))
    api.create(pod(name, {"/data": name}))
    guest.exec(api, name, "echo text >/data/file; sync")
    api.delete("Pod", name)


def test_the_driver_is_registered_again(guest, filesystem, api):
    volume = BusyVolume(guest, api, "directory")
    pid = guest.unit_properties("orlop", "MainPID")
    for damage in ("systemctl kill --signal=KILL kubelet",
                   "rm /var/lib/kubelet/plugins_registry/*.sock /run/orlop/orlop.sock "
                   f"/var/lib/kubelet/plugins/{objects.DRIVER}/csi.sock",
                   "systemctl stop kubelet; rm -r /var/lib/kubelet/plugins_registry; "
                   "systemctl start kubelet"):
        before = registrations(guest)
        guest.sh(damage)
        wait_for("a new registration", lambda: registrations(guest) > before, TIMEOUT, interval=2)
        guest.wait_orlop_healthy()
        assert reasons(guest)["Kubelet"] == "Registered"
        check_a_new_pod_gets_a_volume(guest, api)
        volume.wait_for_progress()
    assert guest.unit_properties("orlop", "MainPID") == pid


def test_the_clock_steps_by_years(guest, filesystem, api, cleanup):
    volume = BusyVolume(guest, api, "directory")
    pid = guest.unit_properties("orlop", "MainPID")
    cleanup.callback(set_clock, guest)
    names = []
    for years_off in (10, -10, 0):
        set_clock(guest, years_off)
        volume.wait_for_progress()
        names.append(objects.unique_name("snapshot"))
        api.create(objects.snapshot(names[-1], "data"))
        api.wait_ready_to_use(names[-1], timeout=TIMEOUT)
        doctor = json.loads(guest.run("orlop", "doctor", "--json", check=False).stdout)
        assert bool(years_off) == any(each["check"] == "Clock" and each["level"] != "ok"
                                      for each in doctor["findings"]), doctor
    verdicts = volume.check(names)
    assert [verdict for verdict in verdicts if "fault" in verdict] == []
    steps = [verdict["step"] for verdict in verdicts]
    assert steps == sorted(set(steps))
    guest.wait_orlop_healthy()
    assert guest.unit_properties("orlop", "MainPID") == pid


def test_a_boot_in_1970(guest, filesystem, api, cleanup):
    api.create(objects.claim("data"))
    api.create(pod("keeper", ["data"]))
    guest.exec(api, "keeper", "echo precious >/data/file")
    guest.write("/etc/systemd/system/early-clock.service", EARLY_CLOCK_UNIT)
    guest.sh("touch /etc/early-clock; systemctl enable early-clock")
    guest.reboot(wait_ready=False)
    cleanup.callback(set_clock, guest)

    wait_for("Orlop to blame the clock", lambda: reasons(guest)["API"] == "WrongClock", TIMEOUT,
             interval=1)
    assert guest.sh("date +%Y") == "1970\n"
    guest.run("orlop", "status", "--boot-check")
    assert len(guest.orlop_json("volume", "list")["volumes"]) == 1

    set_clock(guest)
    guest.wait_orlop_healthy()
    assert guest.exec(api, "keeper", "cat /data/file").stdout == "precious\n"
    check_a_new_pod_gets_a_volume(guest, api)
    assert guest.unit_properties("orlop", "NRestarts") == {"NRestarts": "0"}
