"""Where a pool may lie, and whose it is."""

import json
import shutil

import pytest

from harness.csi import Driver, refused
from harness.pools import (OFFLINE, Disk, configure, filled_volume, fingerprint, in_pool, places,
                           read, settings, states, wait_condition, wait_state)
from harness.process import run
from harness.stores import wait_swept


@pytest.fixture
def driver(make_orlop, cleanup, tmp_path):
    """Its node has the pool `first`."""
    orlop = make_orlop(config=OFFLINE | settings(first=tmp_path / "outer/first"))
    return cleanup.enter_context(Driver(orlop))


def expect_refused(driver, name, *fragments):
    """The pool takes no volume, and the others go on."""
    message = wait_condition(driver.orlop, name, "Absent")
    assert [each for each in fragments if str(each) not in message] == [], message
    with refused("UNAVAILABLE", name):
        driver.create(parameters=in_pool(name))
    assert read(driver, filled_volume(driver, "default")) == b"precious"


@pytest.mark.parametrize("through_link", [False, True], ids=["plain", "link"])
@pytest.mark.parametrize("place", ["inside", "in a volume", "around", "same", "inside default"])
def test_a_pool_inside_another_is_refused_by_name(driver, tmp_path, place, through_link):
    orlop, first = driver.orlop, tmp_path / "outer/first"
    volume = filled_volume(driver, "first")
    base, rest = {"inside": (first, "deep/second"), "around": (first.parent, ""),
                  "in a volume": (first / "volumes" / volume / "data", "second"),
                  "same": (first, ""), "inside default": (orlop.state_dir, "second")}[place]
    before = {path.name for path in base.iterdir()}
    if through_link:
        (tmp_path / "link").symlink_to(base)
    # Its name comes first, both in the file and in the alphabet.
    configure(orlop, first=first, early=(tmp_path / "link" if through_link else base) / rest)

    assert states(orlop) == {"default": "Present", "first": "Present", "early": "Absent"}
    assert {path.name for path in base.iterdir()} == before
    expect_refused(driver, "early", "default" if place == "inside default" else "first")
    assert read(driver, volume) == b"precious"


def test_a_link_may_lead_to_a_pool(driver, tmp_path):
    volume = filled_volume(driver, "first")
    (tmp_path / "link").symlink_to(tmp_path / "outer")
    configure(driver.orlop, first=tmp_path / "link/first")
    assert places(driver.orlop) == {volume: "first"} and read(driver, volume) == b"precious"


def test_a_bind_mount_does_not_make_one_pool_two(driver, tmp_path, cleanup):
    volume, alias = filled_volume(driver, "first"), tmp_path / "alias"
    alias.mkdir()
    run("mount", "--bind", tmp_path / "outer/first", alias)
    cleanup.callback(run, "umount", "--lazy", alias)
    configure(driver.orlop, first=tmp_path / "outer/first", early=alias)
    assert places(driver.orlop) == {volume: "first"}
    expect_refused(driver, "early", "first")


@pytest.mark.parametrize("name", ["trash", "incoming", "deleted", "volumes"])
def test_a_users_own_directory_of_one_of_orlops_names_is_never_emptied(driver, tmp_path, name):
    theirs = tmp_path / "home" / name
    (theirs / "letters").mkdir(parents=True)
    (theirs / "letters/to-keep").write_text("dear")
    (theirs / "link").symlink_to("letters")
    before = fingerprint(theirs)
    for _ in range(2):
        configure(driver.orlop, home=theirs.parent)
        expect_refused(driver, "home", theirs.parent, name)
    wait_swept(driver.orlop)
    assert fingerprint(theirs) == before and list(theirs.parent.iterdir()) == [theirs]


def test_a_path_that_is_a_file_is_refused_until_it_is_mended(driver, tmp_path):
    path = tmp_path / "file"
    path.write_text("dear")
    configure(driver.orlop, odd=path)
    expect_refused(driver, "odd", path, "not a directory")
    assert path.read_text() == "dear"
    path.unlink()
    wait_state(driver.orlop, "odd", "Present")


def test_another_nodes_pool_is_refused_until_this_node_gets_that_id(driver, make_orlop, cleanup,
                                                                    tmp_path):
    old, path = driver.orlop, tmp_path / "outer/first"
    old_id, volume = old.status()["storeId"], filled_volume(driver, "first")
    snapshot = driver.snapshot(volume)
    old.stop()
    before = fingerprint(path), fingerprint(old.state_dir)

    new = make_orlop(config=OFFLINE | settings(first=path, store=old.state_dir))
    assert old_id in wait_condition(new, "first", "Absent")
    assert str(old.state_dir) in wait_condition(new, "store", "Absent")
    assert places(new) == {} and (fingerprint(path), fingerprint(old.state_dir)) == before

    new.stop()
    identity = new.state_dir / "store.json"
    assert json.loads((path / "store.json").read_text())["poolOf"] == old_id
    identity.write_text(json.dumps(json.loads(identity.read_text()) | {"id": old_id}))
    configure(new, first=path)
    assert states(new) == {"default": "Present", "first": "Present"}
    assert places(new, "snapshot") == {snapshot: "first"}
    successor = cleanup.enter_context(Driver(new))
    assert read(successor, volume) == b"precious"
    assert read(successor, successor.create(from_snapshot=snapshot)) == b"precious"


def test_a_pool_cannot_be_the_state_directory(driver, make_orlop, tmp_path):
    path = tmp_path / "outer/first"
    filled_volume(driver, "first")
    driver.orlop.stop()
    before = fingerprint(path)
    mistaken = make_orlop(start=False, state_dir=path, config=OFFLINE).start(wait=False)
    assert mistaken.process.wait(20) == 1 and "pool" in mistaken.log(1).replace(str(path), "")
    assert fingerprint(path) == before


def test_a_pool_whose_directory_was_erased_is_not_made_again(driver, tmp_path):
    filled_volume(driver, "first")
    shutil.rmtree(tmp_path / "outer")
    expect_refused(driver, "first")
    driver.orlop.restart()
    expect_refused(driver, "first")
    assert list(tmp_path.iterdir()) == []


def test_a_new_pool_waits_for_a_disk_that_fstab_lists(make_filesystem, make_orlop, cleanup,
                                                      tmp_path):
    disk = Disk(make_filesystem("ext4", 64))
    disk.unmount()
    (tmp_path / "fstab").write_text(f"LABEL=big {disk.mount_point} ext4 nofail 0 2\n")
    run("mount", "--bind", tmp_path / "fstab", "/etc/fstab")
    cleanup.callback(run, "umount", "--lazy", "/etc/fstab")
    orlop = make_orlop(config=OFFLINE | settings(big=disk.path))
    message = wait_condition(orlop, "big", "Absent")
    assert "/etc/fstab" in message and str(disk.mount_point) in message
    disk.assert_nothing_in_its_place()
    disk.put_back()
    wait_state(orlop, "big", "Present")
    assert (disk.path / "store.json").exists()
