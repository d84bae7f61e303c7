"""Undo under a real kubelet: a deleted namespace runs again, and kept items get no pod evicted.

The store shares the root filesystem with the kubelet and the images. Orlop's reserve and the
kubelet's thresholds are the defaults.
"""

import json
import re

import pytest

from harness import groups, guest_setup, objects
from harness.control_plane import ControlPlane
from harness.guest import TIMEOUT, Guest, pod
from harness.guest_store import STATE_DIR
from harness.objects import name_of
from harness.wait import stays_true, wait_for

MIB = 1 << 20
# The host's files take the rest of the disk. This is more than lies between the reserve, 20%, and
# the lower of the kubelet's two thresholds, 10%.
ROOM = 1024 * MIB
# The kubelet compares its figures with its thresholds every 10 s.
EVICTION_SECONDS = 30
CLASSES = {"directory": "orlop", "image": "orlop-image"}
REPLICAS = ["db-0", "db-1"]

KUBELET_FIGURES = """
import urllib.request
print(urllib.request.urlopen("http://127.0.0.1:10255/stats/summary").read().decode())"""


@pytest.fixture(scope="module")
def guest():
    unit = (guest_setup.FILES / "kubelet.service").read_text()
    files = {f"{guest_setup.UNITS}/kubelet.service": re.sub(r" --housekeeping-\S+", "", unit)}
    files |= guest_setup.crun_files()
    # A growing journal would change what is available between the look at it and the claim.
    files["/etc/systemd/journald.conf.d/test.conf"] = "[Journal]\nStorage=volatile\n"
    defaults = {"evictionHard": None, "imageGCHighThresholdPercent": None}
    with (ControlPlane(controllers=["statefulset-controller"]) as control_plane,
          Guest(control_plane, files=files, kubelet_config=defaults) as node):
        node.wait_orlop_healthy()
        devices = node.run("stat", "-c%d", STATE_DIR, "/var/lib/kubelet", "/var/lib/containerd")
        assert len(set(devices.stdout.split())) == 1
        yield node


def stateful_set():
    """Each start of a pod adds a random line to a file on both of its claims."""
    template = pod("db", list(CLASSES), labels=groups.APP, script="""
        line=$(head -c 16 /dev/urandom | md5sum)
        for claim in /directory /image; do echo "$claim $line" >>$claim/starts; done
        touch /tmp/started""")
    template["spec"]["volumes"] = []
    for mount in template["spec"]["containers"][0]["volumeMounts"]:
        mount["name"] = mount["mountPath"].lstrip("/")
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {
        "replicas": len(REPLICAS), "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": groups.APP},
        "template": {"metadata": {"labels": groups.APP}, "spec": template["spec"]},
        "volumeClaimTemplates": [objects.claim(*pair, "32Mi") for pair in CLASSES.items()]}}


def run_stateful_set(guest, api):
    """Returns the lines of each claim's file, by the claim's name."""
    api.create(stateful_set())
    return {f"{kind}-{replica}": guest.exec(
        api, replica, f"until test -e /tmp/started; do sleep 1; done; cat /{kind}/starts"
    ).stdout.splitlines() for replica in REPLICAS for kind in CLASSES}


def checksums(guest, api, script=":"):
    return [guest.exec(api, replica, f"{script}; sha256sum /directory/file /image/file").stdout
            for replica in REPLICAS]


def claims_and_snapshots(api):
    return ({name_of(each): (each["spec"]["volumeName"], each["metadata"]["labels"])
             for each in api.list("PersistentVolumeClaim")},
            {name_of(api.wait_ready_to_use(name_of(each), timeout=TIMEOUT))
             for each in api.list("VolumeSnapshot")})


def kept(guest, kind):
    return guest.orlop_json(kind, "list", "--deleted")[f"{kind}s"]


def test_a_deleted_namespace_runs_again_on_its_data(guest, api, request):
    request.addfinalizer(lambda: api.request("DELETE", api.path("StatefulSet")))
    rewrite = "for claim in /directory /image; do head -c 1000000 /dev/urandom >$claim/file; done"
    starts = run_stateful_set(guest, api)
    earlier = checksums(guest, api, rewrite)
    members = groups.members(api, groups.ready_group(api, "all", timeout=TIMEOUT))
    api.create(objects.snapshot("single", "directory-db-0"))
    before = claims_and_snapshots(api)
    latest = checksums(guest, api, rewrite)
    assert [len(each) for each in before] == [4, 5] and latest != earlier

    api.kubectl("delete", "namespace", api.namespace, timeout=TIMEOUT)
    wait_for("the volumes and contents to go", lambda: not (
        api.list("PersistentVolume") or api.list("VolumeSnapshotContent")), TIMEOUT)
    assert guest.sh(f"find {STATE_DIR}/volumes {STATE_DIR}/snapshots -mindepth 1") == ""

    print(guest.run("orlop", "volume", "undelete", "--namespace", api.namespace).stdout)
    assert claims_and_snapshots(api) == before
    assert kept(guest, "volume") == kept(guest, "snapshot") == []

    # Orlop keeps data, and no workloads: the StatefulSet comes from its manifest again.
    assert {claim: lines[:-1] for claim, lines in run_stateful_set(guest, api).items()} == starts
    assert checksums(guest, api) == latest
    assert claims_and_snapshots(api) == before

    for kind, snapshot in (("directory", "single"), ("image", members["image-db-0"])):
        api.create(objects.claim(kind, CLASSES[kind], "32Mi", from_snapshot=snapshot))
    api.create(pod("reader", list(CLASSES)))
    assert guest.exec(api, "reader", "sha256sum /directory/file /image/file").stdout == earlier[0]
    guest.wait_orlop_healthy()


def store(guest):
    figures = guest.orlop_json("df")
    assert not figures.get("incomplete")
    return figures["store"]


def describe(figures):
    return ", ".join(f"{name} {figures[f'{name}Bytes'] / MIB:.1f} MiB"
                     for name in ("total", "free", "reserve", "kept", "owed", "available"))


@pytest.fixture(scope="module")
def small_disk(guest):
    guest.run("fallocate", "--length", store(guest)["availableBytes"] - ROOM, "/var/ballast")


def largest_claim(figures, kind):
    """In whole MiB."""
    # An image is larger than its claim, by about 8% at this size.
    return int(figures["availableBytes"] / (1.085 if kind == "image" else 1)) // MIB * MIB


def fill(guest, api, kind, size):
    """Has the pod "new" write its claim full, and returns the bytes that it wrote."""
    # The root filesystem has no quotas, so only an image stops its writer.
    limit = f"count={size // MIB}" if kind == "directory" else ""
    result = guest.exec(api, "new", f"dd if=/dev/zero of=/new/file bs=1M {limit}", check=False)
    assert result.returncode == 0 if limit else "No space left" in result.stderr, result.stderr
    return int(guest.exec(api, "new", "sync; stat -c%s /new/file").stdout)


def fill_with_kept_items(guest, api):
    """Returns the store's figures."""
    sizes = {}
    for kind, share in (("image", 0.5), ("directory", 0.99)):
        sizes[kind] = int(store(guest)["availableBytes"] * share)
        api.create(objects.claim(kind, CLASSES[kind], str(sizes[kind]), node=guest.node_name))
        api.wait_bound(kind)
    api.create(pod("old", list(sizes)))
    guest.exec(api, "old", "".join(f"fallocate -l {size} /{kind}/file\n"
                                   for kind, size in sizes.items()))
    api.delete("Pod", "old")
    for kind in sizes:
        api.delete("PersistentVolumeClaim", kind)
    wait_for("the volumes to go", lambda: not api.list("PersistentVolume"), TIMEOUT, interval=1)

    def full():
        figures = store(guest)
        assert figures["keptBytes"] > 0.98 * figures["availableBytes"] > 0.95 * ROOM
        return figures

    return wait_for("the kept items to be measured", full, interval=2)


def free_by_the_kubelet(guest):
    return json.loads(guest.run("python3", "-c", KUBELET_FIGURES).stdout)["node"]["fs"][
        "availableBytes"]


def evictions(api):
    """What the kubelet has said of a full disk since it started."""
    return [f"{event['reason']}: {event['message']}" for event in api.list("Event", "*")
            if event["reason"] in ("Evicted", "EvictionThresholdMet", "NodeHasDiskPressure")]


@pytest.mark.parametrize("kind", CLASSES)
def test_a_claim_of_all_that_is_available_is_filled_without_eviction(guest, small_disk, api, kind):
    before = fill_with_kept_items(guest, api)
    print(f"\nfull of kept items: {describe(before)}")
    assert before["reserveBytes"] == pytest.approx(before["totalBytes"] / 5, rel=0.001)
    size = largest_claim(before, kind)
    assert before["freeBytes"] - size < before["totalBytes"] / 10, "kept items have to give way"

    claim = api.create(objects.claim("new", CLASSES[kind], str(size)))
    api.create(pod("new", ["new"]))
    api.wait_bound("new", timeout=TIMEOUT / 4)
    assert not api.events(claim, "ProvisioningFailed")
    container = guest.wait_running(api, "new")
    written = fill(guest, api, kind, size)
    after = store(guest)
    print(f"a claim of {size // MIB} MiB took {written // MIB} MiB: {describe(after)}")
    assert written >= size
    assert after["freeBytes"] == pytest.approx(after["reserveBytes"], abs=16 * MIB)

    wait_for("the kubelet to see the full disk",
             lambda: free_by_the_kubelet(guest) < after["freeBytes"] + 16 * MIB, TIMEOUT, 5)
    stays_true("no eviction", lambda: evictions(api) == [], EVICTION_SECONDS, 2)
    assert guest.wait_running(api, "new") == container


# It comes last, since the node then refuses pods for five minutes.
def test_the_kubelet_evicts_when_that_space_is_not_given_up(guest, small_disk, api):
    size = largest_claim(store(guest), "directory") - 16 * MIB
    api.create(objects.claim("new", size=str(size)))
    api.create(pod("new", ["new"]))
    guest.wait_running(api, "new")
    assert evictions(api) == []
    # This stands in for kept items that stay.
    guest.run("fallocate", "--length", size, "/var/not-given-up")
    try:
        guest.exec(api, "new", f"dd if=/dev/zero of=/new/file bs=1M count={size // MIB}",
                   check=False)
        wait_for("the kubelet to notice", lambda: evictions(api), EVICTION_SECONDS * 2, 2)
        api.wait("Pod", "new", "be evicted", lambda obj: obj["status"]["reason"] == "Evicted",
                 timeout=TIMEOUT)
        print("", *evictions(api), sep="\n")
    finally:
        guest.run("rm", "/var/not-given-up")
