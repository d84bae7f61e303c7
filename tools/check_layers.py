"""Fails when a file at any depth of src/ includes from a folder that is not below its own,
or asks which type a volume is without being a back end."""

import re
import sys
from pathlib import Path

# A folder includes only from itself and from the rows below its own.
ROWS = [
    ["cli"],
    ["tasks", "daemon"],
    ["controllers", "hostpath", "share", "apply", "backup"],
    ["model", "volume"],
    ["kube", "csi", "control", "store", "archive", "restic"],
    ["net", "host", "tree", "config"],
    ["codec", "crypto"],
    ["base"],
]
# The same rule among the subfolders of one folder. Its own files are what they share, or what
# wires them together, so those may include and be included by all of them.
SUBFOLDER_ROWS: dict[str, list[list[str]]] = {
    "cli": [["commands"]],
    "daemon": [["rpc"]],
    "controllers": [["volume", "snapshot", "schedule"], ["recovery"]],
    "apply": [["install", "render"], ["kustomize"]],
    "volume": [["ops"], ["backend"], ["capture"]],
    "kube": [["reconcile"], ["cache"], ["client"]],
    "net": [["http", "grpc"], ["tls"]],
    "host": [["block", "quota", "pause"], ["mount"]],
    "restic": [["target"]],
    "tree": [["copy"]],
}
# The volume layer knows no Kubernetes and no gRPC, although they lie below it.
FORBIDDEN = {("volume", "kube"), ("volume", "csi"), ("volume", "net")}
# Headers that only some folders may include, so that a library can be replaced in one place.
CONFINED = {
    "bearssl.h": {"net/tls", "crypto"},
    "mbedtls/ssl.h": {"net/tls"},
    "psa/crypto.h": {"net/tls"},
    "net/tls/engine.h": {"net/tls"},
    "net/tls/credentials_internal.h": {"net/tls"},
    "net/tls/verifier.h": {"net/tls"},
}
# Outside this folder, code asks a volume's back end what it needs to know. It names no back end,
# and compares neither a type nor its name, so that a new type needs no change there.
BACKENDS = ("volume", "backend")
TYPE_TEST = re.compile(
    r"""\b\w+_backend\b | \bbackends\b\[ | backend/(table|image_file)\.h
      | \bbackend_find_type\( | backend_of\([^()]*\)\ [!=]=
      | \b(record|volume|snapshot)(->|\.)type\ [!=]=
      | \b(str_eq|strcmp)\([^;]*(->|\.)type(->|\.)name\b""",
    re.VERBOSE,
)


def row_of(rows: list[list[str]], folder: str) -> int | None:
    return next((number for number, row in enumerate(rows) if folder in row), None)


def is_placed(folders: tuple[str, ...]) -> bool:
    if len(folders) == 2:
        return row_of(SUBFOLDER_ROWS.get(folders[0], []), folders[1]) is not None
    return len(folders) == 1 and row_of(ROWS, folders[0]) is not None


def may_include(own: tuple[str, ...], other: tuple[str, ...]) -> bool:
    if not is_placed(other) or (own[0], other[0]) in FORBIDDEN:
        return False
    for rows, mine, theirs in zip((ROWS, SUBFOLDER_ROWS.get(own[0], [])), own, other):
        if mine != theirs:
            return (row_of(rows, theirs) or 0) > (row_of(rows, mine) or 0)
    return True


def violations(root: Path, path: Path) -> list[str]:
    folder = path.parent.relative_to(root)
    if not is_placed(folder.parts):
        return [f"{path}: the folder {folder}/ has no row; add it to tools/check_layers.py"]
    found = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if folder.parts != BACKENDS and TYPE_TEST.search(line):
            found.append(f"{path}:{number}: tests a volume's type; add a member to struct backend")
        include = re.match(r'#\s*include (["<])([^">]*)', line)
        if not include:
            continue
        is_ours, header = include[1] == '"', include[2]
        is_confined = header in CONFINED and str(folder) not in CONFINED[header]
        if is_confined or (is_ours and not may_include(folder.parts, Path(header).parent.parts)):
            found.append(f"{path}:{number}: {folder}/ may not include {header}")
    return found


def main() -> int:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else "src")
    found = [line for path in sorted(root.rglob("*.[ch]")) for line in violations(root, path)]
    for line in found:
        print(line, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
