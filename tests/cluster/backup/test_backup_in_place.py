"""Backups of a store that has no room for a snapshot, and of volumes that go while they are read.

No filesystem is frozen here. On ext4 the copy of an image is refused for space when it is opened,
before the first stage of a capture.
"""

import contextlib
import hashlib
import os
import threading

import pytest

from harness.backup_runs import (CONSISTENCY, LARGE, Run, annotate, back_up,
                                 box_on_disk, by_hand, claim_status, contents, filled_claim,
                                 gated_repository, leave_free, problems, restored, snapshot_files,
                                 volume_path)
from harness.csi import Driver
from harness.health import conditions, expect_condition
from harness.stores import IMAGE, MIB, fill, loop_devices, wait_swept
from harness.undo import delete_claim, kept_ids
from harness.wait import wait_for

# Any other volume that has changed lately is watched for a second before it is read in place.
NOT_WATCHED = {CONSISTENCY: "best-effort"}


@pytest.fixture
def gated(make_box, make_filesystem, cleanup):
    """A box on ext4 with a reserve of 32 MiB, and its Gate."""
    repository, gate = gated_repository(cleanup)
    return box_on_disk(make_box, make_filesystem, "ext4", 256, repository, settings=by_hand(),
                       config={"reserve": "32Mi"}), gate


@contextlib.contextmanager
def held_run(box, gate, *arguments):
    """The block begins with the run in the middle of a volume."""
    gate.hold_next_pack()
    with Run(box, *(arguments or ["--all"])) as run:
        gate.wait_holding()
        yield run
    gate.release()


@contextlib.contextmanager
def churning(root):
    def churn():
        while not done.wait(0.002):
            (root / "passing").mkdir()
            (root / "passing/file").write_bytes(bytes(MIB))
            os.truncate(root / "passing/file", 1)
            (root / "passing/file").unlink()
            (root / "passing").rmdir()

    done = threading.Event()
    writer = threading.Thread(target=churn)
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()


def test_a_directory_is_read_in_place_if_it_is_quiet_or_takes_best_effort(gated):
    box, gate = gated
    root = filled_claim(box, "data", os.urandom(LARGE))
    filled_claim(box, "other", annotations=NOT_WATCHED)
    leave_free(box, 24)

    with held_run(box, gate) as run:
        with open(root / "file", "r+b") as file:
            file.write(b"behind the reader")
        gate.release()
        items = run.finish(1).items
    assert (items["data"]["result"], items["other"]["result"]) == ("Failed", "BackedUp")
    message = expect_condition(box.orlop, "Backups", "ClaimFailed")
    assert "not enough space" in message and f"{CONSISTENCY}=best-effort" in message
    assert len(snapshot_files(box)) == 1

    backup = back_up(box, box.key("data")).items["data"]["backup"]
    assert backup["consistency"] == "in-place" and restored(box, backup) == contents(root)
    assert problems(box) == set()

    annotate(box, "data", {CONSISTENCY: "best-effort"})
    (root / "second").write_bytes(os.urandom(LARGE))
    expected = contents(root)
    with held_run(box, gate, box.key("data")) as run, churning(root):
        (root / "third").touch()
        gate.release()
        backup = run.finish().items["data"]["backup"]
    assert backup["consistency"] == "best-effort"
    assert restored(box, backup).items() >= expected.items()
    assert "BestEffort" in conditions(box.orlop, "Backups") and problems(box) == set()
    assert "best-effort" in box.backup("list").stdout


def test_images_are_read_in_place_and_give_way_to_pods(gated):
    box, gate = gated
    images = box.new_class(parameters=IMAGE)
    image = box.new_claim("image", storage_class=images, size="48Mi", annotations=NOT_WATCHED)
    raw = box.new_claim("raw", storage_class=images, mode="Block")
    with box.files("image") as root:
        (root / "file").write_bytes(os.urandom(LARGE))
        start = (root / "file").read_bytes()[:MIB]
    # It comes after the image, and shares blobs with the pack that is cut off.
    other = filled_claim(box, "other", start, annotations=NOT_WATCHED)
    leave_free(box, 24)

    with Driver(box.orlop) as driver:
        with held_run(box, gate) as run:
            root = driver.mount(image)
            items = run.finish(1).items
        assert "a pod was started or stopped" in items["image"]["message"]
        assert "a pod was started" in claim_status(box, "image")["message"]
        assert restored(box, items["other"]["backup"]) == contents(other)

        before = snapshot_files(box)
        assert len(before) == 2
        (root / "more").write_bytes(os.urandom(LARGE))
        with held_run(box, gate, box.key("image")) as run:
            driver.unmount(image, root)
            assert "a pod was started or stopped" in run.finish(1).items["image"]["message"]
        assert snapshot_files(box) == before
        wait_for("the loop device to go", lambda: loop_devices(box.orlop) == [])

        with driver.mounted(image) as root, driver.mounted(raw, block=True) as device:
            (root / "unflushed").write_text("still in the page cache")
            with open(device, "r+b") as disk:
                disk.write(os.urandom(LARGE))
                os.fsync(disk.fileno())
            with held_run(box, gate, box.key("raw")) as run, open(device, "r+b") as disk:
                disk.write(b"behind the reader")
                disk.flush()
                os.fsync(disk.fileno())
                gate.release()
                assert "changed meanwhile" in run.finish(1).items["raw"]["message"]
            expected = {"image": contents(root),
                        "raw": {"disk.img": hashlib.sha1(device.read_bytes()).hexdigest()}}
            items = back_up(box, *map(box.key, expected)).items
    for name in expected:
        assert items[name]["backup"]["consistency"] == "in-place"
        assert restored(box, items[name]["backup"]) == expected[name]
    backup = back_up(box, box.key("image")).items["image"]["backup"]
    assert backup["consistency"] == "in-place" and restored(box, backup) == expected["image"]
    assert problems(box) == set() and "paused" not in box.orlop.log()


def test_a_store_without_a_free_byte_is_backed_up(make_box, make_filesystem):
    box = box_on_disk(make_box, make_filesystem, "ext4", 64, settings=by_hand())
    root = filled_claim(box, "data", os.urandom(LARGE))
    filler = box.orlop.state_dir.parent / "filler"
    while fill(filler) != fill(filler):
        continue
    run = back_up(box, status=1)
    assert "could not be noted in the store" in run.errors
    assert restored(box, run.items["data"]["backup"]) == contents(root)


@pytest.mark.parametrize("has_room", [True, False])
def test_a_restart_or_a_deletion_never_yields_a_short_backup(gated, api, has_room):
    box, gate = gated
    volume = box.new_claim("data", annotations=NOT_WATCHED)
    root = volume_path(box, volume)

    def renew():
        for number in range(LARGE // MIB):
            (root / str(number)).mkdir(exist_ok=True)
            (root / str(number) / "file").write_bytes(os.urandom(MIB))
        return contents(root)

    renew()
    if not has_room:
        leave_free(box, 24)
    with held_run(box, gate) as run:
        (box.orlop.kill if has_room else box.orlop.stop)()
        box.orlop.start()
        wait_swept(box.orlop)
        gate.release()
        run.finish(1)
    assert snapshot_files(box) == set()

    expected = renew()
    with held_run(box, gate) as run:
        delete_claim(api, "data")
        # Without room, the daemon may have erased it already.
        box.orlop.cli("volume", "delete", volume, "--deleted", "--yes", check=has_room)
        assert not root.exists() and kept_ids(box.orlop) == []
        gate.release()
        backup = run.finish().items["data"]["backup"]
    assert backup["consistency"] in (["snapshot"] if has_room else ["in-place", "best-effort"])
    assert restored(box, backup) == expected
    wait_swept(box.orlop)
