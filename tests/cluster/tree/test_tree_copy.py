"""What a copy keeps and drops, what it refuses, and what it costs."""

import errno
import fcntl
import os
import signal
import time

import pytest

from harness.process import run
from harness.tree_driver import TreeDriver
from harness.trees import CAPABILITY, acl, assert_same, describe, make_chain

pytestmark = pytest.mark.root
MIB = 1 << 20
without_reflinks = pytest.mark.parametrize("kind", ["ext4", "xfs-noreflink"])
on_one_filesystem = pytest.mark.parametrize("kind", ["ext4"])


def extents(path):
    with open(path, "rb") as file:
        fd, found, end = file.fileno(), [], 0
        while True:
            try:
                start = os.lseek(fd, end, os.SEEK_DATA)
            except OSError:
                return found
            end = os.lseek(fd, start, os.SEEK_HOLE)
            found.append((start, end))


def cached_bytes(path):
    return int(run("fincore", "--bytes", "--noheadings", "--output", "RES", path).stdout)


def evict(path):
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def fails(code, function, *args, **options):
    with pytest.raises(OSError) as failure:
        function(*args, **options)
    assert failure.value.errno == code, failure.value
    return failure.value.strerror


def test_the_description_sees_each_kind_of_difference(source):
    """The other tests would pass for nothing if tar and find overlooked something."""
    deepest = f"/proc/self/fd/{make_chain(source, 25, 'n' * 200)}"
    file, twin = f"{deepest}/file", f"{deepest}/twin"
    for path in (file, twin):
        with open(path, "w") as opened:
            opened.write("a")

    def overwrite():
        with open(file, "r+") as opened:
            opened.write("b")

    seen = []
    for change in (
            lambda: None, lambda: os.unlink(twin) or os.link(file, twin), overwrite,
            lambda: os.chown(file, 1, 0), lambda: os.chown(file, 1, 1),
            lambda: os.chmod(file, 0o4644), lambda: os.setxattr(file, "user.a", b"\xff\0"),
            lambda: os.setxattr(file, "security.capability", CAPABILITY),
            lambda: os.setxattr(file, "system.posix_acl_access", acl(5, 1)),
            lambda: os.setxattr(file, "system.posix_acl_access", acl(5, 2))):
        change()
        for path in (file, twin, deepest):
            os.utime(path, ns=(0, 10**18))
        assert describe(source) not in seen
        seen.append(describe(source))
    os.utime(file, ns=(0, 10**18 + 1))
    assert describe(source) not in seen
    os.close(int(deepest.rpartition("/")[2]))


def test_holes_stay_and_a_huge_sparse_file_is_quick(driver, source, target):
    with open(source / "sparse", "wb") as file:
        for offset in (MIB, 3 * MIB, 1 << 40):
            file.seek(offset)
            file.write(b"x" * 65536)
        file.truncate(2 << 40)
    driver.copy(source, target)
    driver.flush()
    assert extents(target / "sparse") == extents(source / "sparse")
    assert (target / "sparse").stat().st_size == 2 << 40
    assert (target / "sparse").stat().st_blocks * 512 < MIB


@without_reflinks
def test_the_unwritten_part_of_an_image_becomes_a_hole(driver, scratch):
    with open(scratch / "image", "wb") as file:
        os.posix_fallocate(file.fileno(), 0, 64 * MIB)
        file.write(data := os.urandom(5 * MIB))
    evict(scratch / "image")
    assert driver.copy_file(scratch / "image", scratch / "copy").spent == 5 * MIB
    assert (scratch / "copy").read_bytes() == data + bytes(59 * MIB)


@pytest.mark.parametrize("kind, flags", [("xfs", "+d"), ("btrfs", "+d"), ("btrfs", "+C")])
def test_a_reflink_takes_no_space(driver, source, target, flags):
    (source / "file").touch()
    run("chattr", flags, source / "file")
    (source / "file").write_bytes(data := os.urandom(4 * MIB))
    driver.limit(budget=MIB)
    driver.copy(source, target)
    driver.flush()
    assert (target / "file").read_bytes() == data
    assert "shared" in run("/usr/sbin/filefrag", "-v", target / "file").stdout


def test_access_times_are_copied_and_not_disturbed(driver, source, target):
    (source / "folder").mkdir()
    (source / "folder/file").write_text("data")
    for name in ("folder/file", "folder", "."):
        os.utime(source / name, ns=(1234567890123456789, -10**18 + 1))
    driver.copy(source, target)
    for root in (source, target):
        for name in ("folder/file", "folder", "."):
            status = (root / name).stat()
            assert (status.st_atime_ns, status.st_mtime_ns) == (1234567890123456789, -10**18 + 1)


@pytest.mark.parametrize("drop", [False, True])
def test_selinux_labels_are_dropped_on_request(driver, source, target, drop):
    (source / "file").touch()
    label = b"system_u:object_r:container_file_t:s0:c1,c2\0"
    for path in (source, source / "file"):
        os.setxattr(path, "security.selinux", label)
        os.setxattr(path, "user.kept", b"1")
    driver.copy(source, target, drop_labels=drop)
    for path in (target, target / "file"):
        attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
        assert attributes.get("user.kept") == b"1"
        assert (attributes.get("security.selinux") == label) == (not drop)


@pytest.mark.parametrize("kind", ["xfs"])
def test_the_copy_keeps_its_own_project_id_and_gets_no_inode_flags(driver, source, target):
    (source / "folder").mkdir()
    (source / "folder/file").write_text("data")
    target.mkdir()
    run("chattr", "-R", "-p", 7, source)
    run("chattr", "+i", source / "folder/file")
    run("chattr", "+P", "-p", 9, target)
    driver.copy(source, target)
    for name in (".", "folder", "folder/file"):
        project, flags, _ = run("lsattr", "-dp", target / name).stdout.split()
        assert (project, "i" in flags) == ("9", False)


@pytest.mark.parametrize("kind", ["btrfs"])
def test_a_nested_subvolume_fails_the_copy(driver, scratch, target):
    run("btrfs", "subvolume", "create", scratch / "volume")
    driver.copy(scratch / "volume", target)
    run("btrfs", "subvolume", "create", scratch / "volume/inner")
    for step in (driver.survey, driver.run_pass):
        assert "./inner is a nested btrfs subvolume" in fails(errno.EXDEV, step)


@on_one_filesystem
def test_any_depth_needs_few_descriptors(driver, scratch, source, target):
    deepest = make_chain(source, 1500)
    os.link("before", "link", src_dir_fd=(top := os.open(source, os.O_RDONLY)), dst_dir_fd=deepest)
    os.close(top)
    os.close(deepest)
    driver.copy(source, target)
    held = driver.open_descriptors()
    listings = [sorted(run("find", root, "-printf", r"%d %y %n %T@\n").stdout.splitlines())
                for root in (source, target)]
    assert listings[0] == listings[1]
    assert driver.measure(target).inodes == 1 + 3 * 1500
    driver.copy(source, scratch / "shared", previous=target)
    driver.remove(scratch, "target")
    assert not target.exists()
    assert driver.open_descriptors() == held + 1, "only the previous copy's is new"


def test_a_wide_folder_with_deep_children_is_listed_whole(driver, scratch, source, target):
    """The walk closes the wide folder below each child, and has to find its place again."""
    wide = source / "wide"
    for index in range(900):
        (wide / f"{index:050}" / ("d/" * 10 if index % 60 == 0 else "")).mkdir(parents=True)
    assert driver.copy(source, target).entries == 1 + 900 + 150
    assert sorted(os.listdir(target / "wide")) == sorted(os.listdir(wide))


@without_reflinks
def test_the_budget_stops_a_copy_before_it_is_passed(driver, source, target):
    for index in range(6):
        (source / f"file\n{index}").write_bytes(os.urandom(2 * MIB))
    driver.limit(budget=5 * MIB)
    message = fails(errno.ENOSPC, driver.copy, source, target)
    assert "copy ./file\\x0a" in message and "5.0 MiB" in message
    assert driver.measure(target).bytes <= 5 * MIB

    driver.limit(budget=13 * MIB)
    driver.run_pass()
    for path in source.iterdir():
        path.write_bytes(os.urandom(2 * MIB))
    assert 12 * MIB <= driver.run_pass().spent, "an outdated file gives its space back"
    assert_same(describe(source), describe(target))


def test_a_full_disk_fails_the_copy(make_filesystem):
    root = make_filesystem("ext4", 32)
    (root / "source").mkdir()
    (root / "source/big").write_bytes(os.urandom(20 * MIB))
    with TreeDriver() as driver:
        assert "./big" in fails(errno.ENOSPC, driver.copy, root / "source", root / "target")


@on_one_filesystem
@pytest.mark.parametrize("limit, code", [({"cancelled": True}, errno.ECANCELED),
                                         ({"ms_left": -1}, errno.ETIMEDOUT)])
def test_every_step_can_be_stopped(driver, scratch, source, target, limit, code):
    (source / "file").write_text("data")
    driver.start(source, target)
    driver.limit(**limit)
    fails(code, driver.run_pass)
    fails(code, driver.survey)
    fails(code, driver.copy_file, source / "file", scratch / "copy")
    if code == errno.ECANCELED:
        fails(code, driver.measure, source)
        fails(code, driver.remove, scratch, "source")


@on_one_filesystem
def test_a_pass_carries_on_from_one_that_was_cut_short_anywhere(driver, source, target):
    for index in range(300):
        (source / str(index % 7)).mkdir(exist_ok=True)
        (source / f"{index % 7}/{index}").write_bytes(os.urandom(50000))
    time.sleep(0.1)
    driver.start(source, target)
    for budget in range(MIB, 12 * MIB, MIB):
        driver.limit(budget=budget)
        fails(errno.ENOSPC, driver.run_pass)
        assert not driver.survey().quiet
    driver.limit()
    assert driver.run_pass().entries < 150
    assert_same(describe(source), describe(target))


@on_one_filesystem
def test_a_lease_cannot_hold_a_pass_beyond_its_deadline(driver, source, target, cleanup):
    cleanup.callback(signal.signal, signal.SIGIO, signal.signal(signal.SIGIO, signal.SIG_IGN))
    with open(source / "leased", "wb") as file:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        driver.start(source, target)
        driver.limit(ms_left=1000)
        assert "lease" in fails(errno.ETIMEDOUT, driver.run_pass)
    driver.limit()
    driver.run_pass()
    assert (target / "leased").exists()


@without_reflinks
def test_a_copy_leaves_the_page_cache_as_it_was(driver, source, target):
    for name in ("hot", "cold"):
        (source / name).write_bytes(os.urandom(24 * MIB))
    evict(source / "cold")
    driver.copy(source, target)
    assert cached_bytes(source / "hot") > 20 * MIB
    for path in (source / "cold", target / "hot", target / "cold"):
        assert cached_bytes(path) < 4 * MIB, path


@on_one_filesystem
def test_memory_does_not_grow_with_the_size_of_a_file(scratch, source, target):
    (source / "big").write_bytes(os.urandom(MIB) * 64)
    with TreeDriver("static") as driver:
        driver.copy(source, target)
        driver.copy(source, scratch / "shared", previous=target)
        assert driver.peak_memory() < 4 * MIB
