"""Orlop's pools inside a guest."""

import json

import yaml

from .guest import TIMEOUT, Guest
from .guest_store import POOLS_CONFIG
from .process import run
from .wait import wait_for


class RoomyGuest(Guest):
    """Its root filesystem, an ext4 with no quotas, has room for large pools."""

    ROOT_GIB = 32

    def __enter__(self):
        super().__enter__()
        self.run("resize2fs", "/dev/vda")
        return self

    def _make_disks(self):
        super()._make_disks()
        run("qemu-img", "resize", "-q", self.directory / "root.qcow2", f"{self.ROOT_GIB}G")


def configure(guest, **settings):
    """Restarts Orlop with these settings, and waits for the classes of their pools."""
    guest.write(POOLS_CONFIG, yaml.safe_dump(settings))
    guest.sh("sync; systemctl restart orlop")
    guest.wait_orlop_healthy()
    for name in settings.get("pools", ()):
        for class_name in classes_of(name).values():
            guest.control_plane.admin.wait("StorageClass", class_name, "exist", bool)


def classes_of(name):
    return {"directory": f"orlop-{name}", "image": f"orlop-{name}-image"}


def pool(guest, name):
    return {each["name"]: each for each in guest.orlop_json("pool", "list")["pools"]}[name]


def pools_of(guest, kind):
    """The pool of each "volume" or "snapshot", by its id."""
    return {each["id"]: each["pool"] for each in guest.orlop_json(kind, "list")[f"{kind}s"]}


def conditions(guest, level):
    """The message of each condition of that level, by its pool, type and reason."""
    status = json.loads(guest.run("orlop", "status", "--json", check=False).stdout)
    return {(each.get("pool"), each["type"], each["reason"]): each["message"]
            for each in status["conditions"] if each["level"] == level}


def wait_problem(guest, name, reason):
    """Waits for that `Pool` problem, and returns its message."""
    __tracebackhide__ = True

    def message():
        found = conditions(guest, "problem")
        assert (name, "Pool", reason) in found, found
        return found[name, "Pool", reason]

    return wait_for(f"pool {name} to be {reason}", message, TIMEOUT / 4, interval=1)
