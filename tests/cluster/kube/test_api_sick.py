"""A workload converges while the API server misbehaves. tests/soak/test_api_faults.py has more."""

import collections
import threading
import time

import pytest

from harness import objects
from harness.api_faults import Deck, assert_no_tight_retries
from harness.api_proxy import BRIEF_FAULTS
from harness.api_workload import Workload
from harness.control_plane import ControlPlane
from harness.storage_node import CLAIM, CONTENT, SNAPSHOT, finalizers
from harness.wait import DEFAULT_TIMEOUT, wait_for

CRD = "CustomResourceDefinition"
PROVISIONER = "volume.kubernetes.io/storage-provisioner"
MOST_ROUNDS = 10
# What one namespace may cause at once; see docs/api-connection.md.
EVENT_BURST = 300


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as own:
        yield own


@pytest.fixture
def work(plane, make_orlop, cleanup, diagnostics):
    return Workload(plane, make_orlop, cleanup, diagnostics)


def test_a_mix_of_faults(work):
    proxy = work.proxy
    proxy.choose = Deck(proxy, BRIEF_FAULTS, seed=1, gap=8, passes=1)
    for _ in range(MOST_ROUNDS):
        work.run_round()
        if set(proxy.struck()) == set(BRIEF_FAULTS):
            break
    assert set(proxy.struck()) == set(BRIEF_FAULTS)
    work.finish()
    assert_no_tight_retries(proxy.requests)


def test_retry_after_holds_back_connections_and_watches(work):
    proxy = work.proxy
    refused = set()

    def refuse_each_once(request):
        if request.subject not in refused and (request.is_probe or request.is_watch):
            refused.add(request.subject)
            return "429"

    proxy.choose = refuse_each_once
    proxy.disconnect()
    work.add_claim("data")
    assert proxy.struck()["429"] >= 5
    work.finish()
    assert_no_tight_retries(proxy.requests)


def test_an_event_outlasts_a_failure(work):
    def fail_once(request):
        return "500" if "/events/shared." in request.path and not work.proxy.struck() else None

    work.proxy.choose = fail_once
    claim = work.api.create(objects.claim("shared", node=work.node.name, access="ReadWriteMany",
                                          mode="Block"))
    work.api.wait_event(claim, "ProvisioningFailed")
    assert work.proxy.struck() == {"500": 1}
    work.delete(CLAIM, "shared")
    work.finish()


def test_a_restless_user_starves_nobody_and_floods_no_events(plane, work):
    """Each edit is one that the daemon must answer: with a write, or with a new warning."""
    restless = plane.new_namespace("restless")
    edits = collections.Counter()
    others_done = threading.Event()
    restless.create(objects.claim("edited", node=work.node.name))
    restless.wait_bound("edited")
    restless.create(objects.snapshot("edited", "edited"))
    restless.wait_ready_to_use("edited")
    started, first_request = time.monotonic(), len(work.proxy.requests)

    def edit():
        while time.monotonic() < started + 3 * DEFAULT_TIMEOUT and not (
                others_done.is_set() and edits["rounds"] >= 1.5 * EVENT_BURST):
            if not others_done.is_set():
                restless.patch(SNAPSHOT, "edited", {"metadata": {"finalizers": None}})
            restless.create(objects.claim("refused", node=work.node.name, access="ReadWriteMany",
                                          mode="Block", annotations={PROVISIONER: objects.DRIVER}))
            restless.purge(CLAIM, "refused")
            edits["rounds"] += 1

    editor = threading.Thread(target=edit, daemon=True)
    editor.start()
    try:
        work.run_round(lanes=1)
        assert editor.is_alive(), "the work was to be done during the edits"
    finally:
        others_done.set()
        editor.join(4 * DEFAULT_TIMEOUT)
    assert edits["rounds"] >= 1.5 * EVENT_BURST

    # Events leave in order, so all earlier ones have gone when this one is there.
    claim = work.api.create(objects.claim("shared", node=work.node.name, access="ReadWriteMany",
                                          mode="Block"))
    work.api.wait_event(claim, "ProvisioningFailed")
    events = [each for each in work.proxy.requests[first_request:]
              if f"/{restless.namespace}/events/" in each.path]
    assert 0 < len(events) <= EVENT_BURST + (time.monotonic() - started) / 10 + 1
    work.delete(CLAIM, "shared")
    restless.wait(SNAPSHOT, "edited", "be protected again", finalizers)
    restless.delete(SNAPSHOT, "edited")
    restless.wait_gone(SNAPSHOT, "edited")
    restless.delete(CLAIM, "edited")
    work.finish()


def test_definitions_deleted_and_created_again(work):
    api = work.api
    api.create(objects.snapshot_class("retaining", policy="Retain"))
    work.add_claim("data")
    work.add_snapshot("erased", "data")
    work.add_snapshot("kept", "data", snapshot_class="retaining")
    kept, = [each["status"]["snapshotHandle"] for each in work.own(CONTENT)
             if each["spec"]["deletionPolicy"] == "Retain"]

    # The classes have no finalizers, so theirs goes first however they are deleted.
    names = [f"{plural}.{objects.SNAPSHOT_GROUP}" for plural in (
        "volumesnapshotclasses", "volumesnapshotcontents", "volumesnapshots")]
    saved = [api.get(CRD, name) for name in names]
    api.delete(CRD, names[0])
    wait_for("the daemon to notice",
             lambda: work.node.condition("SnapshotController")["reason"] == "MissingCRD")
    for name in names[1:]:
        api.delete(CRD, name)
    for name in names:
        api.wait_gone(CRD, name)
    wait_for("the policies to be followed", lambda: work.node.on_disk("snapshots") == [kept])
    del work.snapshots["erased"]
    work.add_claim("meanwhile")

    for definition in saved:
        api.apply({key: definition[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {
            key: definition["metadata"][key] for key in ("name", "labels", "annotations")}})
    wait_for("the default class", lambda: api.get("VolumeSnapshotClass", "orlop"))
    work.orlop.wait_healthy()
    work.orlop.cli("snapshot", "adopt", f"{api.namespace}/kept")
    work.restore("restored", "kept")
    work.add_snapshot("later", "restored")
    work.check()
    adopted = api.get(SNAPSHOT, "kept")["status"]["boundVolumeSnapshotContentName"]
    api.patch(CONTENT, adopted, {"spec": {"deletionPolicy": "Delete"}})
    work.finish()
    assert_no_tight_retries(work.proxy.requests)
