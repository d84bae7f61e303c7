"""Which backup a restore takes, and where it puts it."""

import os
from datetime import datetime, timedelta, timezone

import pytest

from harness.restic import Restic
from harness.restores import data_of, restore, results, text_of
from harness.storage_node import CLAIM
from harness.stores import IMAGE, MIB

pytestmark = pytest.mark.root


@pytest.fixture
def box(make_box, forged):
    return make_box(forged)


def plan(box, *args):
    """The id of each claim's backup, or None if it is left out."""
    return {item["claim"]: item["backup"]["id"] if item["result"] == "WouldCreate" else None
            for item in box.json("restore", *args, "--dry-run")["items"]}


def day(number, time="12:00:00"):
    return f"2026-03-{number:02}T{time}Z"


def test_times_ids_namespaces_and_deleted_claims(box, forged):
    def add(key, time, **tags):
        return forged.claim(key, [], time=time, tags=tags)

    hour_ago = (datetime.now(timezone.utc) - timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    first, second = add("shop/db", day(1, "23:59:59.5")), add("shop/db", day(2, "14:00:00.5"))
    deleted = add("shop/old", day(1), sequence=50)
    mark = add("shop/old", day(1), sequence=50, gone=day(3))
    other = add("shop-2/db", day(1))
    add("late/db", hour_ago)
    # The clock was set back before this one.
    newest = add("shop/db", day(2, "15:00:00"), sequence=90)
    well_dated = add("shop/db", day(4), sequence=80)
    forged.make_read_only()

    assert plan(box, "--all", "--at", "2026-03-05") == {
        "shop/db": well_dated, "shop/old": None, "shop-2/db": other}
    assert plan(box, "--namespace", "shop") == {"shop/db": newest, "shop/old": mark}
    assert plan(box, "shop/old", "shop-2/db") == {"shop/old": mark, "shop-2/db": other}
    early = plan(box, "--all", "--at", "2026-03-01")
    assert early["shop/db"] == first and early["shop/old"] in (mark, deleted)
    assert plan(box, "shop/db", "--at", day(2, "14:00:00")) == {"shop/db": second}
    assert plan(box, "shop/db", "--at", day(2, "13:59:59")) == {"shop/db": first}
    assert plan(box, "late/db", "--at", "30m").keys() == {"late/db"}
    assert plan(box, "--id", first[:8]) == {"shop/db": first}
    assert plan(box, "--id", first, "--claim", "new/name") == {"new/name": first}
    for arguments, error in (
            (["late/db", "--at", "2h"], "that early"), (["shop/db", "shop/x"], "of shop/x"),
            (["--namespace", "sho"], "no backup of sho"), (["--id", first[:7]], "no backup")):
        assert error in box.refused("restore", *arguments, "--dry-run")
    for arguments in ([], ["--all", "shop/db"], ["--all", "--namespace", "shop"], ["shop"],
                      ["--all", "--size", "1Gi"], ["--all", "--claim", "a/b"],
                      ["shop/db", "--at", "noon"], ["shop/db", "--path", "a"],
                      ["shop/db", "--size", "big"], ["shop/db", "--claim", "../b"],
                      ["--id", first, "--at", "1h"], ["shop/db", "--to", "/proc/x", "--dry-run"]):
        assert box.backup("restore", *arguments, "--dry-run", check=False).returncode == 2


def test_several_stores_and_an_incomplete_group(box, forged):
    whole = {key: forged.claim(key, [], tags={"sequence": 1, "members": 2})
             for key in ("shop/db", "shop/log")}
    forged.claim("shop/db", [], tags={"sequence": 2, "members": 2})
    only = forged.claim("shop/db", [], store="second", tags={"members": 2, "node": "edge"})
    third = forged.claim("shop/db", [], store="third", tags={"node": "edge"})
    forged.make_read_only()

    for flags in ([], ["--from", "edge"], ["--from", "nobody"]):
        error = box.refused("restore", "--all", "--dry-run", *flags)
        assert all(word in error for word in ("--from", "old-store", "second", "third"))
    assert plan(box, "--all", "--from", "node-of-old-store") == whole
    assert plan(box, "--all", "--from", "third") == plan(box, "--id", third) == {"shop/db": third}
    item, = box.json("restore", "--all", "--from", "second", "--dry-run")["items"]
    assert item["backup"]["id"] == only and "incomplete" in item["message"]


def test_another_name_class_and_size_from_a_read_only_repository(box, forged, api):
    forged.claim("old/db", [forged.file("file", b"x" * 3 * MIB)], used_bytes=3 * MIB, description={
        "bytes": MIB, "claim": {"namespace": "old", "name": "db", "annotations": {
            "meta.helm.sh/release-namespace": "old", "argocd.argoproj.io/tracking-id": "db"}}})
    forged.make_read_only()

    def restored(name, *flags):
        restore(box, "old/db", "--claim", box.key(name), *flags)
        assert box.read(box.pv_of(name)) == "x" * 3 * MIB
        claim = api.get(CLAIM, name)
        return (claim["spec"]["storageClassName"],
                claim["spec"]["resources"]["requests"]["storage"],
                claim["status"]["capacity"]["storage"])

    image = box.new_class(parameters=IMAGE)
    assert restored("raised") == ("orlop", "1Mi", "64Mi")
    assert restored("image", "--class", image, "--size", "20Mi") == (image, "20Mi", "20Mi")
    annotations = api.get(CLAIM, "image")["metadata"]["annotations"]
    assert annotations["meta.helm.sh/release-namespace"] == api.namespace
    assert "argocd.argoproj.io/tracking-id" not in annotations
    for flags, error in ((["--size", "2Mi"], "larger --size"),
                         (["--class", "absent"], "no StorageClass"),
                         (["--class", box.new_class(provisioner="a.example.com")], "no StorageC")):
        assert error in box.refused("restore", "old/db", "--claim", box.key("x"), "--yes", *flags)
    assert len(box.on_disk("volumes")) == 2 and not api.find("Namespace", "old")


def test_plain_files_need_no_daemon(box, forged, tmp_path):
    forged.claim("shop/web", [forged.directory("uploads", [forged.file("logo", b"picture")])])
    forged.make_read_only()
    box.orlop.stop()
    out = tmp_path / "out"
    for flags, made, file in (([], "web", "web/uploads/logo"),
                              (["--path", "/uploads/"], "uploads", "uploads/logo"),
                              (["--path", "./uploads//logo"], "logo", "logo")):
        assert box.json("restore", "shop/web", "--to", out, *flags)["path"] == str(out / made)
        assert (out / file).read_text() == "picture"
    assert out.stat().st_mode & 0o777 == 0o700
    (out / "logo").write_text("mine")
    for path, error in (("uploads/logo", "exists already"), ("absent", 'no "absent"'),
                        ("../web_claim.json", 'no ".."'), ("uploads/logo/x", "no directory")):
        assert error in box.refused("restore", "shop/web", "--to", out, "--path", path)
    out.chmod(0o750)
    assert "0700" in box.refused("restore", "shop/web", "--to", out)
    assert sorted(os.listdir(out)) == ["logo", "uploads", "web"]
    assert (out / "logo").read_text() == "mine"


def test_what_restic_made_of_a_relative_path_a_dot_and_for_volsync(box, forged, tmp_path):
    source = tmp_path / "srv/data"
    (source / "data").mkdir(parents=True)
    (source / "data/file").write_text("inner")
    restic = Restic(forged)
    # VolSync backs up "." in /data. A directory of that name within it must stay one.
    as_volsync = restic.backup(".", cwd=source)
    tree = next(each["tree"] for each in restic.snapshots() if each["id"] == as_volsync)
    forged.snapshot([], "/data", "volsync", tree=tree)
    (source / "file").write_text("outer")
    backups = {"relative": restic.backup("srv/data", cwd=tmp_path),
               "upwards": restic.backup("../../data", cwd=source / "data"),
               "dot": restic.backup(".", cwd=source)}
    for name, backup in backups.items():
        assert results(restore(box, box.key(name), "--id", backup)) == {name: "Restored"}
        assert text_of(box, name) == "outer"
    restore(box, box.key("volsync"), "--from", "volsync")
    assert os.listdir(data_of(box, "volsync")) == ["data"]
    assert (data_of(box, "volsync") / "data/file").read_text() == "inner"

    unnamed = box.backup("restore", "--all", "--from", "volsync", "--yes", check=False)
    assert unnamed.returncode == 2 and "NAMESPACE/CLAIM" in unnamed.stderr
    assert forged.files("locks/") == {}


def test_another_programs_path_is_never_guessed(box, forged, api):
    web = forged.snapshot([], "/srv/web", time=day(1))
    forged.snapshot([], "/srv/db", time=day(2))
    for path in ("/live/cache", "/test/cache"):
        forged.snapshot([], path, time=day(3))
    # Its size is that of one file, however many names that has.
    links = [forged.file(f"{n}", b"x" * MIB, links=99, inode=7) for n in range(99)]
    forged.snapshot(links, "/srv/links", time=day(3))
    forged.make_read_only()

    assert plan(box, "shop/web") == {"shop/web": web}
    for arguments, error in ((["shop/cache"], "several paths"), (["shop/other"], "several paths"),
                             (["shop/db", "--at", day(1)], "that early"),
                             (["shop/web", "shop/db"], "one at a time")):
        assert error in box.refused("restore", *arguments, "--dry-run")
    restore(box, box.key("links"), "--size", "2Mi")
    assert (data_of(box, "links") / "0").stat().st_nlink == 99
