"""Stock restic, as the judge of the repositories that Orlop writes and the writer of others."""

import json
import os
import re
from urllib.parse import quote

from .paths import restic_binary
from .process import run

VERSIONS = ("0.18", "0.14")


class Restic:
    """One of VERSIONS, without a cache, on a repository of backup_targets."""

    def __init__(self, repository, version="0.18"):
        self.repository = repository
        self.version = version

    def argv(self, *arguments):
        ca_file = self.repository.ca_file
        return [restic_binary(self.version), "--no-cache",
                *(["--cacert", ca_file] if ca_file else []), *arguments]

    def environment(self):
        """The whole environment: no proxy and no login of the caller's reaches restic."""
        repository = self.repository
        address, login = repository.address, {}
        if repository.credentials_file:
            login = dict(line.split("=", 1)
                         for line in repository.credentials_file.read_text().splitlines())
        if address.startswith("s3:") and not (login.get("AWS_ACCESS_KEY_ID")
                                              and login.get("AWS_SECRET_ACCESS_KEY")):
            raise ValueError("without S3 keys restic would ask a cloud's metadata address")
        if address.startswith("rest:") and self.version == "0.14" and login:
            user, password = (quote(login[f"RESTIC_REST_{part}"], safe="")
                              for part in ("USERNAME", "PASSWORD"))
            address = address.replace("://", f"://{user}:{password}@", 1)
        return {"PATH": os.environ["PATH"], "RESTIC_REPOSITORY": address,
                "RESTIC_PASSWORD_FILE": str(repository.password_file), **login,
                **({"HTTPS_PROXY": repository.proxy.url} if repository.proxy else {})}

    def run(self, *arguments, **options):
        """Returns the finished process. The options are those of process.run()."""
        __tracebackhide__ = True
        return run(*self.argv(*arguments), env=self.environment(), **options)

    def init(self, *flags):
        self.run("init", *flags)
        return self

    def check(self, read_data=True, lock=True):
        """Fails on any error, even one that restic got past. Returns the output, which may
        remark on harmless things such as packs that no index names."""
        __tracebackhide__ = True
        result = self.run("check", *(["--read-data"] if read_data else []),
                          *([] if lock else ["--no-lock"]))
        output = result.stdout + result.stderr
        before, verdict, after = output.partition("no errors were found")
        assert verdict and not re.search(r"(?i)\berror", before + after), output
        return output

    def snapshots(self, *flags):
        """As restic's JSON has them, oldest first."""
        return json.loads(self.run("snapshots", "--json", "--no-lock", *flags).stdout) or []

    def backup(self, path, *flags, **options):
        """Returns the snapshot's id, which 0.14 shortens. With path "." and cwd=DIRECTORY, that
        directory's entries are at the root of the snapshot."""
        output = self.run("backup", "--json", "--quiet", *flags, path, **options).stdout
        return json.loads(output.splitlines()[-1])["snapshot_id"]

    def restore(self, snapshot_id, target, *flags):
        self.run("restore", snapshot_id, "--target", target, *flags)

    def forget(self, *ids_or_flags):
        return self.run("forget", *ids_or_flags).stdout

    def prune(self, *flags):
        return self.run("prune", *flags).stdout

    def unlock(self, remove_all=False):
        """Removes stale locks. restic sends SIGHUP to the pid in a lock that names this host."""
        self.run("unlock", *(["--remove-all"] if remove_all else []))

    def keeps(self, description):
        """What this version carries of a trees.describe(), also in backups of its own. It links
        only regular files. 0.14 also spoils a link's destination that is not UTF-8, and has
        attributes only for files and directories."""
        def kept(entry):
            kind = entry["status"][:1]
            entry = entry if kind == b"f" else entry | {"names": None}
            if self.version == "0.14" and kind not in (b"f", b"d"):
                entry |= {"destination": entry["destination"].decode(errors="replace"),
                          "attributes": None}
            return entry

        return {path: kept(entry) for path, entry in description.items()}
