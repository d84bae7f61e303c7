"""A writer of restic's format that checks nothing, for backups that no honest program makes."""

import base64
import hashlib
import json
import os
import struct

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.poly1305 import Poly1305

from .backup_targets import DirectoryRepository
from .process import run

TIME = "2026-01-01T00:00:00Z"
GO_DIRECTORY, GO_SYMLINK = 1 << 31, 1 << 27


def _text(data):
    return base64.b64encode(data).decode()


def _json(value):
    return json.dumps(value).encode()


def _seal(key, plain):
    """`key` is 32 bytes for AES-256, and then Poly1305-AES's k and r."""
    nonce = os.urandom(16)
    sealed = Cipher(algorithms.AES(key[:32]), modes.CTR(nonce)).encryptor().update(plain)
    pad = Cipher(algorithms.AES(key[32:48]), modes.ECB()).encryptor().update(nonce)
    return nonce + sealed + Poly1305.generate_tag(key[48:] + pad, sealed)


def node(name, kind, mode, **members):
    """`name` is as the format has it: with Go's escapes."""
    return {"name": name, "type": kind, "mode": mode, "mtime": TIME, "uid": os.getuid(),
            "gid": os.getgid(), **members}


def symlink(name, destination, **members):
    return node(name, "symlink", GO_SYMLINK | 0o777, linktarget=str(destination), **members)


class ForgedRepository(DirectoryRepository):
    """Its key is cheap to derive, and each blob has a pack of its own."""

    def __init__(self):
        super().__init__()
        self._key, self._unindexed, self._sequence = os.urandom(64), [], 0
        self.packs = {}  # the name of each blob's file
        for directory in ("data", "index", "keys", "locks", "snapshots"):
            (self.path / directory).mkdir()
        salt, password = os.urandom(64), self.password_file.read_bytes().strip()
        master = {"encrypt": _text(self._key[:32]),
                  "mac": {"k": _text(self._key[32:48]), "r": _text(self._key[48:])}}
        derived = hashlib.scrypt(password, salt=salt, n=16, r=1, p=1)
        self._store("keys", _json({"created": TIME, "kdf": "scrypt", "N": 16, "r": 1, "p": 1,
                                   "salt": _text(salt),
                                   "data": _text(_seal(derived, _json(master)))}))
        self.write("config", _seal(self._key, _json({
            "version": 2, "id": os.urandom(32).hex(), "chunker_polynomial": "3da3358b4dc173"})))

    def _store(self, directory, data):
        name = hashlib.sha256(data).hexdigest()
        self.write(f"data/{name[:2]}/{name}" if directory == "data" else f"{directory}/{name}",
                   data)
        return name

    def blob(self, plain, kind="data"):
        digest = hashlib.sha256(plain)
        if digest.hexdigest() not in self.packs:
            sealed = _seal(self._key, plain)
            header = _seal(self._key,
                           struct.pack("<BI", kind == "tree", len(sealed)) + digest.digest())
            pack = self._store("data", sealed + header + struct.pack("<I", len(header)))
            self.packs[digest.hexdigest()] = f"data/{pack[:2]}/{pack}"
            self._unindexed.append({"id": pack, "blobs": [
                {"id": digest.hexdigest(), "type": kind, "offset": 0, "length": len(sealed)}]})
        return digest.hexdigest()

    def damage(self, plain):
        """Changes one byte of the blob with this content."""
        name = self.packs[hashlib.sha256(plain).hexdigest()]
        data = bytearray(self.read(name))
        data[16] ^= 1
        self.write(name, data)

    def make_read_only(self):
        """That also spares each command the wait for its lock."""
        run("mount", "--bind", "-o", "ro", self.path, self.path)

    def tree(self, nodes):
        return self.blob(_json({"nodes": nodes}), "tree")

    def file(self, name, data=b"text", **members):
        return node(name, "file", 0o644, size=len(data),
                    content=[self.blob(data)] if data else []) | members

    def directory(self, name, nodes, **members):
        return node(name, "dir", GO_DIRECTORY | 0o755, subtree=self.tree(nodes)) | members

    def snapshot(self, nodes, path, host="elsewhere", time=TIME, **members):
        """As another program's. Returns its id."""
        tree = self.tree(nodes)
        if self._unindexed:
            self._store("index", _seal(self._key, _json({"packs": self._unindexed})))
            self._unindexed = []
        return self._store("snapshots", _seal(self._key, _json(
            {"time": time, "tree": tree, "paths": [path], "hostname": host, **members})))

    def claim(self, key, nodes, description=None, store="old-store", time=TIME, tags=None,
              used_bytes=4096, inodes=1):
        """As Orlop's. `nodes` are the volume's entries, or one node in place of its directory.
        A `description` that is a dict adds to a plain one; bytes replace it."""
        namespace, name = key.split("/")
        if not isinstance(description, bytes):
            description = _json({"orlop": 1, "claim": {"namespace": namespace, "name": name},
                                 "class": "orlop", "type": "directory", "bytes": 16 << 20,
                                 **(description or {})})
        self._sequence += 1
        tags = {"store": store, "node": f"node-of-{store}", "volume": f"volume-of-{name}",
                "sequence": self._sequence, "consistency": "snapshot", **(tags or {})}
        root = nodes if isinstance(nodes, dict) else self.directory(name, nodes)
        return self.snapshot(
            [self.directory(namespace, [root, self.file(f"{name}_claim.json", description)])],
            f"/{key}", store, time, tags=[f"orlop.{tag}={value}" for tag, value in tags.items()],
            summary={"total_bytes_processed": used_bytes, "total_files_processed": inodes})
