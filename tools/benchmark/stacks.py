"""The contenders. Each serves one driver on one node for as long as its context lasts."""

import contextlib
import multiprocessing
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import mounts, objects
from harness.control_plane import ControlPlane
from harness.orlop import Orlop
from harness.peers import peer_binary
from harness.process import Process
from harness.wait import wait_for

from . import floor

NODE = "bench"
UPSTREAM_DRIVER = "hostpath.csi.k8s.io"
FLOOR_DRIVER = "floor.example.com"
SIDECARS = ("csi-provisioner", "csi-resizer", "csi-snapshotter")
UPSTREAM_PROGRAMS = ("hostpathplugin", "csi-node-driver-registrar", *SIDECARS,
                     "snapshot-controller")
NO_GROUPS = "--feature-gates=CSIVolumeGroupSnapshot=false"
ORLOP_CONFIG = {"sharedResource": True, "reserve": 0, "overcommit": True}


@dataclass
class Stack:
    driver: str  # also the name of its storage class and its snapshot class
    pids: list[int]
    user: str = ""


def has_upstream() -> bool:
    return all(map(peer_binary, UPSTREAM_PROGRAMS))


def prepare(control_plane: ControlPlane) -> None:
    """Installs the CRDs, the node and each driver's classes."""
    admin = control_plane.admin
    admin.create(objects.node(NODE))
    with Orlop(control_plane, config=ORLOP_CONFIG, node_name=NODE) as installer:
        installer.start().wait_healthy()
    for driver in (objects.DRIVER, UPSTREAM_DRIVER, FLOOR_DRIVER):
        admin.create(objects.storage_class(driver, "WaitForFirstConsumer", provisioner=driver))
        admin.create(objects.snapshot_class(driver, driver))


@contextlib.contextmanager
def orlop_daemon(control_plane: ControlPlane, binary: str | None = None,
                 state_dir: Path | None = None) -> Iterator[Orlop]:
    with Orlop(control_plane, config=ORLOP_CONFIG, node_name=NODE, state_dir=state_dir) as daemon:
        daemon.binary = binary or daemon.binary
        yield daemon.start().wait_healthy()
        daemon.stop()


@contextlib.contextmanager
def orlop(control_plane: ControlPlane) -> Iterator[Stack]:
    with orlop_daemon(control_plane) as daemon:
        yield Stack(objects.DRIVER, [daemon.pid], daemon.user)


def start_upstream_driver(folder: Path, data: Path, binary: str | None = None) -> Process:
    """Its socket is csi.sock in `folder`, and each volume a folder of `data` named by its id."""
    data.mkdir(exist_ok=True)
    binary = binary or peer_binary("hostpathplugin")
    return Process([binary, f"--endpoint=unix://{folder}/csi.sock",
                    f"--statedir={data}", f"--nodeid={NODE}", "--enable-topology=false"],
                   folder / "hostpathplugin.log", {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})


@contextlib.contextmanager
def upstream(control_plane: ControlPlane, lifted: bool) -> Iterator[Stack]:
    with contextlib.ExitStack() as cleanup:
        folder = mounts.scratch_directory("upstream")
        cleanup.callback(mounts.remove_scratch_directory, folder)
        processes = [start_upstream_driver(folder, folder / "data")]
        cleanup.callback(lambda: [process.kill() for process in processes])
        wait_for("upstream's driver", (folder / "csi.sock").exists)

        user = objects.unique_name("upstream")
        socket = f"--csi-address={folder}/csi.sock"
        client = [f"--kubeconfig={control_plane.kubeconfig(user=user)}"]
        if lifted:
            client += ["--kube-api-qps=100000", "--kube-api-burst=100000"]
        flags = {name: [socket, *client] for name in SIDECARS} | {
            # Otherwise it first waits 30 s for the CRDs of group snapshots.
            "snapshot-controller": [*client, NO_GROUPS],
            "csi-snapshotter": [socket, *client, NO_GROUPS],
            "csi-node-driver-registrar": [socket, f"--plugin-registration-path={folder}",
                                          f"--kubelet-registration-path={folder}/csi.sock"]}
        for name, words in flags.items():
            processes.append(Process([peer_binary(name), *words], folder / f"{name}.log", {}))
        yield Stack(UPSTREAM_DRIVER, [process.pid for process in processes], user)
        for process in processes:
            process.require_running()


@contextlib.contextmanager
def bare_client(control_plane: ControlPlane) -> Iterator[Stack]:
    client = multiprocessing.get_context("fork").Process(
        target=floor.serve, args=(control_plane.api(), FLOOR_DRIVER), daemon=True)
    client.start()
    try:
        yield Stack(FLOOR_DRIVER, [])
    finally:
        client.kill()
        client.join()
