"""Fails when a folder of src/ includes from its own row or from a row above it."""

import re
import sys
from pathlib import Path

ROWS = [
    ["cli"],
    ["daemon"],
    ["admin"],
    ["controllers", "hostpath", "share", "apply"],
    ["volume"],
    ["kube", "csi", "control", "store"],
    ["net", "host", "tree", "config"],
    ["codec"],
    ["base"],
]
DEPTH = {folder: depth for depth, row in enumerate(ROWS) for folder in row}
# The volume layer knows no Kubernetes and no gRPC, although both lie below it.
FORBIDDEN = {("volume", "kube"), ("volume", "csi"), ("volume", "net")}


def violations(path: Path) -> list[str]:
    folder = path.parent.name
    if folder not in DEPTH:
        return [f"{path}: folder {folder} has no row; add it to tools/check_layers.py"]
    found = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        include = re.match(r'#include "([^/"]*)', line)
        if not include or include[1] == folder:
            continue
        if DEPTH.get(include[1], -1) <= DEPTH[folder] or (folder, include[1]) in FORBIDDEN:
            found.append(f"{path}:{number}: {folder}/ may not include from {include[1]}")
    return found


def main() -> int:
    found = [line for path in sorted(Path("src").glob("*/*.[ch]")) for line in violations(path)]
    for line in found:
        print(line, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
