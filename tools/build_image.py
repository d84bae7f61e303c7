"""Writes an OCI image archive whose only file is the static binary, /orlop.

Equal arguments and an equal binary give equal bytes. Run it through make.
"""

import argparse
import gzip
import hashlib
import io
import json
import re
import tarfile
from datetime import datetime, timezone
from pathlib import Path

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
MEDIA_TYPE = "application/vnd.oci.image."
# A number, since the kubelet cannot check that a name is not root.
USER = "65532:65532"
_WORD = r"[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*"
NAME = re.compile(rf"(localhost|[a-z0-9-]+(\.[a-z0-9-]+)+|[a-z0-9-]+(?=:))(:\d+)?(/{_WORD})+"
                  r":\w[\w.-]{0,127}", re.ASCII)


def tar_of(files: dict[str, bytes], mode: int, epoch: int) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(content), mode, epoch
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def encode(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def build(binary: bytes, name: str, version: str, arch: str, epoch: int) -> tuple[bytes, str]:
    """Returns the archive and the digest of its image."""
    files = {"oci-layout": encode({"imageLayoutVersion": "1.0.0"})}

    def add_blob(kind: str, content: bytes) -> dict[str, object]:
        files["blobs/" + digest(content).replace(":", "/")] = content
        return {"mediaType": MEDIA_TYPE + kind, "digest": digest(content), "size": len(content)}

    layer = tar_of({"orlop": binary}, 0o755, epoch)
    platform = {"os": "linux", "architecture": ARCHITECTURES[arch]}
    config = {
        **platform,
        "created": datetime.fromtimestamp(epoch, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "config": {"User": USER, "Entrypoint": ["/orlop"], "Env": ["PATH=/"],
                   "Labels": {"org.opencontainers.image.title": "Orlop",
                              "org.opencontainers.image.version": version}},
        "rootfs": {"type": "layers", "diff_ids": [digest(layer)]}}
    manifest = encode({
        "schemaVersion": 2, "mediaType": MEDIA_TYPE + "manifest.v1+json",
        "config": add_blob("config.v1+json", encode(config)),
        "layers": [add_blob("layer.v1.tar+gzip", gzip.compress(layer, mtime=0))]})
    entry = add_blob("manifest.v1+json", manifest)
    entry["platform"] = platform
    entry["annotations"] = {"io.containerd.image.name": name,
                            "org.opencontainers.image.ref.name": name.rpartition(":")[2]}
    files["index.json"] = encode(
        {"schemaVersion": 2, "mediaType": MEDIA_TYPE + "index.v1+json", "manifests": [entry]})
    return tar_of(files, 0o644, epoch), digest(manifest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--name", required=True)
    parser.add_argument("--version", required=True)
    parser.add_argument("--arch", required=True, choices=ARCHITECTURES)
    parser.add_argument("--epoch", required=True, type=int)
    args = parser.parse_args()
    # containerd imports a shorter name as it stands, and the kubelet then does not find it.
    if not NAME.fullmatch(args.name):
        parser.error(f'"{args.name}" is no full image name; set IMAGE to HOST/PATH:TAG, such as '
                     "registry.example/orlop:1.0")
    archive, image = build(args.binary.read_bytes(), args.name, args.version, args.arch, args.epoch)
    args.archive.parent.mkdir(parents=True, exist_ok=True)
    partial = args.archive.with_name(args.archive.name + ".partial")
    partial.write_bytes(archive)
    partial.replace(args.archive)
    print(f"  IMAGE   {args.archive}\n          {args.name}@{image}")


if __name__ == "__main__":
    main()
