"""`make demo`: a claim, a snapshot, a backup and a lost box, on throwaway control planes."""

import contextlib
import secrets
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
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
    result = orlop.cli(*words, env={"KUBECONFIG": str(orlop.kubeconfig)})
    show(" ".join(["orlop", *words]), result.stdout)


def register_node(api: Api, orlop: Orlop, driver: csi.Driver) -> None:
    """Does what a kubelet does when it finds a driver's socket."""
    info = driver.NodeGetInfo()
    topology = dict(info.accessible_topology.segments)
    api.create(objects.node(NODE, labels=topology))
    api.create(objects.csi_node(NODE, info.node_id, topology))
    with csi.Client(orlop.registration_socket()) as registration:
        registration.NotifyRegistrationStatus(plugin_registered=True)


@contextlib.contextmanager
def new_box(backups: Path) -> Iterator[tuple[Api, Orlop, csi.Driver]]:
    """An empty cluster and an empty store, which are destroyed afterwards."""
    settings = {"repository": str(backups / "repository"),
                "passwordFile": str(backups / "password")}
    with (ControlPlane() as control_plane,
          Orlop(control_plane, node_name=NODE, config={"backup": settings}) as orlop,
          csi.Driver(orlop.start()) as driver):
        try:
            register_node(control_plane.admin, orlop, driver)
            orlop.wait_healthy()
            yield control_plane.admin, orlop, driver
        except Exception:
            print(f"\nOrlop's log:\n{orlop.log(50)}", file=sys.stderr)
            raise


def read_back(driver: csi.Driver, volume: str, claim: str) -> None:
    with driver.mounted(volume) as folder:
        text = (folder / FILE_NAME).read_text()
    show(f"cat {claim}/{FILE_NAME}", text)
    if text != TEXT:
        sys.exit(f"demo: the restored file should say {TEXT!r}")


def use_claim(api: Api, name: str, from_snapshot: str | None = None) -> str:
    """Makes a claim and a pod that wants it, and returns the volume's id once it is bound."""
    api.create(objects.claim(name, from_snapshot=from_snapshot))
    api.create(objects.pod(name, [name]))
    volume = api.get("PersistentVolume", api.wait_bound(name)["spec"]["volumeName"])
    show_kubectl(api, "get", "pvc", name)
    return str(volume["spec"]["csi"]["volumeHandle"])


def demonstrate(api: Api, orlop: Orlop, driver: csi.Driver) -> None:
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
    read_back(driver, use_claim(api, "restored", from_snapshot="before"), "restored")

    step("What the node holds")
    show_orlop(orlop, "volume", "list")
    show_orlop(orlop, "snapshot", "list")

    step("Back every claim up to a directory that stands for another disk")
    show_orlop(orlop, "backup", "init")
    show_orlop(orlop, "backup", "run", "--all")


def recover(api: Api, orlop: Orlop, driver: csi.Driver) -> None:
    show_orlop(orlop, "volume", "list")

    step("One command brings the claims and their data back")
    show_orlop(orlop, "backup", "restore", "--all", "--yes")
    show_kubectl(api, "get", "pvc")
    read_back(driver, api.wait_bound("restored")["spec"]["volumeName"], "restored")


def main() -> None:
    started = time.monotonic()
    mounts.enter_private_mount_namespace()
    step("Start etcd, the API server, the controller manager, the scheduler and Orlop")
    print("No kubelet runs here, so the demo makes a kubelet's calls to Orlop itself.", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        backups = Path(directory)
        (backups / "password").touch(0o600)
        (backups / "password").write_text(secrets.token_hex(16))
        with new_box(backups) as box:
            demonstrate(*box)
        step("The box is lost, with its store and its cluster. Start an empty one")
        with new_box(backups) as box:
            recover(*box)
    print(f"\nDone in {time.monotonic() - started:.0f} s. The clusters and the backups are gone.")


if __name__ == "__main__":
    main()
