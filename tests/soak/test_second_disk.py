"""A pool on a second disk, which is pulled out and put back, and the move of a volume to it."""

import pytest
from busy_volume import WORKLOADS_IN_GUEST
from record_writer import RecordWriter, holds

from harness import groups, guest_pools, guest_setup, guest_store, objects
from harness.control_plane import ControlPlane
from harness.guest import TIMEOUT, pod
from harness.guest_hotplug import HotplugGuest
from harness.guest_pools import wait_problem
from harness.guest_store import DISK_POOL, POOLS_CONFIG, STATE_DIR
from harness.wait import wait_for

DEFAULT = {"directory": "orlop", "image": "orlop-image"}
CAMERAS = guest_pools.classes_of("cameras")
# As the manual has them.
FSTAB_OPTIONS = {"ext4": "nofail,x-systemd.automount", "xfs": "nofail,x-systemd.automount,nouuid"}
ON_EXT4 = pytest.mark.parametrize("disk", ["ext4"], indirect=True)


@pytest.fixture(scope="module")
def guest():
    with (ControlPlane(controllers=["statefulset-controller"]) as control_plane,
          HotplugGuest(control_plane, 2048, files=guest_setup.crun_files()) as node):
        node.wait_orlop_healthy()
        yield node


@pytest.fixture(scope="module", params=FSTAB_OPTIONS)
def disk(request, guest):
    """Makes the pool `cameras` on the removable disk."""
    kind, mkfs_options, mount_options, _ = guest_store.FILESYSTEMS[request.param]
    guest.sh(f"""
        wipefs -qa {guest.REMOVABLE}
        mkfs.{kind} -q {mkfs_options} -L big {guest.REMOVABLE}
        udevadm settle
        echo LABEL=big /mnt/big {kind} {mount_options},{FSTAB_OPTIONS[kind]} 0 0 >/etc/fstab
        systemctl daemon-reload
        systemctl start mnt-big.automount""")
    guest_pools.configure(guest, pools={"cameras": {"path": DISK_POOL}})
    yield kind
    guest.sh(f"rm {POOLS_CONFIG}; systemctl restart orlop")
    guest.wait_orlop_healthy()
    guest.run("systemctl", "stop", "mnt-big.automount", "mnt-big.mount")


@pytest.fixture(autouse=True)
def put_back(guest, api):
    """A test that fails with the disk out must still be cleared up."""
    yield
    if not guest.plugged:
        guest.plug_disk()


def start_writer(guest, api, name, classes):
    claims = [f"{name}-{kind}" for kind in classes]
    for claim, class_name in zip(claims, classes.values()):
        api.create(objects.claim(claim, class_name, "32Mi"))
    writer = RecordWriter(guest, name, claims)
    api.create(writer.pod)
    return writer


def orlop_process(guest):
    return guest.unit_properties("orlop", "MainPID", "InvocationID")


def check_absent(guest, api):
    """Only the pool's own volumes are gone, and nothing has been made in their place."""
    print(wait_problem(guest, "cameras", "Absent"))
    assert [key for key in guest_pools.conditions(guest, "problem") if key[0] == "default"] == []
    assert guest_pools.pool(guest, "cameras")["state"] == "Absent"
    assert set(guest_pools.pools_of(guest, "volume").values()) == {"default"}
    assert guest.run("unshare", "--mount", "sh", "-ec",
                     "mount --bind / /tmp; ls -A /tmp/mnt/big").stdout == ""


def wait_refused_mount(api, name, since):
    def refusals():
        return [event["message"] for event in api.events(api.get("Pod", name), "FailedMount")
                if event["lastTimestamp"][:19] >= since[:19] and "cameras" in event["message"]]

    print(wait_for(f"a mount of {name} to be refused", refusals, TIMEOUT / 2, interval=1)[0])


def test_a_pulled_disk_stops_only_its_own_pods_and_is_taken_up_again(guest, disk, api):
    steady = start_writer(guest, api, "steady", DEFAULT)
    camera = start_writer(guest, api, "camera", CAMERAS)
    api.create(objects.claim("idle", "orlop-cameras", node=guest.node_name))
    guest.write(f"{DISK_POOL}/volumes/{api.wait_bound('idle')['spec']['volumeName']}/data/file",
                "kept")
    guest.run("sync", "-f", DISK_POOL)
    steady.wait_writing(starts=1)
    camera.wait_writing(starts=1)
    container, process = guest.wait_running(api, "steady"), orlop_process(guest)

    guest.pull_disk()
    wait_for("the pod on the disk to fail", lambda: camera.follow().failures, TIMEOUT / 4, 1)
    check_absent(guest, api)
    since = guest.control_plane.now()
    api.create(pod("latecomer", ["idle"]))
    for kind, class_name in DEFAULT.items():
        api.create(objects.snapshot(kind, f"steady-{kind}"))
        api.wait_ready_to_use(kind, timeout=TIMEOUT / 4)
        api.create(objects.claim(kind, class_name, "32Mi", from_snapshot=kind))
    api.create(objects.claim("new"))
    api.create(pod("newcomer", [*DEFAULT, "new"]))
    guest.exec(api, "newcomer", "test -s /directory/log/0; test -s /image/log/0; touch /new/file")
    wait_refused_mount(api, "latecomer", since)
    steady.wait_writing(starts=1)
    check_absent(guest, api)

    guest.plug_disk()
    print(wait_problem(guest, "cameras", "StaleMounts"))
    assert guest_pools.pool(guest, "cameras")["state"] == "Present"
    assert guest.exec(api, "latecomer", "cat /idle/file").stdout == "kept"

    api.delete("Pod", "camera")
    api.wait_gone("Pod", "camera", timeout=TIMEOUT / 2)
    api.create(camera.pod)
    camera.wait_writing(starts=2, failures=1)
    for claim in camera.claims:
        api.create(objects.snapshot(claim, claim))
        api.wait_ready_to_use(claim, timeout=TIMEOUT / 4)
    guest.wait_orlop_healthy()

    steady.wait_writing(starts=1)
    assert guest.wait_running(api, "steady") == container and orlop_process(guest) == process


@ON_EXT4
def test_a_boot_without_the_disk_holds_up_only_its_own_pods(guest, disk, api):
    steady = start_writer(guest, api, "steady", DEFAULT)
    camera = start_writer(guest, api, "camera", CAMERAS)
    steady.wait_writing(starts=1)
    camera.wait_writing(starts=1)

    guest.shut_down()
    guest.plugged = False
    since = guest.control_plane.now()
    guest.boot()
    times = guest.unit_properties("orlop", "InactiveExitTimestampMonotonic",
                                  "ActiveEnterTimestampMonotonic").values()
    began, ready = sorted(map(int, times))
    print(f"Orlop held the kubelet back for {(ready - began) / 1e6:.1f} s")
    process = orlop_process(guest)
    steady.wait_writing(starts=2)
    wait_refused_mount(api, "camera", since)
    check_absent(guest, api)
    assert camera.follow().starts == 1

    guest.plug_disk()
    camera.wait_writing(starts=2)
    guest.wait_orlop_healthy()
    steady.wait_writing(starts=2)
    assert orlop_process(guest) == process


def stateful_set(writer, class_name):
    spec = writer.pod["spec"]
    spec["volumes"] = [each for each in spec["volumes"] if "hostPath" in each]
    spec["containers"][0]["volumeMounts"][0]["name"] = "data"
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {
        "selector": {"matchLabels": groups.APP},
        "template": {"metadata": {"labels": groups.APP}, "spec": spec},
        "volumeClaimTemplates": [objects.claim("data", class_name, "32Mi")]}}


@ON_EXT4
@pytest.mark.parametrize("kind", DEFAULT)
def test_a_move_under_a_stateful_set_ends_when_its_pod_is_deleted(guest, disk, api, request, kind):
    request.addfinalizer(lambda: api.request("DELETE", api.path("StatefulSet")))
    writer = RecordWriter(guest, "db", ["data"])
    api.create(stateful_set(writer, DEFAULT[kind]))
    writer.wait_writing(starts=1)
    before_snapshot = writer.positions["data"]
    api.create(objects.snapshot("earlier", "data-db-0"))
    api.wait_ready_to_use("earlier", timeout=TIMEOUT)
    claim = api.get("PersistentVolumeClaim", "data-db-0")
    volume = claim["spec"]["volumeName"]

    guest.sh("""(orlop volume move "$1" cameras && echo 0 || echo $?) </dev/null >/run/move 2>&1 &
             """, f"{api.namespace}/data-db-0")

    def output():
        return guest.read("/run/move").decode()

    said = wait_for("the move to say something", output, TIMEOUT / 4, interval=1)
    assert "The copy is ready" in said, said
    # These records reach the new pool only by the last pass.
    writer.wait_writing(starts=1)
    assert guest_pools.pools_of(guest, "volume") == {volume: "default"}

    api.delete("Pod", "db-0")
    wait_for("the move to end", lambda: output().split()[-1].isdigit(), TIMEOUT / 2, interval=1)
    print(output())
    assert output().endswith("\n0\n")
    writer.wait_writing(starts=2)
    assert guest_pools.pools_of(guest, "volume") == {volume: "cameras"}
    assert list(guest_pools.pools_of(guest, "snapshot").values()) == ["cameras"]
    assert api.get("PersistentVolumeClaim", "data-db-0")["spec"] == claim["spec"]
    wait_for("the originals to go", lambda: guest_store.stored_items(guest, STATE_DIR) == [])

    api.create(objects.claim("restored", DEFAULT[kind], "32Mi", from_snapshot="earlier"))
    api.create(pod("reader", ["restored"], programs=True, user=0))
    run = guest.exec(api, "reader", f"python3 {WORKLOADS_IN_GUEST}/records.py check /restored/log")
    assert holds([int(word) for word in run.stdout.split()], before_snapshot)
    writer.wait_writing(starts=2)
    guest.wait_orlop_healthy()
