"""Each fault of a sick API server by itself, long mixes of them, and a restored etcd. No guest.

API_SEEDS sets how many mixes run, and API_ROUNDS how many rounds of the workload each has.
"""

import collections
import os

import pytest

from harness import objects
from harness.api_faults import Deck, EachStep, assert_no_tight_retries
from harness.api_proxy import BRIEF_FAULTS, STALLS
from harness.api_workload import Workload
from harness.control_plane import ControlPlane
from harness.csi import CsiError
from harness.storage_node import CLAIM, SNAPSHOT, StorageNode
from harness.wait import stays_true, wait_for

SEEDS = int(os.environ.get("API_SEEDS", 3))
ROUNDS = int(os.environ.get("API_ROUNDS", 3))
# Above the longest of the daemon's own limits, 130 s for a silent watch.
TIMEOUT = 300
OUTAGE_SECONDS = 15


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as own:
        yield own


@pytest.fixture
def work(plane, make_orlop, cleanup, diagnostics):
    workload = Workload(plane, make_orlop, cleanup, diagnostics)
    workload.timeout = TIMEOUT
    return workload


def finish(work):
    work.finish()
    assert_no_tight_retries(work.proxy.requests)
    print(f"\n{len(work.proxy.requests)} requests, faults: {dict(work.proxy.struck())}")


@pytest.mark.parametrize("fault", BRIEF_FAULTS)
def test_every_sort_of_write_meets_the_fault(work, fault):
    work.proxy.choose = EachStep(fault)
    work.run_round(lanes=1)
    finish(work)
    struck = {each.sort[:2] for each in work.proxy.requests if each.struck}
    assert struck >= {("POST", "persistentvolumes"), ("DELETE", "persistentvolumes"),
                      ("POST", "volumesnapshotcontents"), ("DELETE", "volumesnapshotcontents"),
                      ("PATCH", "volumesnapshots"), ("PATCH", "persistentvolumeclaims")}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_long_mix(work, seed):
    work.proxy.choose = Deck(work.proxy, BRIEF_FAULTS, seed, gap=10)
    for _ in range(ROUNDS):
        work.run_round()
    wait_for("every fault to strike", lambda: (
        set(work.proxy.struck()) == set(BRIEF_FAULTS) or work.run_round()), TIMEOUT)
    finish(work)


@pytest.mark.parametrize("spared", ["nothing", "connecting", "reading"])
def test_an_outage_is_waited_out(work, spared):
    def fail(request):
        is_spared = {"connecting": request.is_probe, "reading": request.method == "GET"}
        return None if is_spared.get(spared) else "503"

    work.add_claim("before")
    work.proxy.choose = fail
    work.proxy.disconnect()
    work.api.create(objects.claim("during", node=work.node.name))
    stays_true("the share's files to stay", (work.standing_mount / "key").exists, OUTAGE_SECONDS)
    assert work.node.read(work.pv_of("before")) == work.claims["before"]
    work.proxy.heal()

    # The applier is the most eager, with delays from 0.05 to 2 s.
    refused = collections.Counter(each.subject for each in work.proxy.requests if each.struck)
    (subject, tries), = refused.most_common(1)
    assert 2 <= tries <= 20, subject
    work.write("during", "at last")
    finish(work)


def stall_once(proxy, fault, is_victim):
    def choose(request):
        dealt = any(each.fault for each in proxy.requests)
        return fault if is_victim(request) and not dealt else None

    proxy.choose = choose


@pytest.mark.parametrize("fault", STALLS)
def test_a_stalled_write(work, fault):
    stall_once(work.proxy, fault,
               lambda request: request.method == "POST" and request.path.endswith("contents"))
    work.run_round()
    assert work.proxy.struck() == {fault: 1}
    finish(work)


@pytest.mark.parametrize("fault", ["stall_reply", "stall_body"])
def test_a_stalled_watch(work, fault):
    stall_once(work.proxy, fault,
               lambda request: request.is_watch and request.path.endswith("claims"))
    work.proxy.disconnect()
    wait_for("the stall", work.proxy.struck)
    work.run_round()
    finish(work)


def test_a_connection_that_answers_only_pings(work):
    sick = work.proxy.connections
    work.proxy.choose = lambda request: "stall_request" if request.connection == sick else None
    work.add_claim("data")
    assert work.proxy.struck() and work.proxy.connections > sick
    finish(work)


def test_etcd_restored_to_an_older_revision(make_control_plane, make_orlop, cleanup, diagnostics):
    plane = make_control_plane()
    work = Workload(plane, make_orlop, cleanup, diagnostics, proxied=False)
    api, node, orlop = work.api, work.node, work.orlop
    for name in ("steady", "deleted-since"):
        work.add_claim(name)
        work.add_snapshot(name, name)
    work.check()
    orlop.stop()
    api.create(objects.claim("pending-then", node=node.name))
    api.create(objects.snapshot("pending-then", "steady"))
    backup = plane.back_up_etcd()
    orlop.start()

    work.write("pending-then", "written after the backup")
    api.wait_ready_to_use("pending-then")
    work.snapshots["pending-then"] = work.claims["steady"]
    work.write("steady", "written after the snapshots")
    work.add_claim("made-since")
    work.add_snapshot("made-since", "made-since")
    work.delete(SNAPSHOT, "deleted-since")
    work.delete(CLAIM, "deleted-since")
    work.check()
    stored = node.on_disk("volumes"), node.on_disk("snapshots")

    plane.restore_etcd(backup)
    # What was pending gets the data that was made for it; what is forgotten is kept.
    assert node.read(work.pv_of("pending-then")) == "written after the backup"
    api.wait_ready_to_use("pending-then")
    api.create(objects.claim("made-since", node=node.name))
    api.wait_event(api.get(CLAIM, "made-since"), "VolumeLost")
    # What comes back without its data says so, and is not given an empty volume.
    api.wait(SNAPSHOT, "deleted-since", "show an error", lambda each: each["status"]["error"])
    with pytest.raises(CsiError, match="NOT_FOUND"):
        node.read(work.pv_of("deleted-since"))
    assert (node.on_disk("volumes"), node.on_disk("snapshots")) == stored

    orlop.cli("volume", "adopt", "--all")
    work.delete(SNAPSHOT, "deleted-since")
    work.delete(CLAIM, "deleted-since")
    work.run_round()
    work.finish()


def test_etcd_restored_to_before_the_first_apply(make_control_plane, make_orlop):
    plane = make_control_plane()
    api = plane.new_namespace()
    backup = plane.back_up_etcd()
    node = StorageNode(api, make_orlop(plane))
    node.write(node.bound_claim("data"), "kept")

    plane.restore_etcd(backup)
    node = StorageNode(api, node.orlop)
    node.orlop.cli("volume", "adopt", "--all")
    assert node.read(node.pv_of("data")) == "kept"
    node.ready_snapshot("first", "data")
