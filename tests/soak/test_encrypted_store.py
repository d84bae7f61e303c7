"""A store on LUKS, as docs/encryption.md sets it up, but with a key file in place of a TPM."""

import json

from harness import guest_store, objects
from harness.guest import pod
from harness.guest_store import STATE_DIR
from harness.wait import wait_for

KEY, SECRET = "/etc/orlop.key", "the-combination-is-12345"
# The guest's udev has no rules for the device mapper.
DM = "DM_DISABLE_UDEV=1"


def encryption_finding(guest, *flags):
    report = json.loads(guest.run("orlop", "doctor", "--json", *flags, check=False).stdout)
    message, = (each["message"] for each in report["findings"] if each["check"] == "Encryption")
    return message


def is_encrypted(guest, path):
    """Doctor prefers a running daemon's store, so it is given a socket that has none."""
    guest.write("/run/other.yaml", f"stateDir: {path}\nsocket: /run/none.sock\n")
    guest.write(f"{path}/store.json", "")
    return "is encrypted" in encryption_finding(guest, "--config", "/run/other.yaml")


def luks_on(guest, device, name):
    guest.sh(f"""
        test -e {KEY} || head -c 32 /dev/urandom >{KEY}
        cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 {device} {KEY}
        {DM} cryptsetup open --key-file {KEY} {device} {name}""")
    return f"/dev/mapper/{name}"


def holds_secret(guest, device):
    return guest.run("grep", "-qa", SECRET, device, check=False).returncode == 0


def test_doctor_looks_through_stacked_devices(guest):
    """A filesystem counts as encrypted only if all of its disks are."""
    first, second, plain = guest.sh("""
        for name in a b c; do
            truncate -s 300M /var/tmp/$name; losetup --find --show /var/tmp/$name
        done""").split()
    first, second = luks_on(guest, first, "first"), luks_on(guest, second, "second")
    half = 500000
    for other, expected in ((second, True), (plain, False)):
        guest.sh(f"""
            printf '0 {half} linear {first} 0\\n{half} {half} linear {other} 0\\n' |
                {DM} dmsetup create joined
            mkfs.ext4 -qF /dev/mapper/joined; mount /dev/mapper/joined /mnt""")
        assert is_encrypted(guest, "/mnt") == expected
        guest.sh(f"""
            umount /mnt; udevadm settle; {DM} dmsetup remove --retry joined
            mkfs.btrfs -qf {first} {other}; mount -o device={other} {first} /mnt""")
        assert is_encrypted(guest, "/mnt") == expected
        guest.run("umount", "/mnt")
    guest.sh(f"udevadm settle; {DM} dmsetup remove --retry first second; losetup --detach-all")


def test_volumes_on_luks_survive_a_boot_on_which_it_does_not_unlock(guest, api):
    assert "not on dm-crypt" in encryption_finding(guest)
    disk = guest.disks[0]
    mapped = luks_on(guest, disk, "orlop")
    guest.sh(f"""
        systemctl stop orlop
        rm -rf {STATE_DIR}/* {guest_store.STORE_MARKERS}
        mkfs.xfs -qf -d size=400m {mapped}
        echo {mapped} {STATE_DIR} xfs prjquota,nofail,x-systemd.device-timeout=5s 0 0 >/etc/fstab
        mount {STATE_DIR}
        systemctl start orlop""")
    guest.wait_orlop_healthy()
    assert "is encrypted" in encryption_finding(guest)
    api.create(objects.claim("data"))
    api.create(objects.claim("image", "orlop-image"))
    api.create(pod("app", ["data", "image"]))
    guest.exec(api, "app", f"echo {SECRET} | tee /data/file >/image/file; sync")
    api.create(objects.snapshot("nightly", "image"))
    api.wait_ready_to_use("nightly", timeout=300)
    guest.sh(f"sync; head -c 416M {disk} >/var/tmp/raw; head -c 400M {mapped} >/var/tmp/open")
    assert holds_secret(guest, "/var/tmp/open") and not holds_secret(guest, "/var/tmp/raw")

    guest.cut_power()
    guest.boot()
    wait_for("Orlop to be held back", lambda: "Dependency failed" in guest.journal("orlop", 20),
             60, interval=2)
    assert guest.sh(f"ls -A {STATE_DIR}") == ""
    guest.sh(f"""
        {DM} cryptsetup open --key-file {KEY} {disk} orlop
        mount {STATE_DIR}
        systemctl restart orlop""")
    guest.wait_orlop_healthy()
    assert guest.exec(api, "app", "cat /data/file /image/file").stdout.split() == [SECRET] * 2
    assert guest.run("orlop", "snapshot", "cp", f"{api.namespace}/nightly", "file",
                     "-").stdout.strip() == SECRET
