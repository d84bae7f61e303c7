"""Steps that the tests of targets, locks and repairs share."""

import base64
import copy
import hashlib
import json
import os
import time

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.poly1305 import Poly1305

from .orlop import run_orlop
from .stores import MIB


def more(*cases):
    """Cases that run only with MORE_BACKUP_CASES=1, since they mostly repeat another."""
    return cases if os.environ.get("MORE_BACKUP_CASES") else ()


def altered(repository, **attributes):
    """A copy to give flags: another `address`, `password_file`, `credentials_file` or `ca_file`."""
    other = copy.copy(repository)
    other.__class__ = type("Altered", (type(repository),), attributes)
    vars(other).update(attributes)
    return other


def alone_arguments(repository, verb, *args):
    """For a machine that has no daemon and no configuration."""
    return ["backup", verb, *repository.flags(), *args, "--config", "/dev/null",
            "--socket", repository.password_file.with_name("no-socket")]


def alone(repository, verb, *args, **options):
    """Returns what --json prints."""
    __tracebackhide__ = True
    return json.loads(run_orlop(*alone_arguments(repository, verb, *args), "--json",
                                **options).stdout)


def refused_alone(repository, verb, *args, status=1, **options):
    """Returns the error, which must not give a secret away."""
    __tracebackhide__ = True
    result = run_orlop(*alone_arguments(repository, verb, *args), check=False, **options)
    output = result.stdout + result.stderr
    assert result.returncode == status, output
    assert not repository.server or repository.server.secret not in output
    return output


def write_files(box, **sizes):
    """Gives these files of the claim "data" so many MiB of new bytes; None deletes one. Returns
    what all its files then hold."""
    with box.files("data") as directory:
        for name, size in sizes.items():
            if size is None:
                (directory / name).unlink()
            else:
                (directory / name).write_bytes(os.urandom(int(size * MIB)))
        return {path.name: path.read_bytes() for path in directory.iterdir()}


def back_up(box, **sizes):
    """After write_files(). Returns the backup's id and what it must hold."""
    contents = write_files(box, **sizes)
    return box.run_all()["data"]["id"], contents


def assert_restores(box, backup, contents):
    target = box.orlop.directory / f"restored-{os.urandom(4).hex()}"
    path = box.json("restore", "--id", backup, "--to", target)["path"]
    found = {path.name: path.read_bytes() for path in (target / path).iterdir()}
    assert found.keys() == contents.keys()
    assert [name for name in contents if found[name] != contents[name]] == []


def with_cheap_key(repository):
    """Leaves a key file for `init` to take over, which spares each command most of its CPU time."""
    def encrypt(mode, key, plain):
        return Cipher(algorithms.AES(key), mode).encryptor().update(plain)

    def text(data):
        return base64.b64encode(data).decode()

    salt, nonce, cost = os.urandom(64), os.urandom(16), {"r": 1, "p": 1}
    key = hashlib.scrypt(repository.password_file.read_bytes().strip(), salt=salt, n=16, **cost)
    master = {"encrypt": text(os.urandom(32)),
              "mac": {"k": text(os.urandom(16)), "r": text(os.urandom(16))}}
    sealed = encrypt(modes.CTR(nonce), key[:32], json.dumps(master).encode())
    tag = Poly1305.generate_tag(key[48:] + encrypt(modes.ECB(), key[32:48], nonce), sealed)
    file = json.dumps({"kdf": "scrypt", "N": 16, **cost, "salt": text(salt),
                       "data": text(nonce + sealed + tag)}).encode()
    repository.write(f"keys/{hashlib.sha256(file).hexdigest()}", file)
    return repository


def started(box):
    """Makes the box's repository, and the claim "data"."""
    with_cheap_key(box.repository)
    box.backup("init")
    box.new_claim("data", size="64Mi")
    return box


def closed_window():
    """A `window` that keeps the daemon from starting a backup of its own."""
    hour = time.gmtime().tm_hour
    return f"{(hour + 11) % 24:02}:00-{(hour + 12) % 24:02}:00"
