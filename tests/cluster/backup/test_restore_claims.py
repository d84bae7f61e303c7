"""What a restore makes in the cluster, what it fills, and what it leaves alone."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from harness import objects
from harness.api_proxy import ApiProxy
from harness.backup_targets import new_repository
from harness.backups import CONFIG, Box
from harness.paths import orlop_binary
from harness.process import Process
from harness.recovery import RECOVERY, lose
from harness.restores import assert_has_only, class_to_be_made, data_of, restore, results, text_of
from harness.storage_node import CLAIM, PV
from harness.stores import IMAGE, MIB, fill
from harness.wait import wait_for

pytestmark = pytest.mark.root


@pytest.fixture
def box(make_box, forged):
    return make_box(forged)


@pytest.fixture
def terminal():
    """The descriptor to type into, and the one that a command reads."""
    ends = pty.openpty()
    yield ends
    for end in ends:
        os.close(end)


def add_backup(box, claim, **description):
    box.repository.claim(box.key(claim), [box.repository.file("file", f"in {claim}".encode())],
                         description)


def annotations_of(api, claim):
    return api.get(CLAIM, claim)["metadata"].get("annotations", {})


def test_one_command_rebuilds_an_empty_box_and_cluster(make_box, make_control_plane, make_orlop,
                                                       api):
    old = make_box(new_repository("directory"))
    old.backup("init")
    plain, image = objects.unique_name("plain"), objects.unique_name("image")
    classes = [
        objects.storage_class(plain, "WaitForFirstConsumer", "Retain", expandable=False,
                              mount_options=["noatime"], annotations={"schedule.orlop/keep": "3"}),
        objects.storage_class(image, parameters=IMAGE | {"csi.storage.k8s.io/fstype": "ext4"})]
    # Helm takes over an object that has these three.
    helm = {"labels": {"app": "shop", "app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"meta.helm.sh/release-name": "shop",
                            "meta.helm.sh/release-namespace": api.namespace}}
    claims = {"web": objects.claim("web", plain, "1500k", "ReadWriteMany", **helm),
              "db": objects.claim("db", image, "20M", "ReadWriteOncePod"),
              "disk": objects.claim("disk", image, "10Mi", mode="Block")}
    for each in classes:
        api.create(each)
    for name, claim in claims.items():
        api.create(claim)
        api.patch(CLAIM, name, {"metadata": {"annotations": {objects.SELECTED_NODE: old.name}}})
    for name in ("web", "db"):
        old.write(old.pv_of(name), f"in {name}")
    with old.files("disk", block=True) as device, open(device, "r+b") as disk:
        disk.write(b"in disk")
    wait_for("all three to be backed up", lambda: len(old.run_all()) == 3)

    cluster = make_control_plane()
    new_api = cluster.api(api.namespace)
    new = Box(new_api, make_orlop(cluster, config=CONFIG | {"apply": True}), old.repository)
    plan = new.json("restore", "--all", "--dry-run")["items"]
    assert [(item["result"], item["makesNamespace"], item["makesClass"]) for item in plan] == [
        ("WouldCreate", True, True)] * 3
    assert not new_api.find("Namespace", api.namespace) and not new_api.find("StorageClass", plain)

    assert results(restore(new, "--all")) == dict.fromkeys(claims, "Restored")
    for each in classes:
        made = new_api.get("StorageClass", objects.name_of(each))
        assert made["metadata"].get("annotations") == each["metadata"].get("annotations")
        assert made | {"metadata": None} == each | {"metadata": None}
    for name, claim in claims.items():
        made = new_api.get(CLAIM, name)
        assert made["status"]["phase"] == "Bound" and claim["spec"].items() <= made["spec"].items()
    web = new_api.get(CLAIM, "web")["metadata"]
    assert web["labels"] == helm["labels"]
    assert helm["annotations"].items() <= web["annotations"].items()
    assert objects.SELECTED_NODE not in web["annotations"]
    assert new.pv_of("web")["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert new.pv_of("web")["spec"]["mountOptions"] == ["noatime"]
    assert [new.read(new.pv_of(name)) for name in ("web", "db")] == ["in web", "in db"]
    with new.files("disk", block=True) as device:
        assert device.read_bytes().rstrip(b"\0") == b"in disk"

    manifests = [*classes, *claims.values()]
    for each in manifests:
        new_api.apply(each, manager="helm", force=False)
    new_api.kubectl("apply", "-f", "-", input="\n".join(map(json.dumps, manifests)))
    assert results(restore(new, "--all")) == dict.fromkeys(claims, "Unchanged")
    assert_has_only(new, *claims)


def test_a_claim_comes_back_with_its_own_request(make_box, api):
    box = make_box(new_repository("directory"))
    box.backup("init")
    # Its volume is rounded up to whole blocks.
    options = {"storage_class": box.new_class(parameters=IMAGE), "size": "10M", "mode": "Block"}
    box.new_claim("disk", **options)
    box.run_all()
    restore(box, box.key("disk"), "--claim", box.key("copy"))
    api.kubectl("apply", "-f", "-", input=json.dumps(objects.claim("copy", **options)))


def test_a_full_volume_fits_again(make_box):
    box = make_box(new_repository("directory"))
    box.backup("init")
    image = box.new_class(parameters=IMAGE)
    box.new_claim("image", storage_class=image)
    box.new_claim("plain")
    sizes = {}
    for name in ("image", "plain"):
        with box.files(name) as directory:
            for number in range(300):
                (directory / f"{number}").write_text("small")
            sizes[name] = fill(directory / "file", 14 * MIB if name == "plain" else 99 * MIB)
    box.run_all()
    for name, size in sizes.items():
        restore(box, box.key(name), "--claim", box.key(f"{name}-copy"), "--class", image)
        with box.files(f"{name}-copy") as directory:
            assert (directory / "file").stat().st_size == size


def test_it_shows_its_plan_and_asks(box, api, terminal):
    name = class_to_be_made(api, objects.unique_name("class"))
    add_backup(box, "data", **{"class": name})
    add_backup(box, "waiting", **{"class": name})
    waiting = api.create(objects.claim("waiting", name))
    keyboard, its_end = terminal

    def answer(text):
        os.write(keyboard, text)
        return box.backup("restore", "--all", stdin=its_end, check=False)

    dry = box.backup("restore", "--all", "--dry-run", "--yes")
    unasked, declined = box.backup("restore", "--all", check=False), answer(b"\n")
    assert unasked.returncode == 2 and "--yes" in unasked.stderr
    assert declined.returncode == 1 and "Go ahead?" in declined.stderr
    for result in (dry, unasked, declined):
        assert all(word in result.stdout for word in ("WouldCreate", "WouldFill", f"{name} (new)"))
    assert [each["metadata"] for each in api.list(CLAIM)] == [waiting["metadata"]]
    assert not api.find("StorageClass", name) and box.on_disk("volumes") == []
    assert box.repository.files("locks/") == {}

    assert answer(b"y\n").returncode == 0
    assert_has_only(box, "data", "waiting")
    assert "Unchanged" in box.backup("restore", "--all").stdout


def test_an_interrupt_at_the_question_ends_it(box, terminal):
    add_backup(box, "data")
    with subprocess.Popen([orlop_binary(), *box.arguments("restore", "--all")], stdin=terminal[1],
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as asking:
        try:
            assert b"replaces nothing" in asking.stderr.readline()
            wait_for("it to wait", lambda: ") S " in Path(f"/proc/{asking.pid}/stat").read_text())
            asking.send_signal(signal.SIGINT)
            assert asking.wait(20) == 1
        finally:
            asking.kill()
    assert box.repository.files("locks/") == {}
    assert_has_only(box)


def test_pending_claims_are_filled_and_get_no_empty_volume(box, api):
    missing = class_to_be_made(api, objects.unique_name("missing"))
    other = box.new_class(binding="WaitForFirstConsumer", parameters=IMAGE)
    theirs = box.new_class(provisioner="other.example.com")
    # As soon as the class exists, Orlop would provision any of these that is not held.
    eager = {"storage_class": missing, "node": box.name}
    filled = {"a-first": eager, "z-last": eager, "consumer": {}, "larger": {"size": "40Mi"},
              "smaller": {"size": "1Mi"}, "sourced": {"from_snapshot": "gone", "node": box.name},
              "other-class": {"storage_class": other, "access": "ReadWriteOncePod"}}
    held = {"damaged": eager, "undescribed": eager, "block": eager | {"mode": "Block"},
            "no-class": {"storage_class": "absent"}}
    left = {"empty": {"annotations": {RECOVERY: "start-empty"}},
            "theirs": {"storage_class": theirs}}
    for name, options in (filled | held | left).items():
        api.create(objects.claim(name, **options))
        add_backup(box, name, **{"class": missing, "orlop": 2 if name == "undescribed" else 1},
                   classSpec={"volumeBindingMode": "Immediate"})
    box.repository.damage(b"in damaged")

    items = restore(box, "--all", status=1)
    assert results(items) == (dict.fromkeys(filled, "Restored")
                              | dict.fromkeys(held | left, "Failed"))
    for name in filled:
        assert box.read(box.pv_of(name)) == f"in {name}"
        assert RECOVERY not in annotations_of(api, name)
    assert box.pv_of("larger")["spec"]["capacity"] == {"storage": "40Mi"}
    assert box.pv_of("smaller")["spec"]["capacity"] == {"storage": "16Mi"}
    assert box.pv_of("other-class")["spec"]["storageClassName"] == other
    assert {name: annotations_of(api, name).get(RECOVERY) for name in held | left} == (
        dict.fromkeys(held, "adopt") | {"empty": "start-empty", "theirs": None})
    assert box.on_disk("volumes") == sorted(items[name]["volume"] for name in filled)
    assert not api.find("StorageClass", "absent")

    api.patch(CLAIM, "damaged", {"metadata": {"annotations": {RECOVERY: None}}})
    assert os.listdir(data_of(box, "damaged")) == []


def test_what_exists_is_left_alone(box, api):
    name = box.new_class(reclaim="Retain", annotations={"mine": "yes"})
    for claim in ("bound", "lost", "restored"):
        add_backup(box, claim, **{"class": name}, classSpec={
            "parameters": IMAGE, "reclaimPolicy": "Delete",
            "annotations": {"backup.orlop/skip": "true"}})
    before = api.get("StorageClass", name), api.get("Namespace", api.namespace)
    restore(box, box.key("restored"))
    for claim in ("bound", "lost"):
        box.new_claim(claim)
    directories = [data_of(box, claim) for claim in ("bound", "lost", "restored")]
    for directory in directories:
        (directory / "file").write_text("newer")
    lose(box, "lost", "restored")

    items = restore(box, "--all", status=1)
    assert "never replaces" in items["bound"]["message"]
    for claim in ("lost", "restored"):
        assert "orlop volume adopt" in items[claim]["message"]
    assert [(directory / "file").read_text() for directory in directories] == ["newer"] * 3
    assert len(box.on_disk("volumes")) == 3 and len(api.list(CLAIM)) == 1
    assert (api.get("StorageClass", name), api.get("Namespace", api.namespace)) == before
    restore(box, box.key("lost"), "--claim", box.key("beside"))
    assert text_of(box, "beside") == "in lost"


@pytest.mark.parametrize("fault", ["500", "lost_reply_disconnect", "kill"])
@pytest.mark.parametrize("is_pending", [False, True], ids=["absent", "pending"])
def test_it_may_be_repeated_after_each_write(box, api, control_plane, cleanup, diagnostics,
                                             tmp_path, fault, is_pending):
    """Each run gets one write further than the one before, and meets the fault at the next. For
    "kill" that write is not made, and for a lost reply it is."""
    proxy = cleanup.enter_context(ApiProxy(control_plane))
    diagnostics.append(("requests", proxy.report))
    box.orlop.kubeconfig = proxy.kubeconfig()
    name = class_to_be_made(api, objects.unique_name("class"))
    if is_pending:
        api.create(objects.claim("data", name, node=box.name))
    else:
        # The fixture then clears up the namespace that the restore makes.
        api.namespace = objects.unique_name("new")
    add_backup(box, "data", **{"class": name}, classSpec={"volumeBindingMode": "Immediate"})
    box.repository.make_read_only()
    spoiled, struck = [], []

    def choose(request):
        step = request.method, request.target, request.body if request.method == "PATCH" else None
        if struck or not request.is_write or step in spoiled or b"bind-completed" in request.body:
            return None
        spoiled.append(step)
        struck.append(request)
        return "stall_request" if fault == "kill" else fault

    proxy.choose = choose
    while True:
        struck.clear()
        command = Process([orlop_binary(), *box.arguments("restore", "--all", "--yes")],
                          tmp_path / "log")
        cleanup.callback(command.kill)
        wait_for("a fault or the end", lambda: not command.running or fault == "kill" and struck,
                 interval=0.02)
        status = command.kill()
        if not struck:
            break
        assert status in (1, -signal.SIGKILL), (tmp_path / "log").read_text()
        if is_pending and (struck[0].target, struck[0].status) == (api.path(PV), 201):
            api.wait_bound("data")
    assert status == 0, (tmp_path / "log").read_text()
    assert len(spoiled) >= (5 if is_pending else 6), spoiled
    assert text_of(box, "data") == "in data" and RECOVERY not in annotations_of(api, "data")
    assert_has_only(box, "data")


def test_no_class_is_made_while_a_claim_cannot_be_held(box, api, control_plane, cleanup):
    proxy = cleanup.enter_context(ApiProxy(control_plane))
    box.orlop.kubeconfig = proxy.kubeconfig()
    name = class_to_be_made(api, objects.unique_name("class"))
    for claim in ("absent", "waiting"):
        add_backup(box, claim, **{"class": name})
    api.create(objects.claim("waiting", name, node=box.name))
    proxy.choose = lambda request: (
        "500" if request.is_write and request.path.endswith("/waiting") else None)
    assert "hold the pending claim" in box.refused("restore", "--all", "--yes")
    assert not api.find("StorageClass", name) and box.on_disk("volumes") == []


@pytest.mark.parametrize("victim", ["command", "interrupt", "daemon"])
def test_it_may_be_repeated_after_a_kill_during_the_copy(box, api, cleanup, tmp_path, victim):
    forged, data = box.repository, os.urandom(MIB)
    forged.claim(box.key("data"), [forged.file("a"), forged.file("file", data)])
    api.create(objects.claim("data"))
    command = Process([orlop_binary(), *box.arguments("restore", "--all", "--yes", "--bandwidth",
                                                      "20Ki")], tmp_path / "log")
    cleanup.callback(command.kill)
    wait_for("the copy to begin", lambda: (
        command.require_running() or list(box.orlop.state_dir.glob("incoming/*/data/file"))))
    if victim == "daemon":
        box.orlop.kill()
    else:
        command.signal(signal.SIGKILL if victim == "command" else signal.SIGINT)
    assert command.wait() == (-signal.SIGKILL if victim == "command" else 1)
    if victim == "daemon":
        box.orlop.start()
    assert annotations_of(api, "data")[RECOVERY] == "adopt" and box.on_disk("volumes") == []
    assert not [pv for pv in api.list(PV) if api.namespace in str(pv)]

    restore(box, "--all")
    assert (data_of(box, "data") / "file").read_bytes() == data
    assert_has_only(box, "data")
    assert forged.files("locks/") == {}
