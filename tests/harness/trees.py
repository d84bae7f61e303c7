"""Random file trees, and their description by GNU tar and GNU find."""

import contextlib
import errno
import hashlib
import io
import os
import random
import stat
import struct
import tarfile

from .process import run

DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# cap_net_bind_service, permitted and effective
CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)
# XFS shows each ACL a second time, under such a name.
XFS_ACL_ALIAS = "trusted.SGI_ACL_"


def describe(root):
    """A dict from each path under root to all that a copy has to keep of it."""
    environment = os.environ | {"LC_ALL": "C"}
    fields = run("find", ".", "-printf", r"%p\0%y %m %U %G %T@\0%l\0%i\0", cwd=root, text=False,
                 env=environment).stdout.split(b"\0")
    found, names_by_inode = {}, {}
    for path, status, destination, inode in sorted(zip(*[iter(fields)] * 4)):
        names = names_by_inode.setdefault(inode, [])
        names.append(path)
        found[path] = {"status": status, "destination": destination, "names": names}
    archive = run("tar", "--create", "--format=posix", "--sort=name", "--numeric-owner", "--xattrs",
                  "--xattrs-include=*", "--warning=no-file-ignored", "--warning=no-timestamp", ".",
                  cwd=root, text=False, env=environment)
    assert archive.stderr == b""
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        for member in tar:
            entry = found[os.fsencode(member.name)]
            entry["device"] = (member.devmajor, member.devminor)
            entry["attributes"] = {key: value for key, value in member.pax_headers.items()
                                   if key.startswith("SCHILY.xattr.") and XFS_ACL_ALIAS not in key}
            if member.isreg():
                entry["data"] = hashlib.sha1(tar.extractfile(member).read()).hexdigest()
    return found


def assert_same(expected, actual):
    """Compares two descriptions, and shows only the first few differences."""
    __tracebackhide__ = True
    wrong = [path for path in sorted(expected.keys() | actual.keys())
             if expected.get(path) != actual.get(path)]
    assert not wrong, f"{len(wrong)} paths differ:\n" + "\n".join(
        f"{path[-200:]}\n  expected {str(expected.get(path))[:600]}\n"
        f"  found    {str(actual.get(path))[:600]}" for path in wrong[:3])


def acl(user, permissions):
    """The attribute value of an ACL that gives one more user some permissions."""
    anyone = 0xffffffff
    entries = [(0x01, 7, anyone), (0x02, permissions, user), (0x04, 5, anyone), (0x10, 7, anyone),
               (0x20, 0, anyone)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def make_chain(root, depth, name="d"):
    """Nests folders, each with a file beside the next. Returns a descriptor of the deepest."""
    fd = os.open(root, DIRECTORY)
    for _ in range(depth):
        os.mknod("before", dir_fd=fd)
        os.mkdir(name, dir_fd=fd)
        os.mknod("after", dir_fd=fd)
        fd, parent = os.open(name, DIRECTORY, dir_fd=fd), fd
        os.close(parent)
    return fd


class RandomTree:
    """Changes a tree in every way that a pod can. The same seed makes the same changes."""

    def __init__(self, root, seed):
        self.root = root
        self.random = random.Random(seed)

    def grow(self, steps):
        self._apply(steps, [self._add_file] * 5 + [self._add_folder, self._add_link] * 2
                    + [self._add_symlink, self._add_special, self._set_attribute, self._set_acl,
                       self._set_owner, self._set_mode, self._set_times])

    def grow_past_path_max(self):
        with contextlib.ExitStack() as self._open:
            path = self._folder()
            for _ in range(22):
                path += b"/" + self.random.randbytes(100).hex().encode()
                os.mkdir(path)
                path = self._shorten(path)
            self._write_new(path + b"/deep")
            os.link(path + b"/deep", self._new_path())

    def change(self, steps):
        self._apply(steps, [
            self._add_file, self._add_folder, self._add_link, self._add_symlink, self._add_special,
            self._set_attribute, self._drop_attribute, self._set_acl, self._set_owner,
            self._set_mode, self._set_times, self._overwrite_in_secret, self._resize, self._rename,
            self._rename, self._swap, self._delete, self._split_link, self._change_type])

    def _apply(self, steps, actions):
        # A random action may not suit what it hits, as when a folder is moved into itself.
        unsuitable = (errno.EINVAL, errno.ENOTEMPTY, errno.EEXIST, errno.EISDIR, errno.ENOTDIR)
        for _ in range(steps):
            with contextlib.ExitStack() as self._open:
                try:
                    self.random.choice(actions)()
                except LookupError:
                    pass
                except OSError as error:
                    if error.errno not in unsuitable:
                        raise

    def _shorten(self, folder):
        fd = os.open(folder, DIRECTORY)
        self._open.callback(os.close, fd)
        return b"/proc/self/fd/%d/." % fd

    def _folder(self):
        path = bytes(self.root)
        while True:
            with os.scandir(path) as entries:
                folders = sorted(e.path for e in entries if e.is_dir(follow_symlinks=False))
            if not folders or (len(os.listdir(path)) > 1 and self.random.random() < 0.3):
                return path
            path = self._shorten(self.random.choice(folders))

    def _existing(self, suits=lambda mode: True):
        """Raises LookupError if the folder that it tries has nothing suitable."""
        folder = self._folder()
        paths = [folder + b"/" + name for name in sorted(os.listdir(folder))]
        return self.random.choice([path for path in paths if suits(os.lstat(path).st_mode)])

    def _file_or_folder(self):
        if self.random.random() < 0.1:
            return bytes(self.root)
        return self._existing(lambda mode: stat.S_ISREG(mode) or stat.S_ISDIR(mode))

    def _new_path(self):
        length = self.random.choice([6, 6, 12, 40, 255])
        name = self.random.randbytes(length).replace(b"/", b"\n").replace(b"\0", b" ")
        return self._folder() + b"/" + name

    def _write_new(self, path):
        with open(path, "xb") as file:
            for _ in range(self.random.choice([0, 1, 1, 1, 3])):
                file.seek(self.random.choice([0, 0, 0, 70000]), os.SEEK_CUR)
                file.write(self.random.randbytes(self.random.choice([1, 100, 4096, 70001])))
            file.truncate(file.tell() + self.random.choice([0, 0, 0, 50000]))

    def _add_file(self):
        self._write_new(self._new_path())

    def _add_folder(self):
        os.mkdir(self._new_path())

    def _add_link(self):
        os.link(self._existing(lambda mode: not stat.S_ISDIR(mode)), self._new_path(),
                follow_symlinks=False)

    def _add_symlink(self):
        os.symlink(self.random.choice([b".", b"..", b"/nowhere", b"\xff\n", b"x/" * 500]),
                   self._new_path())

    def _add_special(self):
        kind = self.random.choice([stat.S_IFIFO, stat.S_IFSOCK, stat.S_IFCHR, stat.S_IFBLK])
        # Major number 60 is set aside for experiments, so no driver is behind these.
        os.mknod(self._new_path(), kind | 0o640, os.makedev(60, self.random.randrange(1000)))

    def _set_attribute(self):
        value = self.random.randbytes(self.random.choice([0, 5, 300]))
        path, name, value = self.random.choice([
            lambda: (self._file_or_folder(), f"user.{self.random.randrange(3)}", value),
            lambda: (self._existing(), "trusted.any", value),
            lambda: (self._existing(stat.S_ISREG), "security.capability", CAPABILITY)])()
        os.setxattr(path, name, value, follow_symlinks=False)

    def _drop_attribute(self):
        path = self._file_or_folder()
        names = sorted(name for name in os.listxattr(path) if XFS_ACL_ALIAS not in name)
        os.removexattr(path, self.random.choice(names))

    def _set_acl(self):
        path = self._file_or_folder()
        kind = self.random.choice(["access", "default"]) if os.path.isdir(path) else "access"
        os.setxattr(path, f"system.posix_acl_{kind}",
                    acl(self.random.randrange(1, 70000), self.random.randrange(8)))

    def _set_owner(self):
        os.lchown(self._existing(), self.random.randrange(2**31), self.random.randrange(70000))

    def _set_mode(self):
        path = self._existing(lambda mode: not stat.S_ISLNK(mode))
        os.chmod(path, self.random.randrange(0o10000))

    def _set_times(self):
        times = tuple(self.random.randrange(2 * 10**18) for _ in range(2))
        os.utime(self._existing(), ns=times, follow_symlinks=False)

    def _overwrite_in_secret(self):
        """Keeps the size and the time of modification."""
        path = self._existing(stat.S_ISREG)
        before = os.stat(path)
        with open(path, "r+b") as file:
            file.seek(self.random.choice(range(before.st_size)))
            file.write(self.random.randbytes(1))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def _resize(self):
        os.truncate(self._existing(stat.S_ISREG), self.random.randrange(100000))

    def _rename(self):
        os.rename(self._existing(), self.random.choice([self._new_path, self._existing])())

    def _swap(self):
        first = self._existing()
        folder = os.path.dirname(first)
        second = folder + b"/" + self.random.choice(sorted(os.listdir(folder)))
        if first != second:
            os.rename(first, folder + b"/spare")
            os.rename(second, first)
            os.rename(folder + b"/spare", second)

    def _delete(self):
        path = self._existing()
        (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
        return path

    def _split_link(self):
        """Replaces a file with a copy that differs in nothing but its inode."""
        path = self._existing(stat.S_ISREG)
        before = os.stat(path)
        attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
        with open(path, "rb") as old:
            os.unlink(path)
            with open(path, "xb") as new:
                new.write(old.read())
        os.chown(path, before.st_uid, before.st_gid)
        for name, value in attributes.items():
            os.setxattr(path, name, value)
        os.chmod(path, stat.S_IMODE(before.st_mode))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def _change_type(self):
        self.random.choice([os.mkdir, os.mkfifo, self._write_new])(self._delete())
