"""Group snapshots beside upstream's driver, sidecar and controller."""

import pytest

from harness import objects
from harness.api_proxy import ApiProxy
from harness.csi import MIB, Client, capability
from harness.groups import APP, GROUP, GROUP_CONTENT, members, ready_group, wait_error, wait_ready
from harness.interruptions import Interrupter
from harness.objects import name_of
from harness.other_driver import permit_snapshot_controller
from harness.peers import needs_peers
from harness.process import read_log
from harness.rivals import deployment, set_available, wait_reason
from harness.storage_node import CONTENT, SNAPSHOT
from harness.wait import stays_true, wait_for

CLAIMS = ("data", "wal")
SECRET = "csi.storage.k8s.io/group-snapshotter-secret-"
FAST = ["--kube-api-qps=500", "--kube-api-burst=500", "--retry-interval-start=200ms",
        "--retry-interval-max=2s"]
needs_their_driver = needs_peers("hostpathplugin", "csi-snapshotter")


def gate(is_on):
    return f"--feature-gates=CSIVolumeGroupSnapshot={str(is_on).lower()}"


class OwnDriver:
    """Each of the CLAIMS holds its own name."""

    group_class = "orlop"

    def __init__(self, node):
        self.node = node
        self.pvs = [node.bound_claim(name, labels=APP) for name in CLAIMS]
        self.handles = [name_of(pv) for pv in self.pvs]
        for name, pv in zip(CLAIMS, self.pvs):
            node.write(pv, name)

    def stored(self):
        return self.node.on_disk("snapshots")

    def restore(self, member):
        return self.node.read(self.node.bound_claim(objects.unique_name("restored"),
                                                    from_snapshot=member))


class TheirDriver:
    """The same on upstream's driver and sidecar. It plays csi-provisioner's part itself."""

    NAME = "hostpath.csi.k8s.io"

    def __init__(self, api, control_plane, directory, start_peer, cleanup):
        self.api, self.data, socket = api, directory / "upstream", directory / "upstream.sock"
        self.data.mkdir()
        start_peer("hostpathplugin", [f"--endpoint=unix://{socket}", f"--statedir={self.data}",
                                      "--nodeid=one", "--enable-topology=false"])
        self.client = cleanup.enter_context(Client(socket))
        self.handles = [self._create_volume() for _ in CLAIMS]
        start_peer("csi-snapshotter", [f"--kubeconfig={control_plane.kubeconfig(user='sidecar')}",
                                       f"--csi-address={socket}", gate(True), *FAST])
        self.group_class = self.make_class()
        for name, handle in zip(CLAIMS, self.handles):
            pv = api.create(objects.persistent_volume(objects.unique_name("pv"), handle, self.NAME))
            api.create(objects.claim(name, "", spec={"volumeName": name_of(pv)}, labels=APP))
            api.wait_bound(name)
            (self.data / handle / "file").write_text(name)

    def _create_volume(self, **options):
        return self.client.CreateVolume(
            name=objects.unique_name("pvc"), capacity_range={"required_bytes": 16 * MIB},
            volume_capabilities=[capability()], **options).volume.volume_id

    def make_class(self, **options):
        return name_of(self.api.create(
            objects.group_class(objects.unique_name("upstream"), self.NAME, **options)))

    def stored(self):
        return sorted(path.stem for path in self.data.glob("*.snap"))

    def restore(self, member):
        status = self.api.wait_ready_to_use(member)["status"]
        content = self.api.get(CONTENT, status["boundVolumeSnapshotContentName"])
        handle = self._create_volume(volume_content_source={
            "snapshot": {"snapshot_id": content["status"]["snapshotHandle"]}})
        return (self.data / handle / "file").read_text()


@pytest.fixture
def their_driver(api, control_plane, node, start_peer, cleanup):
    return TheirDriver(api, control_plane, node.orlop.directory, start_peer, cleanup)


@pytest.fixture
def own_driver(node):
    return OwnDriver(node)


def assert_settles(api, driver, names):
    """Exactly these groups exist, ready and whole, and the driver has nothing but their members."""
    def ours(kind, reference):
        return [each for each in api.list(kind)
                if each["spec"][reference]["namespace"] == api.namespace]

    def settled():
        groups, snapshots = api.list(GROUP), api.list(SNAPSHOT)
        assert sorted(map(name_of, groups)) == sorted(names)
        assert [name_of(each) for each in groups + snapshots
                if not each.get("status", {}).get("readyToUse")] == []
        assert sorted((each["status"]["volumeGroupSnapshotName"],
                       each["spec"]["source"]["persistentVolumeClaimName"])
                      for each in snapshots) == [(name, claim) for name in sorted(names)
                                                 for claim in CLAIMS]
        contents = ours(CONTENT, "volumeSnapshotRef")
        assert sorted(map(name_of, contents)) == sorted(
            each["status"]["boundVolumeSnapshotContentName"] for each in snapshots)
        assert sorted(each["status"]["snapshotHandle"] for each in contents) == driver.stored()
        assert len(ours(GROUP_CONTENT, "volumeGroupSnapshotRef")) == len(names)
        return True

    wait_for("the groups to settle", settled)


def assert_restores(api, driver, name):
    found = members(api, api.get(GROUP, name))
    assert [driver.restore(found[claim]) for claim in CLAIMS] == list(CLAIMS)


def announce_upstream(api, node):
    permit_snapshot_controller(api)
    api.create(deployment("upstream", "snapshot-controller"))
    set_available(api, "upstream", 1)
    wait_reason(node.orlop, "StandingDown")


@needs_their_driver
def test_upstreams_driver_and_sidecar_are_served(api, control_plane, their_driver):
    ready_group(api, "plain", group_class=their_driver.group_class)
    api.create(objects.group_snapshot("locked", APP, their_driver.make_class(parameters={
        SECRET + "name": "${volumegroupsnapshot.name}-key",
        SECRET + "namespace": "${volumegroupsnapshot.namespace}"})))
    wait_error(api, "locked", "cannot get credentials")
    api.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "locked-key"},
                "stringData": {"key": "value"}})
    assert "error" not in wait_ready(api, "locked")["status"]
    assert_settles(api, their_driver, ["plain", "locked"])
    for handle in their_driver.handles:
        (their_driver.data / handle / "file").write_text("later")

    for name in ("plain", "locked"):
        assert_restores(api, their_driver, name)
    since = control_plane.now()
    for name in ("plain", "locked"):
        api.delete(GROUP, name)
    assert_settles(api, their_driver, [])
    assert any(each["requestURI"].endswith("/secrets/locked-key")
               for each in control_plane.requests("sidecar", since))


class Controllers:
    """Lets one of the two be the snapshot controller, and kills the other."""

    def __init__(self, api, node, start_peer):
        self.api, self.node, self.start_peer = api, node, start_peer
        self.own_kubeconfig, self.peer = node.orlop.kubeconfig, None

    def _restart_orlop(self, kubeconfig):
        self.node.orlop.kubeconfig = kubeconfig
        self.api.purge("Lease", "orlop-snapshot-controller", "kube-system")
        self.node.orlop.start()

    def orlop(self, kubeconfig=None):
        if self.peer:
            self.peer.kill()
            self.api.delete("Deployment", "upstream")
            self.peer = None
        if kubeconfig:
            self.node.orlop.kill()
            self._restart_orlop(kubeconfig)
        wait_reason(self.node.orlop, "Running")

    def upstream(self, kubeconfig=None):
        if self.peer:
            self.peer.kill()
        else:
            self.node.orlop.kill()
            permit_snapshot_controller(self.api)
            self.api.create(deployment("upstream", "snapshot-controller"))
            set_available(self.api, "upstream", 1)
            self._restart_orlop(self.own_kubeconfig)
            wait_reason(self.node.orlop, "StandingDown")
        self.peer = self.start_peer("snapshot-controller", [
            f"--kubeconfig={kubeconfig or self.api.kubeconfig}", gate(True), "--resync-period=5s",
            *FAST])


@needs_peers("snapshot-controller")
@pytest.mark.parametrize("first, second", [("orlop", "upstream"), ("upstream", "orlop")])
@pytest.mark.parametrize("whose", ["own", pytest.param("their", marks=needs_their_driver)])
def test_each_finishes_and_deletes_what_the_other_began(
        request, api, control_plane, node, start_peer, cleanup, whose, first, second):
    driver = request.getfixturevalue(f"{whose}_driver")
    proxy = cleanup.enter_context(ApiProxy(control_plane))
    interrupter = Interrupter(api, proxy, driver.handles)
    controllers = Controllers(api, node, start_peer)
    run_first, run_second = getattr(controllers, first), getattr(controllers, second)

    run_first(proxy.kubeconfig())
    names = interrupter.create_groups(driver.group_class)
    stored = driver.stored()
    run_second()
    assert_settles(api, driver, names)
    assert set(stored) <= set(driver.stored())
    assert_restores(api, driver, names[len(names) // 2])

    # The first of the names is the group that the first controller finished.
    api.delete(GROUP, names.pop(0))
    spares = [f"spare-{number}" for number in range(8)]
    for name in spares:
        api.create(objects.group_snapshot(name, APP, driver.group_class))
    assert_settles(api, driver, names + spares)

    interrupter = Interrupter(api, proxy, driver.handles)
    run_first(proxy.kubeconfig())
    left = interrupter.delete_groups(spares + names)
    run_second()
    assert_settles(api, driver, left)
    for name in left:
        api.delete(GROUP, name)
    assert_settles(api, driver, [])


@needs_peers("snapshot-controller")
def test_upstream_without_its_feature_gate(api, node, own_driver, start_peer, tmp_path):
    """It ignores groups. It lives with the members that exist, until one of them is deleted."""
    earlier = ready_group(api, "earlier")
    announce_upstream(api, node)
    api.create(objects.group_snapshot("waiting", APP))
    upstream = start_peer("snapshot-controller", [f"--kubeconfig={api.kubeconfig}", gate(False)])
    node.ready_snapshot("single", "data")
    api.delete(SNAPSHOT, "single")
    assert_restores(api, own_driver, "earlier")
    message = node.wait_problem("SnapshotController", "GroupsNotServed")
    assert f"{api.namespace}/waiting" in message and "CSIVolumeGroupSnapshot=true" in message

    api.delete(GROUP, "earlier")
    stays_true("the group waits", lambda: upstream.running and api.find(GROUP, "earlier"), 1)
    api.delete(SNAPSHOT, members(api, earlier)["wal"])
    wait_for("upstream's controller to crash", lambda: not upstream.running)
    assert "nil pointer dereference" in read_log(tmp_path / "snapshot-controller.log")

    api.delete("Deployment", "upstream")
    assert_settles(api, own_driver, ["waiting"])
    node.orlop.wait_healthy()
