"""A workload that keeps swapping its folders and files for links to somewhere else, and the canary
files that it points at. Run as a program, with VOLUME and OUTSIDE, it needs only Python."""

import ctypes
import os
import sys

SECRET = "canary-secret"
AT_FDCWD = -100
RENAME_EXCHANGE = 2
DEPTH = 12  # more folders than the walk keeps open


def make_canaries(outside):
    """Mirrors the names in a swapped folder, so that a walk that strays finds them."""
    os.makedirs(f"{outside}/d")
    for name in ("file", "d/file", SECRET):
        with open(f"{outside}/{name}", "w") as file:
            file.write(SECRET)


def plant(volume, outside):
    """Returns the pairs of paths to exchange."""
    pairs = []
    for index in range(8):
        base = f"{volume}/{index}"
        os.makedirs(f"{base}/folder/" + "d/" * DEPTH)
        os.mkdir(f"{base}/shallow")
        for name in ("file", "other", "folder/file", "folder/d/file"):
            with open(f"{base}/{name}", "w") as file:
                file.write("inside")
        os.symlink(outside, f"{base}/to-folder")
        os.symlink(f"{outside}/file", f"{base}/to-file")
        os.mkfifo(f"{base}/fifo")
        os.mkdir(f"{volume}/top{index}")
        pairs += [(f"{base}/folder", f"{base}/to-folder"), (f"{base}/file", f"{base}/to-file"),
                  (f"{base}/other", f"{base}/fifo")]
        # Lifting a deep folder to the top makes a walk that trusts ".." climb out of the volume.
        lifted = f"{base}/shallow/a/b/c"
        os.makedirs(f"{lifted}/" + "d/" * DEPTH)
        pairs.append((lifted, f"{volume}/top{index}"))
    return pairs


def main(volume, outside):
    renameat2 = ctypes.CDLL(None).renameat2
    os.chdir(volume)
    pairs = [(a.encode(), b.encode()) for a, b in plant(".", outside)]
    print("swapping", flush=True)
    while True:
        for a, b in pairs:
            renameat2(AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE)


if __name__ == "__main__":
    main(*sys.argv[1:])
