"""Backups to S3 under the real orlop.service, and a dead box that comes back on a new one.

The tests share the old box, and the last one destroys it.
"""

import contextlib
import hashlib
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from busy_volume import WORKLOADS, WORKLOADS_IN_GUEST
from test_postgresql_groups import CHECK, LEDGER, compare

from harness import guest_store, objects
from harness.backup_targets import new_repository
from harness.control_plane import ControlPlane
from harness.guest import TIMEOUT, USER, Guest, pod
from harness.guest_store import STATE_DIR, data_of
from harness.restic import Restic
from harness.wait import wait_for

MIB = 1 << 20
RESERVE_MIB = 16
UPLOAD_MIB = 8
CLAIMS = ["bank/data", "bank/wal", "shop/uploads"]
HELM = {"labels": {"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "shop",
                   "helm.sh/chart": "shop-1.2.3"},
        "annotations": {"meta.helm.sh/release-name": "shop", "helm.sh/resource-policy": "keep",
                        "meta.helm.sh/release-namespace": "shop"}}
LIST_FILES = ("cd /uploads; find . -type f | sort | xargs stat -c '%n %u %Y'; "
              "find . -type f | sort | xargs sha256sum")

# The daemon gets its secrets only from systemd.
CREDENTIALS = """[Service]
LoadCredential=backup-password:/root/password
LoadCredential=backup-credentials:/root/credentials
"""


def manifests():
    """The application, by "KIND/NAME"."""
    server = pod("postgres", ["data", "wal"], f"exec {WORKLOADS_IN_GUEST}/bank_service.sh",
                 programs=True, spec={"restartPolicy": "Never"}, namespace="bank")
    server["spec"]["volumes"].append({"name": "ledger", "hostPath": {"path": LEDGER}})
    server["spec"]["containers"][0]["volumeMounts"].append(
        {"name": "ledger", "mountPath": "/ledger"})
    return {f"{obj['kind']}/{objects.name_of(obj)}": obj for obj in (
        *({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
          for name in ("bank", "shop")),
        # An emulated machine may need a long pause.
        *(objects.storage_class(f"bank-{kind}", "WaitForFirstConsumer",
                                parameters={"type": kind, "maxPause": "2m"})
          for kind in ("directory", "image")),
        *(objects.claim(name, f"bank-{kind}", "64Mi", namespace="bank",
                        annotations={"schedule.orlop/group": "postgres"})
          for name, kind in (("data", "directory"), ("wal", "image"))),
        objects.claim("uploads", size="32Mi", namespace="shop", **HELM),
        server, pod("web", ["uploads"], namespace="shop"))}


def deploy(guest, *names):
    """Applies some of the manifests, or all. The shop's go as Helm 4 sends them."""
    guest.sh(f"install -d -o {USER} {LEDGER}")
    for name, obj in manifests().items():
        if names and name not in names:
            continue
        api = guest.control_plane.api(obj["metadata"].get("namespace", "default"))
        if obj["kind"] == "Pod":
            wait_for("the service account", lambda: api.get("ServiceAccount", "default"))
        if api.namespace == "shop":
            api.apply(obj, manager="helm", force=False)
        else:
            api.kubectl("apply", "--filename=-", input=json.dumps(obj))


@contextlib.contextmanager
def new_box(repository, node_name, **options):
    """A node and its own cluster. What it takes to reach the repository lies in /root."""
    files = {"/root/password": repository.password_file, "/root/ca.crt": repository.ca_file,
             "/root/credentials": repository.credentials_file,
             **{f"{WORKLOADS_IN_GUEST}/{path.name}": path for path in WORKLOADS.glob("bank*")}}
    with ControlPlane() as control_plane, Guest(
            control_plane, files=files, node_name=node_name, forwards=[repository.guest_forward],
            **options) as guest:
        guest.wait_orlop_healthy()
        yield guest


def write_config(guest, repository, scheduled, **settings):
    """Without `scheduled`, the window is hours away and only commands back up."""
    if not scheduled:
        hour = time.gmtime().tm_hour
        settings["window"] = f"{(hour + 12) % 24:02}:00-{(hour + 13) % 24:02}:00"
    guest.write("/etc/orlop/config.d/backup.yaml", yaml.safe_dump({
        "reserve": f"{RESERVE_MIB}Mi",
        "backup": {"repository": repository.guest_address, "passwordFile": "backup-password",
                   "credentialsFile": "backup-credentials", "caFile": "/root/ca.crt",
                   "interval": "15m", **settings}}))
    guest.run("sync", "/etc/orlop/config.d/backup.yaml", "/etc/orlop/config.d")


def configure(guest, repository, scheduled, **settings):
    write_config(guest, repository, scheduled, **settings)
    guest.run("systemctl", "restart", "orlop")


def wait_protected(guest, claims):
    """Waits until the schedule has backed up the claims, and has pruned and checked."""
    def protected():
        backup = json.loads(guest.run("orlop", "status", "--json", check=False).stdout)["backup"]
        assert {claim["claim"]: claim["state"] for claim in backup["claims"]} == dict.fromkeys(
            claims, "Protected"), backup
        return not backup["running"] and backup

    backup = wait_for("a scheduled backup", protected, TIMEOUT / 2, interval=2)
    assert backup["unprotected"] == [] and backup["checkAgeSeconds"] is not None
    guest.run("orlop", "status", "--wait", "60s")
    return backup


def random_file(run, path, mib):
    """Writes it with run(script), and returns its SHA-256."""
    return run(f"head -c {mib * MIB} /dev/urandom >{path}; sync; sha256sum {path}").split()[0]


def digest_in(repository, backup, path):
    """The SHA-256 of a backup's file, as stock restic reads it."""
    content = Restic(repository).run("dump", backup["id"], f"/{backup['claim']}/{path}", text=False)
    return hashlib.sha256(content.stdout).hexdigest()


def ledger_of(guest):
    """The acknowledged commits, once the load has added some."""
    def rows():
        return guest.read(f"{LEDGER}/commits").decode().split("\n")[:-1]

    before = len(wait_for("the first commit", rows, TIMEOUT / 2, interval=2))
    return wait_for("the load to go on", lambda: len(now := rows()) > before + 10 and now,
                    TIMEOUT / 4, interval=1)


@pytest.fixture(scope="module")
def repository():
    return new_repository("s3")


@pytest.fixture(scope="module")
def old_box():
    """An ExitStack. Closing it destroys the guest, its disks and its cluster."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def guest(old_box, repository):
    guest = old_box.enter_context(new_box(repository, "edge", disks=[1024]))
    guest.write("/etc/systemd/system/orlop.service.d/backup.conf", CREDENTIALS)
    write_config(guest, repository, scheduled=False)
    guest_store.make_store(guest, "ext4")
    return guest


def test_a_backup_goes_on_after_a_power_cut(guest, repository, api):
    api.create(objects.claim("bulk", size="32Mi", node=guest.node_name))
    digest = random_file(guest.sh, f"{data_of(api, 'bulk')}/file", 14)
    others = set(repository.files("data/"))
    snapshots = repository.files("snapshots/")
    configure(guest, repository, scheduled=True, bandwidth="256Ki")
    write_config(guest, repository, scheduled=True)  # for the next boot

    def packs():
        return set(repository.files("data/")) - others

    first = wait_for("a pack", packs, TIMEOUT / 2, interval=1)
    guest.cut_power()
    assert repository.files("locks/") and repository.files("snapshots/") == snapshots

    guest.boot()
    wait_protected(guest, [f"{api.namespace}/bulk"])
    configure(guest, repository, scheduled=False)
    assert repository.files("locks/") == {}
    # If its data had been sent again, no backup would need it.
    guest.orlop_json("backup", "prune")
    assert first <= packs()
    backup, = guest.orlop_json("backup", "list", f"{api.namespace}/bulk")["backups"]
    assert digest_in(repository, backup, "file") == digest


def test_an_image_without_room_is_read_in_place_and_holds_up_no_pod(
        guest, repository, api, cleanup):
    def in_pod(script):
        return guest.exec(api, "app", script).stdout

    def back_up(*flags):
        result = guest.run("orlop", "backup", "run", f"{api.namespace}/archive", "--json", *flags,
                           check=False)
        assert result.stdout, result.stderr
        return json.loads(result.stdout)["items"][0]

    guest.run("orlop", "backup", "init")
    api.create(objects.claim("archive", "orlop-image", "64Mi"))
    api.create(pod("app", ["archive"]))
    digests = {"old": random_file(in_pod, "/archive/old", 4)}
    free = int(guest.sh(f"df --output=avail -B1 {STATE_DIR}").split()[1])
    cleanup.callback(guest.run, "rm", "-f", f"{STATE_DIR}/filler")
    guest.run("fallocate", "--length", free - (RESERVE_MIB + 2) * MIB, f"{STATE_DIR}/filler")

    item = back_up()
    assert item["result"] == "BackedUp" and item["backup"]["consistency"] == "in-place", item
    assert digest_in(repository, item["backup"], "old") == digests["old"]

    # At this rate the file takes longer than the pod may.
    digests["new"] = random_file(in_pod, "/archive/new", 8)
    threads = ThreadPoolExecutor()
    cleanup.callback(threads.shutdown, wait=False)
    slow = threads.submit(back_up, "--bandwidth", "16Ki")
    wait_for("the file to be read", lambda: slow.done() or guest.sh(
        "ls -l /proc/[0-9]*/fd | grep '/new$'", check=False), TIMEOUT / 4, interval=2)
    started = time.monotonic()
    api.delete("Pod", "app")
    api.wait_gone("Pod", "app", timeout=TIMEOUT / 2)
    item = slow.result(TIMEOUT / 4)
    print(f"\nthe pod and the backup ended within {time.monotonic() - started:.0f} s")
    assert item["result"] == "Failed" and "a pod was started or stopped" in item["message"], item
    wait_for("the image to be let go", lambda: guest.sh("losetup --all") == "", TIMEOUT / 4)

    item = back_up()
    assert item["result"] == "BackedUp" and item["backup"]["consistency"] == "in-place", item
    assert {name: digest_in(repository, item["backup"], name) for name in digests} == digests


def back_up_by_schedule(guest, repository):
    """Returns the backups by claim, and how many rows had been committed before."""
    committed = len(ledger_of(guest))
    configure(guest, repository, scheduled=True)
    status = wait_protected(guest, CLAIMS)
    assert {claim["consistency"] for claim in status["claims"]} == {"snapshot"}
    named = re.search(r"Backups +ok +Protected +backed up: (.*)", guest.sh("orlop status"))
    assert sorted(named[1].split(", ")) == CLAIMS
    configure(guest, repository, scheduled=False)
    backups = {backup["claim"]: backup for backup in sorted(
        guest.orlop_json("backup", "list")["backups"], key=lambda backup: backup["time"],
        reverse=True) if backup["claim"] in CLAIMS}
    log = guest.journal("orlop")
    for claim in CLAIMS:
        assert f"backed up {claim} as {backups[claim]['id'][:8]}" in log
    for secret in (repository.password_file.read_text().strip(), repository.server.secret):
        assert secret not in log
    return backups, committed


def back_up_by_hand(guest):
    """The same, for a backup that sends only what has changed."""
    committed = len(ledger_of(guest))
    result = guest.orlop_json("backup", "run", "--all")
    assert {item["claim"]: (item["result"], item["backup"]["consistency"])
            for item in result["items"]} == dict.fromkeys(CLAIMS, ("BackedUp", "snapshot"))
    print(f"the second backup: {result['traffic']}")
    assert result["traffic"]["sentBytes"] < UPLOAD_MIB * MIB / 2
    return {item["claim"]: item["backup"] for item in result["items"]}, committed


def restore(guest, repository, *args):
    """Returns the items that were restored, by claim."""
    items = guest.orlop_json(
        "backup", "restore", *args, "--yes", "--repository", repository.guest_address,
        "--password-file", "/root/password", "--credentials-file", "/root/credentials",
        "--ca-file", "/root/ca.crt")["items"]
    return {item["claim"]: item for item in items if item["result"] == "Restored"}


def bring_back(guest, repository, backups, committed, ledger, uploads):
    bank, shop = guest.control_plane.api("bank"), guest.control_plane.api("shop")
    # These wait already. The pod must not get an empty WAL once its other claim is there.
    deploy(guest, "Namespace/bank", "PersistentVolumeClaim/wal", "Pod/postgres")
    pending = bank.get("PersistentVolumeClaim", "wal")
    assert pending["status"]["phase"] == "Pending"

    started = time.monotonic()
    restored = restore(guest, repository, "--all")
    print(f"the restore took {time.monotonic() - started:.0f} s")
    assert {claim: item["backup"]["id"] for claim, item in restored.items()} == {
        claim: backup["id"] for claim, backup in backups.items()}
    assert bank.wait_bound("wal")["metadata"]["uid"] == pending["metadata"]["uid"]
    # Helm takes over only what has these.
    metadata = shop.wait_bound("uploads")["metadata"]
    assert metadata["labels"] == HELM["labels"]
    assert HELM["annotations"].items() <= metadata["annotations"].items()

    deploy(guest)
    assert guest.exec(shop, "web", LIST_FILES).stdout == uploads
    next_row = ledger_of(guest)[0]
    verdict = compare(guest.read(f"{LEDGER}/found").decode(), ledger, committed)
    print(f"the second backup: {committed} rows committed before, {verdict.rows} restored")
    assert verdict.fault is None and next_row.startswith(f"{verdict.rows + 1}|")
    assert "automatic recovery in progress" in guest.pod_log(bank, "postgres")
    guest.exec(bank, "postgres", "/usr/lib/postgresql/15/bin/pg_amcheck --host=/tmp "
               "--heapallindexed --parent-check postgres")
    assert restore(guest, repository, "--all") == {}
    bank.delete("Pod", "postgres")


def check_earlier(guest, repository, backups, committed, ledger):
    """Restores the database beside the one that exists, and has PostgreSQL recover it."""
    paths = []
    for name in ("data", "wal"):
        restore(guest, repository, f"bank/{name}", "--id", backups[f"bank/{name}"]["id"],
                "--claim", f"bank/earlier-{name}")
        paths.append(data_of(guest.control_plane.api("bank"), f"earlier-{name}"))
    verdict = compare(guest.sh(f"mkdir -p /data /wal\n{CHECK}", *paths), ledger, committed)
    print(f"the first backup: {committed} rows committed before, {verdict.rows} restored")
    assert verdict.fault is None


def test_a_dead_box_comes_back_with_every_row(guest, old_box, repository, cleanup, diagnostics):
    def in_shop(script):
        return guest.exec(guest.control_plane.api("shop"), "web", script).stdout

    def watch(node):
        diagnostics[:] = [
            (node.node_name, node.report),
            ("PostgreSQL", lambda: node.pod_log(node.control_plane.api("bank"), "postgres"))]

    watch(guest)
    deploy(guest)
    random_file(in_shop, "/uploads/video", UPLOAD_MIB)
    in_shop("mkdir /uploads/pages; echo draft >/uploads/pages/index; echo old >/uploads/gone")
    first = back_up_by_schedule(guest, repository)
    in_shop("echo final >/uploads/pages/index; rm /uploads/gone")
    uploads = in_shop(LIST_FILES)
    second = back_up_by_hand(guest)
    ledger = ledger_of(guest)

    old_box.close()
    assert not guest.directory.exists() and not guest.control_plane.directory.exists()
    diagnostics.clear()
    Restic(repository).check()

    spare = cleanup.enter_context(new_box(repository, "spare"))
    watch(spare)
    bring_back(spare, repository, *second, ledger, uploads)
    check_earlier(spare, repository, *first, ledger)
