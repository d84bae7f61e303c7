"""The hostpath driver's calls, as the kubelet and the sidecars make them. No API server runs.

Snapshots and clones are taken only of volumes that are not mounted: nothing here may be frozen.
"""

import errno
import os
import time

import pytest

from harness.csi import KEY_PREFIX, MIB, Driver, capability, pod_context, refused
from harness.mounts import mounts_below
from harness.objects import DRIVER

TOPOLOGY_KEY = f"topology.{DRIVER}/store"
IMAGE = {"type": "image"}
# For growing: a mounted ext4 needs CAP_SYS_RESOURCE for that, which containers often lack.
XFS_IMAGE = {**IMAGE, KEY_PREFIX + "fstype": "xfs"}
both_types = pytest.mark.parametrize(
    "parameters", [{}, pytest.param(IMAGE, marks=pytest.mark.root)], ids=["directory", "image"])


@pytest.fixture
def orlop(make_orlop):
    return make_orlop(config={"reserve": 0})


@pytest.fixture
def driver(orlop, cleanup):
    return cleanup.enter_context(Driver(orlop))


def volume_ids(driver, **request):
    return [entry.volume.volume_id for entry in driver.ListVolumes(**request).entries]


def stats(driver, volume, path):
    return driver.NodeGetVolumeStats(volume_id=volume, volume_path=str(path))


def filesystem_bytes(path):
    status = os.statvfs(path)
    return status.f_blocks * status.f_frsize


def test_topology_is_the_store_and_survives_a_new_node_name(orlop, driver):
    info = driver.NodeGetInfo()
    here = dict(info.accessible_topology.segments)
    elsewhere = {TOPOLOGY_KEY: "0" * 16}
    assert info.node_id == orlop.node_name and list(here) == [TOPOLOGY_KEY]

    def create(*requisite):
        return driver.CreateVolume(
            name="v", volume_capabilities=[capability()], capacity_range={"required_bytes": MIB},
            accessibility_requirements={"requisite": [{"segments": s} for s in requisite]}).volume

    with refused("RESOURCE_EXHAUSTED", "topology"):
        create(elsewhere)
    assert dict(create(elsewhere, here).accessible_topology[0].segments) == here
    assert driver.GetCapacity(accessible_topology={"segments": here}).available_capacity > 0
    assert driver.GetCapacity(accessible_topology={"segments": elsewhere}).available_capacity == 0

    orlop.node_name = "renamed"
    orlop.restart()
    assert dict(driver.NodeGetInfo().accessible_topology.segments) == here


def test_what_cannot_be_made_is_refused_and_leaves_nothing(driver):
    for code, fragment, request in [
        ("INVALID_ARGUMENT", "ReadWriteOnce",
         {"volume_capabilities": [capability(mode="MULTI_NODE_SINGLE_WRITER")]}),
        ("INVALID_ARGUMENT", "not both",
         {"volume_capabilities": [capability(), capability(block=True)]}),
        ("INVALID_ARGUMENT", "either block or mount", {"volume_capabilities": [{}]}),
        ("INVALID_ARGUMENT", "suid", {"volume_capabilities": [capability(flags=["suid"])]}),
        ("INVALID_ARGUMENT", "tpye", {"parameters": {"tpye": "image"}}),
        ("INVALID_ARGUMENT", "VolumeAttributesClass", {"mutable_parameters": {"iops": "1"}}),
        ("INVALID_ARGUMENT", "negative", {"capacity_range": {"required_bytes": -1}}),
        ("INVALID_ARGUMENT", "one snapshot", {"volume_content_source": {"snapshot": {}}}),
        ("OUT_OF_RANGE", "limit", {"capacity_range": {"required_bytes": 2, "limit_bytes": 1}}),
        ("RESOURCE_EXHAUSTED", "", {"capacity_range": {"required_bytes": 1 << 60}}),
        ("NOT_FOUND", "gone", {"volume_content_source": {"volume": {"volume_id": "gone"}}}),
    ]:
        with refused(code, fragment):
            driver.CreateVolume(**{"name": "v", "volume_capabilities": [capability()],
                                   "capacity_range": {"required_bytes": MIB}, **request})
    assert volume_ids(driver) == []


def test_names_and_ids_never_leave_the_store(orlop, driver):
    outside = orlop.directory / "outside"
    outside.mkdir()
    volume = driver.create("../../outside/made")
    for escape in ("../../outside", "..", "."):
        driver.DeleteVolume(volume_id=escape)
        driver.DeleteSnapshot(snapshot_id=escape)
    assert list(outside.iterdir()) == [] and volume_ids(driver) == [volume]


def test_a_sidecars_metadata_becomes_the_owner(orlop, driver):
    volume = driver.create(parameters={
        KEY_PREFIX + "pvc/name": "my-claim", KEY_PREFIX + "pvc/namespace": "my-team",
        KEY_PREFIX + "pv/name": "pv"})
    driver.snapshot(volume, parameters={
        KEY_PREFIX + "volumesnapshot/name": "my-snapshot",
        KEY_PREFIX + "volumesnapshot/namespace": "my-team",
        KEY_PREFIX + "volumesnapshotcontent/name": "content"})
    assert "my-team/my-claim" in orlop.cli("volume", "list").stdout
    assert "my-team/my-snapshot" in orlop.cli("snapshot", "list").stdout


def test_validation_confirms_only_what_the_volume_offers(driver):
    volume = driver.create()

    def confirmed(**access):
        response = driver.ValidateVolumeCapabilities(volume_id=volume,
                                                     volume_capabilities=[capability(**access)])
        assert response.HasField("confirmed") != bool(response.message)
        return response.HasField("confirmed")

    assert confirmed() and confirmed(mode="SINGLE_NODE_SINGLE_WRITER")
    assert not confirmed(block=True) and not confirmed(mode="MULTI_NODE_SINGLE_WRITER")


def test_a_deletion_between_pages_skips_nothing(driver):
    for name in "abcde":
        driver.create(name, MIB)
    token = driver.ListVolumes(max_entries=2).next_token
    driver.DeleteVolume(volume_id="a")
    driver.DeleteVolume(volume_id="c")
    assert volume_ids(driver, starting_token=token) == ["d", "e"]
    with refused("INVALID_ARGUMENT"):
        driver.ListVolumes(max_entries=-1)


@pytest.mark.parametrize("parameters", [{}, pytest.param(XFS_IMAGE, marks=pytest.mark.root)],
                         ids=["directory", "image"])
def test_restore_and_clone_into_larger_volumes(driver, parameters):
    source = driver.create(size=320 * MIB, parameters=parameters)
    with driver.mounted(source) as path:
        assert list(path.iterdir()) == []
        (path / "file").write_text("first")
    snapshot = driver.CreateSnapshot(name="s", source_volume_id=source).snapshot
    assert (snapshot.ready_to_use, snapshot.size_bytes) == (True, 320 * MIB)
    assert abs(snapshot.creation_time.seconds - time.time()) < 600
    with driver.mounted(source) as path:
        (path / "file").write_text("second")

    with refused("OUT_OF_RANGE"):
        driver.CreateVolume(
            name="small", volume_capabilities=[capability()], parameters=parameters,
            capacity_range={"required_bytes": MIB, "limit_bytes": MIB},
            volume_content_source={"snapshot": {"snapshot_id": snapshot.snapshot_id}})
    for origin, text in [({"from_snapshot": snapshot.snapshot_id}, "first"),
                         ({"from_volume": source}, "second")]:
        copy = driver.create(size=480 * MIB, parameters=parameters, **origin)
        with driver.mounted(copy) as path:
            assert (path / "file").read_text() == text
            assert 480 * MIB <= stats(driver, copy, path).usage[0].total < 540 * MIB


@both_types
def test_read_only_and_mount_options(driver, parameters):
    volume = driver.create(parameters=parameters)
    writable = driver.mount(volume, flags=["noexec"])
    (writable / "file").write_text("data")
    assert os.statvfs(writable).f_flag & os.ST_NOEXEC
    for options in ({"readonly": True}, {"mode": "SINGLE_NODE_READER_ONLY"}):
        path = driver.mount(volume, **options)
        assert (path / "file").read_text() == "data"
        with pytest.raises(OSError) as failure:
            (path / "file").write_text("other")
        assert failure.value.errno == errno.EROFS
    (writable / "file").write_text("still writable")


@both_types
def test_read_write_once_pod_admits_one_pod_even_after_a_restart(orlop, driver, parameters):
    single = {"mode": "SINGLE_NODE_SINGLE_WRITER"}
    volume = driver.create(parameters=parameters, **single)
    first = driver.mount(volume, **single)
    orlop.restart()
    driver.mount(volume, first, **single)
    with refused("FAILED_PRECONDITION"):
        driver.mount(volume, **single)
    with refused("FAILED_PRECONDITION"):
        driver.DeleteVolume(volume_id=volume)
    driver.unmount(volume, first)
    with driver.mounted(volume, **single):
        pass
    assert mounts_below(orlop.kubelet_dir) == []


def test_publishing_needs_absolute_paths_and_a_staging_path(driver):
    volume = driver.create()
    request = {"volume_id": volume, "volume_capability": capability()}
    with refused("INVALID_ARGUMENT", "absolute target_path"):
        driver.NodePublishVolume(target_path="here", staging_target_path="/x", **request)
    with refused("FAILED_PRECONDITION", "stage"):
        driver.NodePublishVolume(target_path=str(driver.target_path(volume)), **request)


@both_types
def test_stats_count_the_volume_alone(driver, parameters):
    volume = driver.create(size=64 * MIB, parameters=parameters)
    with driver.mounted(volume) as path:
        for index in range(20):
            with open(path / str(index), "wb") as file:
                file.write(os.urandom(MIB // 2))
                os.fsync(file.fileno())
        response = stats(driver, volume, path)
    size, inodes = response.usage
    assert (size.unit, inodes.unit) == (size.BYTES, inodes.INODES)
    assert 10 * MIB <= size.used < 20 * MIB and size.used + size.available <= size.total
    assert 64 * MIB <= size.total < 72 * MIB
    assert 20 <= inodes.used < 40
    assert not response.volume_condition.abnormal and response.volume_condition.message
    with refused("NOT_FOUND"):
        stats(driver, volume, path)


@pytest.mark.root
def test_an_image_is_larger_at_its_next_mount_and_never_shrinks(driver):
    volume = driver.create(size=320 * MIB, parameters=XFS_IMAGE)
    with driver.mounted(volume) as path:
        (path / "file").write_text("kept")
    response = driver.ControllerExpandVolume(volume_id=volume,
                                             capacity_range={"required_bytes": 480 * MIB})
    assert (response.capacity_bytes, response.node_expansion_required) == (480 * MIB, False)
    with refused("OUT_OF_RANGE", "shrink"):
        driver.ControllerExpandVolume(volume_id=volume, capacity_range={"limit_bytes": 320 * MIB})
    with driver.mounted(volume) as path:
        assert filesystem_bytes(path) > 320 * MIB and (path / "file").read_text() == "kept"


@pytest.mark.root
def test_a_raw_block_volume_grows_while_published(driver):
    volume = driver.create(parameters=IMAGE, block=True)
    with driver.mounted(volume, block=True) as path:
        assert path.is_block_device()
        with open(path, "r+b", buffering=0) as device:
            device.write(b"sector zero")
            driver.ControllerExpandVolume(volume_id=volume,
                                          capacity_range={"required_bytes": 32 * MIB})
            assert device.seek(0, os.SEEK_END) == 32 * MIB
        assert [row.total for row in stats(driver, volume, path).usage] == [32 * MIB]
    with driver.mounted(volume, block=True) as path, open(path, "rb") as device:
        assert device.read(11) == b"sector zero"


def test_an_inline_volume_comes_and_goes_with_its_pod(orlop, driver):
    target = driver.target_path("inline")

    def publish(**attributes):
        driver.NodePublishVolume(volume_id="csi-1", target_path=str(target),
                                 volume_capability=capability(),
                                 volume_context={**pod_context(), **attributes})

    with refused("INVALID_ARGUMENT", "colour"):
        publish(colour="red")
    publish(size="8Mi")
    (target / "file").write_text("scratch")
    publish(size="8Mi")
    assert (target / "file").read_text() == "scratch"
    assert stats(driver, "csi-1", target).usage[0].total == 8 * MIB
    assert volume_ids(driver) == [] and len(orlop.cli_json("volume", "list")["volumes"]) == 1

    orlop.restart()
    driver.NodeUnpublishVolume(volume_id="csi-1", target_path=str(target))
    assert not target.exists() and orlop.cli_json("volume", "list")["volumes"] == []
