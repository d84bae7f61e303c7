"""The GroupController's calls, as csi-snapshotter makes them. No API server runs.

Groups are taken only of volumes that are not mounted: nothing here may be frozen.
"""

import os

import pytest

from harness.csi import MIB, Driver, refused


@pytest.fixture
def driver(make_orlop, cleanup):
    return cleanup.enter_context(Driver(make_orlop(config={"reserve": 0})))


@pytest.fixture
def volumes(driver):
    """Each holds its own id."""
    made = [driver.create(name) for name in ("data", "wal")]
    for volume in made:
        write(driver, volume, volume.encode())
    return made


def write(driver, volume, data):
    with driver.mounted(volume) as directory:
        (directory / "file").write_bytes(data)


def take(driver, volumes, name="both", **options):
    return driver.CreateVolumeGroupSnapshot(name=name, source_volume_ids=volumes,
                                            **options).group_snapshot


def ids_of(group):
    return [each.snapshot_id for each in group.snapshots]


def listed(driver):
    """From each snapshot's id to its group's."""
    return {entry.snapshot.snapshot_id: entry.snapshot.group_snapshot_id
            for entry in driver.ListSnapshots().entries}


def test_a_repeated_call_finds_the_same_instant(driver, volumes):
    group = take(driver, volumes)
    assert group.ready_to_use
    assert sorted(each.source_volume_id for each in group.snapshots) == sorted(volumes)
    for each in group.snapshots:
        assert each.ready_to_use and each.creation_time == group.creation_time
        assert each.group_snapshot_id == group.group_snapshot_id
        write(driver, each.source_volume_id, b"later")
    single = driver.snapshot(volumes[0])
    assert take(driver, volumes) == group

    driver.orlop.restart()
    assert take(driver, volumes[::-1]) == group
    assert driver.GetVolumeGroupSnapshot(group_snapshot_id=group.group_snapshot_id,
                                         snapshot_ids=ids_of(group)).group_snapshot == group
    assert listed(driver) == {single: "", **dict.fromkeys(ids_of(group), group.group_snapshot_id)}
    for each in group.snapshots:
        with driver.mounted(driver.create(from_snapshot=each.snapshot_id)) as directory:
            assert (directory / "file").read_text() == each.source_volume_id


def test_a_name_stands_for_one_set_of_volumes(driver, volumes):
    group, third = take(driver, volumes), driver.create()
    for others in (volumes[:1], [*volumes, third], [volumes[0], third]):
        with refused("ALREADY_EXISTS", "other volumes"):
            take(driver, others)
    assert sorted(listed(driver)) == sorted(ids_of(group))


def test_what_cannot_be_taken_is_refused_and_leaves_nothing(driver, volumes):
    for code, fragment, request in [
        ("NOT_FOUND", "gone", {"volumes": [*volumes, "gone"]}),
        ("INVALID_ARGUMENT", "twice", {"volumes": volumes * 2}),
        ("INVALID_ARGUMENT", "source_volume_ids", {"volumes": []}),
        ("INVALID_ARGUMENT", "name", {"name": ""}),
        ("INVALID_ARGUMENT", "tpye", {"parameters": {"tpye": "image"}}),
    ]:
        with refused(code, fragment):
            take(driver, **{"volumes": volumes, **request})
    assert not listed(driver) and not list((driver.orlop.state_dir / "incoming").iterdir())


def test_a_list_of_other_members_is_refused(driver, volumes):
    group, single = take(driver, volumes), driver.snapshot(volumes[0])
    ids, before = ids_of(group), listed(driver)
    for wrong in (ids[:1], [*ids, single], [ids[0], single]):
        for call in (driver.GetVolumeGroupSnapshot, driver.DeleteVolumeGroupSnapshot):
            with refused("INVALID_ARGUMENT", "not the members"):
                call(group_snapshot_id=group.group_snapshot_id, snapshot_ids=wrong)
    assert listed(driver) == before

    request = {"group_snapshot_id": group.group_snapshot_id, "snapshot_ids": ids}
    for _ in range(2):
        driver.DeleteVolumeGroupSnapshot(**request)
    assert list(listed(driver)) == [single]
    with refused("NOT_FOUND"):
        driver.GetVolumeGroupSnapshot(**request)


def test_a_lost_member_is_never_taken_again(driver, volumes):
    group = take(driver, volumes)
    driver.DeleteSnapshot(snapshot_id=ids_of(group)[0])
    with refused("ALREADY_EXISTS", "only 1 of its 2"):
        take(driver, volumes)
    driver.DeleteVolumeGroupSnapshot(group_snapshot_id=group.group_snapshot_id,
                                     snapshot_ids=ids_of(group))
    assert not listed(driver)


def test_room_for_one_member_is_no_room_for_the_group(make_filesystem, make_orlop, cleanup):
    orlop = make_orlop(state_dir=make_filesystem("ext4", 128) / "state", config={"reserve": 0})
    driver = cleanup.enter_context(Driver(orlop))
    size = driver.GetCapacity().available_capacity * 2 // 7 // MIB * MIB
    volumes = [driver.create(size=size) for _ in range(2)]
    for volume in volumes:
        write(driver, volume, os.urandom(size - MIB))
    with refused("RESOURCE_EXHAUSTED"):
        take(driver, volumes)
    assert not listed(driver) and not list((orlop.state_dir / "incoming").iterdir())
    assert take(driver, volumes[:1]).ready_to_use
