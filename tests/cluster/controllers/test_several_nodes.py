"""Three daemons under the minimal role in one cluster."""

import pytest

from harness import objects
from harness.orlop import run_orlop
from harness.process import run
from harness.paths import kubernetes_binary
from harness.storage_node import CLAIM, CONTENT, PV, SNAPSHOT, content_name, store_of
from harness.wait import wait_for


@pytest.fixture
def nodes(make_node):
    return [make_node() for _ in range(3)]


def test_exactly_one_node_takes_each_immediate_claim(api, nodes, make_class):
    storage_class = make_class()
    names = [f"data-{index}" for index in range(18)]
    for name in names:
        api.create(objects.claim(name, storage_class))
    pvs = [nodes[0].pv_of(name) for name in names]
    for node in nodes:
        assert node.on_disk("volumes") == sorted(
            pv["metadata"]["name"] for pv in pvs if store_of(pv) == node.store)
    assert len(set(map(store_of, pvs))) > 1


def test_a_copy_is_made_where_its_source_is_and_the_pod_follows(api, nodes):
    home, away, _ = nodes
    home.write(home.bound_claim("data"), "at home")
    home.ready_snapshot("first", "data")
    sources = {"restored": {"from_snapshot": "first"}, "clone": {"from_claim": "data"}}
    for name, source in sources.items():
        pv = away.bound_claim(name, **source)
        assert store_of(pv) == home.store and home.read(pv) == "at home"

    api.create(objects.claim("scheduled", from_snapshot="first"))
    api.create(objects.pod("user", ["scheduled"], spec={"affinity": {"nodeAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": {
            "matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In",
                                  "values": [away.name]}]}}]}}}))
    api.wait("Pod", "user", "go home", lambda pod: pod["spec"]["nodeName"] == home.name)
    assert api.get(CLAIM, "scheduled")["metadata"]["annotations"][
        objects.SELECTED_NODE] == away.name
    assert away.on_disk("volumes") == []


def test_with_the_leader_killed_the_others_go_on(api, nodes, other, make_class):
    for node in nodes:
        node.bound_claim(f"of-{node.name}")
        node.ready_snapshot(f"of-{node.name}", f"of-{node.name}")
    other.bound_claim("foreign")
    snapshot_class = other.snapshot_class()
    before = other.ready_snapshot("before", "foreign", snapshot_class)
    leader = api.get("Lease", "orlop-snapshot-controller", "kube-system")["spec"]["holderIdentity"]
    dead, = (node for node in nodes if node.name == leader)
    dead.orlop.kill()
    api.delete(SNAPSHOT, f"of-{dead.name}")

    for node in (node for node in nodes if node is not dead):
        claim = f"of-{node.name}"
        api.patch(CLAIM, claim, {"spec": {"resources": {"requests": {"storage": "32Mi"}}}})
        api.wait(CLAIM, claim, "grow", lambda obj: obj["status"]["capacity"]["storage"] == "32Mi")
        api.delete(SNAPSHOT, claim)
        api.delete(SNAPSHOT, node.ready_snapshot("after", claim)["metadata"]["name"])
        api.wait_gone(SNAPSHOT, "after")
        api.wait_gone(SNAPSHOT, claim)
        api.delete(CLAIM, claim)
        node.wait_store_empty()
    storage_class = make_class()
    for index in range(6):
        api.create(objects.claim(f"immediate-{index}", storage_class))
    assert dead.store not in [store_of(dead.pv_of(f"immediate-{index}")) for index in range(6)]

    other.ready_snapshot("after", "foreign", snapshot_class)
    api.delete(SNAPSHOT, "before")
    other.release(content_name(before))
    api.wait_gone(SNAPSHOT, "before")

    assert api.find(SNAPSHOT, f"of-{dead.name}"), "its data is not erased yet"
    dead.orlop.start()
    api.wait_gone(SNAPSHOT, f"of-{dead.name}")
    assert dead.on_disk("snapshots") == []


def test_the_worker_may_do_no_more_than_it_needs(worker_kubeconfig, tmp_path):
    def may(*action):
        return run(kubernetes_binary("kubectl"), "--kubeconfig", worker_kubeconfig, "--cache-dir",
                   tmp_path, "auth", "can-i", *action, check=False).stdout.strip() == "yes"

    assert worker_kubeconfig.stat().st_mode & 0o777 == 0o600
    assert may("create", PV + "s") and may("delete", CONTENT + "s")
    for action in (("get", "secrets"), ("create", "pods"), ("delete", CLAIM + "s"),
                   ("create", "clusterrolebindings"), ("create", "customresourcedefinitions"),
                   ("patch", "leases/kube-scheduler", "-n", "kube-system")):
        assert not may(*action), action


def test_a_workers_token_is_stable_and_can_be_revoked(control_plane, api, worker_kubeconfig,
                                                      make_orlop, tmp_path):
    name = objects.unique_name("edge")
    command = ("kubeconfig", "--kubeconfig", control_plane.kubeconfig(), "--name", name)
    first = run_orlop(*command)
    assert first.stdout == run_orlop(*command).stdout and "--server" in first.stderr
    server = f"https://localhost:{control_plane.port}"
    assert server in run_orlop(*command, f"--server={server}").stdout
    assert run_orlop(*command, "--name", "No Good", check=False).returncode == 2

    (tmp_path / "kubeconfig").write_text(first.stdout)
    orlop = make_orlop(kubeconfig=tmp_path / "kubeconfig",
                       config={"apply": False, "hostpath": False}).wait_healthy()
    api.delete("Secret", f"orlop-token-{name}", "kube-system")
    wait_for("the refusal", lambda: orlop.restart().cli("status", "--wait", "2s", check=False) and (
        orlop.status()["api"]["state"] == "Unauthorized"))
