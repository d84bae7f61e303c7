"""Claims, snapshots, restores, deletions and a share, with a note of what each must hold."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import objects
from .api_proxy import ApiProxy
from .mounts import mounts_below
from .objects import name_of
from .other_driver import CLAIM_FINALIZER
from .shares import Offer, files, share_driver, wait_files
from .storage_node import CLAIM, CONTENT, PV, SNAPSHOT, StorageNode, finalizers
from .wait import DEFAULT_TIMEOUT, wait_for

CONFIG = {"sharedResource": True, "logLevel": "debug"}


class Workload:
    """One node's users, in a namespace of their own. They reach the API server directly, and the
    daemon reaches it through `proxy`. `timeout` bounds each wait for the daemon."""

    def __init__(self, plane, make_orlop, cleanup, diagnostics, proxied=True):
        self.api = plane.new_namespace()
        self.timeout = DEFAULT_TIMEOUT
        self.claims = {}  # the text in each one's volume
        self.snapshots = {}
        self.proxy = cleanup.enter_context(ApiProxy(plane)) if proxied else None
        if proxied:
            diagnostics.append(("requests", self.proxy.report))
        self.orlop = make_orlop(plane, kubeconfig=self.proxy.kubeconfig() if proxied else None,
                                config=CONFIG)
        self.node = StorageNode(self.api, self.orlop)
        cleanup.callback(self._forget_node)
        self.shares = cleanup.enter_context(share_driver(self.orlop))
        self._shared = {"key": "first"}
        self.offer = wait_for("shares to be served",
                              lambda: Offer(self.api, self.api, self._shared))
        self.standing_mount = self._publish()

    def _forget_node(self):
        with contextlib.suppress(ConnectionError):
            self.api.purge("Node", self.node.name)

    def _publish(self):
        """Tries one pod's mount again and again, as a kubelet does."""
        request = self.shares.request(self.offer.attributes, self.api.namespace)
        wait_for("the share to be mounted",
                 lambda: self.shares.NodePublishVolume(**request) is not None, self.timeout)
        return Path(request["target_path"])

    def pv_of(self, claim):
        bound = self.api.wait_bound(claim, timeout=self.timeout)
        return self.api.get(PV, bound["spec"]["volumeName"])

    def write(self, claim, text):
        self.node.write(self.pv_of(claim), text)
        self.claims[claim] = text

    def add_claim(self, name):
        self.api.create(objects.claim(name, node=self.node.name))
        self.write(name, f"first in {name}")

    def add_snapshot(self, name, claim, **options):
        self.api.create(objects.snapshot(name, claim, **options))
        self.api.wait_ready_to_use(name, timeout=self.timeout)
        self.snapshots[name] = self.claims[claim]

    def restore(self, name, snapshot):
        self.api.create(objects.claim(name, node=self.node.name, from_snapshot=snapshot))
        assert self.node.read(self.pv_of(name)) == self.snapshots[snapshot]
        self.claims[name] = self.snapshots[snapshot]

    def delete(self, kind, name):
        self.api.delete(kind, name)
        (self.claims if kind == CLAIM else self.snapshots).pop(name, None)

    def use_storage(self, prefix):
        """Leaves one claim and one snapshot more."""
        self.add_claim(f"{prefix}-source")
        self.add_snapshot(f"{prefix}-early", f"{prefix}-source")
        self.write(f"{prefix}-source", f"second in {prefix}")
        # This one goes at whatever point its provisioning has reached.
        self.api.create(objects.claim(f"{prefix}-hasty", node=self.node.name))
        self.add_snapshot(f"{prefix}-late", f"{prefix}-source")
        self.delete(CLAIM, f"{prefix}-hasty")
        self.restore(f"{prefix}-restored", f"{prefix}-early")
        self.delete(SNAPSHOT, f"{prefix}-early")
        self.delete(CLAIM, f"{prefix}-source")
        self.api.wait_gone(SNAPSHOT, f"{prefix}-early", timeout=self.timeout)

    def use_share(self, text):
        """The standing mount gets the new value, and is never emptied on the way."""
        self._shared = {"key": text}
        self.offer.update(self._shared)
        mount = self._publish()
        wait_files(mount, self._shared, timeout=self.timeout)
        self.shares.unpublish(mount)

        def refreshed():
            if not os.path.lexists(self.standing_mount / "key"):
                raise RuntimeError("the share was emptied, though nobody revoked it")
            return files(self.standing_mount) == {"key": text.encode()}

        wait_for("the standing mount to be refreshed", refreshed, self.timeout)

    def run_round(self, lanes=3):
        prefix = objects.unique_name("round")
        with ThreadPoolExecutor(lanes + 1) as pool:
            jobs = [pool.submit(self.use_storage, f"{prefix}-{lane}") for lane in range(lanes)]
            for job in [*jobs, pool.submit(self.use_share, prefix)]:
                job.result()

    def own(self, kind):
        reference = "claimRef" if kind == PV else "volumeSnapshotRef"
        return [each for each in self.api.list(kind)
                if each["spec"][reference]["namespace"] == self.api.namespace]

    def _in_agreement(self):
        claims, snapshots = self.api.list(CLAIM), self.api.list(SNAPSHOT)
        pvs, contents = self.own(PV), self.own(CONTENT)
        assert sorted(map(name_of, claims)) == sorted(self.claims)
        assert sorted(map(name_of, snapshots)) == sorted(self.snapshots)
        assert sorted(map(name_of, pvs)) == sorted(each["spec"]["volumeName"] for each in claims)
        assert sorted(map(name_of, contents)) == sorted(
            each["status"]["boundVolumeSnapshotContentName"] for each in snapshots)
        assert self.node.on_disk("volumes") == sorted(map(name_of, pvs))
        assert self.node.on_disk("snapshots") == sorted(
            each["status"]["snapshotHandle"] for each in contents)
        assert self.node.on_disk("incoming") == self.node.on_disk("trash") == []
        for each in claims + snapshots + pvs + contents:
            assert "deletionTimestamp" not in each["metadata"], each
            assert CLAIM_FINALIZER not in finalizers(each), each
            assert each["status"].get("readyToUse") or each["status"]["phase"] == "Bound", each
        return True

    def wait_agreement(self):
        """The objects, the disk and the notes agree, with nothing to spare."""
        wait_for("agreement", self._in_agreement, self.timeout)

    def check(self):
        """The same, and everything holds the right data."""
        self.wait_agreement()
        for claim, text in self.claims.items():
            assert self.node.read(self.pv_of(claim)) == text
        for snapshot, text in self.snapshots.items():
            link = self.orlop.state_dir / "by-snapshot" / self.api.namespace / snapshot
            wait_for(f"the link to {snapshot}", link.exists, self.timeout)
            assert (link / "file").read_text() == text
        wait_files(self.standing_mount, self._shared, timeout=self.timeout)
        self.orlop.wait_healthy(self.timeout)

    def finish(self):
        """Checks, and deletes everything, which must leave nothing behind."""
        self.check()
        for kind, names in ((SNAPSHOT, self.snapshots), (CLAIM, self.claims)):
            for name in list(names):
                self.delete(kind, name)
        self.wait_agreement()
        self.shares.unpublish(self.standing_mount)
        assert mounts_below(self.orlop.kubelet_dir) == []
        if self.proxy:
            wait_for("old connections to be closed", lambda: self.proxy.open_connections == 1,
                     self.timeout)
        self.orlop.stop()
