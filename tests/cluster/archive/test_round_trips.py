"""What goes out comes back exactly, through Orlop and through GNU tar."""

import gzip
import json
import os
import stat
import subprocess

import pytest

from harness import objects
from harness.archives import FAITHFUL, archive_of, gnu_tar
from harness.paths import orlop_binary
from harness.storage_node import CLAIM, PV, StorageNode
from harness.stores import IMAGE, MIB, loop_devices, wait_swept
from harness.trees import RandomTree, acl, assert_same, describe

pytestmark = pytest.mark.root


def grow(root, seed, for_gnu_tar=False):
    """GNU tar can extract neither a socket nor a path that is longer than PATH_MAX."""
    tree = RandomTree(root, seed)
    tree.grow(100)
    with open(root / "holes", "wb") as file:
        for island in range(1, 31):
            file.seek(island * MIB // 8)
            file.write(b"island")
    os.truncate(root / "holes", 4 * MIB)
    (root / "owned").write_text("by a large id, before 1970")
    os.chown(root / "owned", 4_000_000_000, 3_000_000)
    os.utime(root / "owned", ns=(0, -1_250_000_000))
    os.setxattr(root / "owned", b"user.a=b%25\xff", b"\0\n\xfe")
    os.setxattr(root / "owned", "system.posix_acl_access", acl(54321, 6))
    os.mknod(root / "socket", stat.S_IFSOCK | 0o640)
    if for_gnu_tar:
        subprocess.run(["find", root, "-type", "s", "-delete"], check=True)
    else:
        tree.grow_past_path_max()
    return describe(root)


def assert_has_holes(root):
    assert (root / "holes").stat().st_blocks * 512 < MIB


@pytest.mark.parametrize("seed", range(int(os.environ.get("TREE_SEEDS", 1))))
def test_export_piped_into_import_on_a_second_store(offline, site, api, seed):
    volume = offline.driver.create(size=256 * MIB)
    with offline.files(volume) as folder:
        expected = grow(folder, seed)
        with subprocess.Popen([orlop_binary(), "volume", "export", volume, "--socket",
                               offline.orlop.socket], stdout=subprocess.PIPE) as export:
            site.volume("import", "-", f"{api.namespace}/copy", stdin=export.stdout)
        assert export.returncode == 0
    with site.files(site.volume_of("copy")) as folder:
        assert_same(expected, describe(folder))
        assert_has_holes(folder)
    assert offline.volumes() == [volume]


@pytest.mark.parametrize("flags", [FAITHFUL, FAITHFUL[:-1]], ids=["acls", "xattrs-alone"])
def test_gnu_tar_extracts_our_archive_exactly(offline, tmp_path, flags):
    volume = offline.driver.create(size=256 * MIB)
    with offline.files(volume) as folder:
        expected = grow(folder, 2, for_gnu_tar=True)
    gnu_tar("-xzp", *flags, "-C", tmp_path, input=offline.export("volume", volume))
    assert_same(expected, describe(tmp_path))
    assert_has_holes(tmp_path)


def test_we_read_gnu_tars_formats(site, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    grow(source, 3, for_gnu_tar=True)
    pax = gnu_tar("-cS", "--format=pax", *FAITHFUL, "-C", source, ".")
    two_members = gzip.compress(pax[:5000], 1) + gzip.compress(pax[5000:], 1) + bytes(100)
    plain = gnu_tar("-cS", "--format=gnu", "-C", source, ".")
    for name, archive, flags in (("pax", two_members, ("-z", *FAITHFUL)), ("gnu", plain, ())):
        # Its archives lack some things, such as links between FIFOs, so its extraction is the
        # measure.
        (tmp_path / name).mkdir()
        gnu_tar("-xp", "--numeric-owner", *flags, "-C", tmp_path / name, input=archive)
        with site.files(site.take_in(archive, name, "--size", "256Mi")["id"]) as folder:
            assert_same(describe(tmp_path / name), describe(folder))
            assert_has_holes(folder)


def test_a_file_larger_than_ustar_allows(site, tmp_path):
    volume = site.driver.create()
    with site.files(volume) as folder, open(folder / "large", "wb") as file:
        os.pwrite(file.fileno(), b"end", 9 << 30)
    gnu_tar("-xz", "-C", tmp_path, input=site.export("volume", volume))
    made = site.take_in(gnu_tar("-cS", "-C", tmp_path, "large"), "large", "--size=1Mi")
    with site.files(made["id"]) as folder, open(folder / "large", "rb") as file:
        assert os.pread(file.fileno(), 100, (9 << 30) - 1) == b"\0end"


def test_ustar_prefixes_text_acls_and_entries_in_any_order(site, tmp_path):
    deep = tmp_path / ("a" * 90) / ("b" * 60)
    deep.mkdir(parents=True)
    (deep / "file").write_text("deep")
    os.setxattr(deep, "system.posix_acl_default", acl(54321, 5))
    os.utime(deep, (1000, 1000))
    (tmp_path / "twice").touch()
    names = [deep.relative_to(tmp_path), "twice", deep.relative_to(tmp_path) / "file", "twice", "."]
    for name, flags in (("ustar", ["--format=ustar"]), ("acls", ["--format=pax", "--acls"])):
        archive = gnu_tar("-c", *flags, "--no-recursion", "-C", tmp_path, *names)
        with site.files(site.take_in(archive, name, "--size", "1Mi")["id"]) as folder:
            assert (folder / names[2]).read_text() == "deep"
            assert (folder / names[0]).stat().st_mtime == 1000
            if name == "acls":
                assert os.getxattr(folder / names[0], "system.posix_acl_default") == acl(54321, 5)
                assert os.listxattr(folder / names[2]) == []


def test_the_archive_carries_the_claim(site, api, immediate_class, tmp_path):
    StorageNode(api, site.orlop)
    api.create(objects.claim("db", immediate_class, "48Mi", "ReadWriteOncePod", labels={"a": "b"}))
    volume = site.volume_of("db")
    with site.files(volume) as folder:
        (folder / "file").write_text("rows")
    site.driver.snapshot(volume)
    archive = tmp_path / "db.tar.gz"
    site.export("snapshot", f"{api.namespace}/db", "-o", archive)
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600 and os.listdir(tmp_path) == [archive.name]

    taken = site.volume("import", archive, check=False)
    assert taken.returncode == 1 and "import under another NAMESPACE/CLAIM" in taken.stderr
    assert site.volumes() == [volume]
    api.delete(CLAIM, "db")
    api.wait_gone(PV, volume)
    site.volume("import", archive)

    claim = api.get(CLAIM, "db")
    assert claim["status"]["phase"] == "Bound" and claim["metadata"]["labels"] == {"a": "b"}
    assert claim["spec"]["storageClassName"] == immediate_class
    assert claim["spec"]["accessModes"] == ["ReadWriteOncePod"]
    assert claim["status"]["capacity"] == {"storage": "48Mi"}
    with site.files(site.volume_of("db")) as folder:
        assert (folder / "file").read_text() == "rows"
    # It is reclaimed like any other.
    imported = site.volume_of("db")
    api.delete(CLAIM, "db")
    api.wait_gone(PV, imported)
    assert site.volumes() == []


def annotations_of(api, claim):
    return {key: value for key, value in api.get(CLAIM, claim)["metadata"]["annotations"].items()
            if not key.startswith("pv.kubernetes.io/")}


def test_the_archive_carries_the_claims_annotations(site, api, immediate_class):
    StorageNode(api, site.orlop)
    annotations = {"meta.helm.sh/release-name": "shop", "schedule.orlop/keep": "3",
                   "meta.helm.sh/release-namespace": api.namespace,
                   "argocd.argoproj.io/tracking-id": "shop:/PersistentVolumeClaim:shop/db"}
    api.create(objects.claim("db", immediate_class, annotations=annotations | {"big": "x" * 99999}))
    volume = site.volume_of("db")
    archive = site.export("volume", volume)
    api.delete(CLAIM, "db")
    api.wait_gone(PV, volume)
    result = site.volume("import", "-", "--json", input=archive, text=False)
    assert annotations_of(api, "db") == annotations
    assert json.loads(result.stdout)["annotationsOmitted"] and b"too large" in result.stderr


def test_annotations_of_another_claim_or_a_forged_manifest_are_filtered(site, api):
    claim = {"namespace": "old", "name": "db", "annotations": {
        "note": "kept", "meta.helm.sh/release-namespace": "old", "not-text": 1,
        "argocd.argoproj.io/tracking-id": "shop:/PersistentVolumeClaim:old/db",
        "kubectl.kubernetes.io/last-applied-configuration": "{}",
        "volume.beta.kubernetes.io/storage-class": "other", objects.SELECTED_NODE: "elsewhere",
        f"{objects.DRIVER}/recovery": "start-empty"}}
    manifest = json.dumps({"orlop": 1, "bytes": MIB, "claim": claim})
    assert "annotationsOmitted" not in site.take_in(archive_of(comment=manifest), "db")
    assert annotations_of(api, "db") == {"note": "kept",
                                         "meta.helm.sh/release-namespace": api.namespace}


def test_a_folder_becomes_a_claim_of_either_type(site, tmp_path):
    expected = grow(tmp_path, 4)
    for class_name in ("orlop", "orlop-image"):
        made = site.take_in(tmp_path, class_name, "--class", class_name)
        assert_same(expected, site.describe(made["id"]))


@pytest.mark.parametrize("fs_type, size", [("ext4", 64), ("xfs", 320)])
def test_an_image_travels_as_its_files(site, fs_type, size):
    if fs_type not in open("/proc/filesystems").read():
        pytest.skip(f"this kernel has no {fs_type}")
    volume = site.driver.create(size=size * MIB, parameters=IMAGE, fs_type=fs_type)
    assert gnu_tar("-tz", input=site.export("volume", volume)) == b""
    with site.files(volume, fs_type=fs_type) as folder:
        expected = grow(folder, 5)
    sources = {"volume": volume, "snapshot": site.driver.snapshot(volume)}
    for (kind, name), class_name in zip(sources.items(), ("orlop", "orlop-image")):
        made = site.take_in(site.export(kind, name), kind, "--class", class_name)
        assert_same(expected, site.describe(made["id"]))
    wait_swept(site.orlop)
    assert loop_devices(site.orlop) == []


def test_a_snapshot_whose_journal_needs_replay_is_read_whole_and_left_unchanged(offline):
    volume = offline.driver.create(size=32 * MIB, parameters=IMAGE)
    with offline.files(volume) as folder:
        with open(folder / "file", "w") as file:
            file.write("in the journal")
            file.flush()
            os.fsync(file.fileno())
        # Best effort freezes nothing, and so copies the image as a power cut would leave it.
        snapshot = offline.driver.snapshot(volume, parameters={"consistency": "best-effort"})
    image = offline.orlop.state_dir / "snapshots" / snapshot / "data"
    before = image.read_bytes()
    archive = offline.export("snapshot", snapshot)
    assert gnu_tar("-xzO", "./file", input=archive) == b"in the journal"
    assert image.read_bytes() == before


def test_a_raw_block_volume_travels_as_one_sparse_file(site, api, tmp_path):
    volume = site.driver.create(size=8 * MIB, block=True)
    with site.files(volume, block=True) as device, open(device, "r+b") as disk:
        disk.seek(3 * MIB + 7)
        disk.write(os.urandom(70000))
        disk.seek(0)
        expected = disk.read()
    archive = site.export("volume", volume)
    gnu_tar("-xz", "-C", tmp_path, input=archive)
    assert (tmp_path / "disk.img").read_bytes() == expected

    foreign = gnu_tar("-cS", "-C", tmp_path, ".")
    for name, source, flags in (("ours", archive, []), ("gnu", foreign, ["--block", "--size=8Mi"])):
        with site.files(site.take_in(source, name, *flags)["id"], block=True) as device:
            assert device.read_bytes() == expected
        assert api.get(CLAIM, name)["spec"]["volumeMode"] == "Block"
