"""`make demo`: a claim, a file, a snapshot and a restore, on a throwaway control plane."""

import sys
import textwrap
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness import csi, mounts, objects  # noqa: E402
from harness.api import Api  # noqa: E402
from harness.control_plane import ControlPlane  # noqa: E402
from harness.orlop import Orlop  # noqa: E402

NODE = "edge"
FILE_NAME = "log.txt"
TEXT = "All is well.\n"


def step(title: str) -> None:
    print(f"\n== {title}", flush=True)


def show(command: str, output: str) -> None:
    print(f"$ {command}\n{textwrap.indent(output.rstrip(), '  ')}", flush=True)


def show_kubectl(api: Api, *words: str) -> None:
    show(" ".join(["kubectl", *words]), api.kubectl(*words).stdout)


def show_orlop(orlop: Orlop, *words: str) -> None:
    show(" ".join(["orlop", *words]), orlop.cli(*words).stdout)


def register_node(api: Api, orlop: Orlop, driver: csi.Driver) -> None:
    """Does what a kubelet does when it finds a driver's socket."""
    info = driver.NodeGetInfo()
    topology = dict(info.accessible_topology.segments)
    api.create(objects.node(NODE, labels=topology))
    api.create(objects.csi_node(NODE, info.node_id, topology))
    with csi.Client(orlop.registration_socket()) as registration:
        registration.NotifyRegistrationStatus(plugin_registered=True)


def use_claim(api: Api, name: str, from_snapshot: str | None = None) -> str:
    """Makes a claim and a pod that wants it, and returns the volume's id once it is bound."""
    api.create(objects.claim(name, from_snapshot=from_snapshot))
    api.create(objects.pod(name, [name]))
    volume = api.get("PersistentVolume", api.wait_bound(name)["spec"]["volumeName"])
    show_kubectl(api, "get", "pvc", name)
    return str(volume["spec"]["csi"]["volumeHandle"])


def demonstrate(api: Api, orlop: Orlop, driver: csi.Driver) -> None:
    register_node(api, orlop, driver)
    orlop.wait_healthy()
    show_orlop(orlop, "status")
    show_kubectl(api, "get", "storageclass")

    step("A pod claims a volume")
    original = use_claim(api, "data")

    step("Mount it, and write a file")
    with driver.mounted(original) as folder:
        (folder / FILE_NAME).write_text(TEXT)
        show(f"cat data/{FILE_NAME}", (folder / FILE_NAME).read_text())

    step("Take a snapshot")
    api.create(objects.snapshot("before", "data"))
    api.wait_ready_to_use("before")
    show_kubectl(api, "get", "volumesnapshot")

    step("Ruin the file")
    with driver.mounted(original) as folder:
        (folder / FILE_NAME).write_text("Oops.\n")
        show(f"cat data/{FILE_NAME}", (folder / FILE_NAME).read_text())

    step("Restore the snapshot to a new claim, and read the file back")
    with driver.mounted(use_claim(api, "restored", from_snapshot="before")) as folder:
        restored = (folder / FILE_NAME).read_text()
    show(f"cat restored/{FILE_NAME}", restored)
    if restored != TEXT:
        sys.exit(f"demo: the restored file should say {TEXT!r}")

    step("What the node holds")
    show_orlop(orlop, "volume", "list")
    show_orlop(orlop, "snapshot", "list")


def main() -> None:
    started = time.monotonic()
    mounts.enter_private_mount_namespace()
    step("Start etcd, the API server, the controller manager, the scheduler and Orlop")
    print("No kubelet runs here, so the demo makes a kubelet's calls to Orlop itself.", flush=True)
    with (ControlPlane() as control_plane,
          Orlop(control_plane, node_name=NODE) as orlop,
          csi.Driver(orlop.start()) as driver):
        try:
            demonstrate(control_plane.admin, orlop, driver)
        except Exception:
            print(f"\nOrlop's log:\n{orlop.log(50)}", file=sys.stderr)
            raise
    print(f"\nDone in {time.monotonic() - started:.0f} s. The cluster and its volumes are gone.")


if __name__ == "__main__":
    main()
