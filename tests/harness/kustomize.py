"""Compares `orlop render -f` with `kustomize build`, object by object."""

import os
import re
import subprocess
from dataclasses import dataclass

import yaml

from .paths import kustomize_binary, orlop_binary

SECONDS = 300
BUNDLE_LABEL = "apply.orlop/bundle"
MANAGER_LABEL = "app.kubernetes.io/managed-by"
MISSING = "(missing)"


class Loader(yaml.CSafeLoader):
    """Gives unquoted scalars the types that kubectl gives them, which PyYAML's own are not."""
    yaml_implicit_resolvers = {}


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|[yYnN]",
    "int": r"[-+]?(0|[1-9][0-9_]*|0[0-7_]+|0x[0-9a-fA-F_]+|0b[01_]+|0o[0-7_]+)",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"({_pattern})\Z"), None)
Loader.bool_values = {**Loader.bool_values, "y": True, "n": False}


@dataclass
class Build:
    status: int
    objects: list
    errors: str


def _build(*argv):
    # Without a network, a remote resource that nobody noticed cannot be fetched.
    result = subprocess.run(["unshare", "--map-root-user", "--net", *argv], capture_output=True,
                            stdin=subprocess.DEVNULL, timeout=SECONDS)
    errors = result.stderr.decode(errors="replace")
    if errors.startswith("unshare:"):
        raise OSError(errors)
    return Build(result.returncode,
                 [each for each in yaml.load_all(result.stdout, Loader) if each is not None],
                 "\n".join(line for line in errors.splitlines() if not line.startswith("# Warn")))


def build_with_kustomize(directory):
    return _build(kustomize_binary(), "build", directory)


def build_with_orlop(directory):
    return _build(orlop_binary(), "render", "--config", os.devnull, "-f", directory)


def _identity(obj):
    metadata = obj.get("metadata", {})
    return " ".join(str(part) for part in (
        obj.get("apiVersion"), obj.get("kind"), metadata.get("namespace"), metadata.get("name"))
        if part)


def _with_orlops_labels(obj):
    labels = {MANAGER_LABEL: "orlop", **(obj["metadata"].get("labels") or {})}
    if (obj.get("apiVersion"), obj.get("kind")) != ("v1", "Namespace"):
        labels[BUNDLE_LABEL] = "files"
    return {**obj, "metadata": {**obj["metadata"], "labels": labels}}


def _differing_fields(path, theirs, ours):
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in {**theirs, **ours}:
            yield from _differing_fields(f"{path}.{key}", theirs.get(key, MISSING),
                                         ours.get(key, MISSING))
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours)):
            yield from _differing_fields(f"{path}[{index}]", *pair)
    elif theirs != ours or isinstance(theirs, bool) != isinstance(ours, bool):
        yield f"{path}: kustomize has {theirs!r:.300}, Orlop has {ours!r:.300}"


def differences(theirs, ours):
    """One line for each way in which two lists of objects differ, but for their order and the two
    labels that Orlop adds."""
    left = list(ours)
    for obj in theirs:
        name = _identity(obj)
        index = next((i for i, each in enumerate(left) if _identity(each) == name), None)
        if index is None:
            yield f"{name}: only kustomize has it"
        else:
            yield from _differing_fields(f"{name}: ", _with_orlops_labels(obj), left.pop(index))
    for obj in left:
        yield f"{_identity(obj)}: only Orlop has it"


def compare(theirs, ours):
    """Returns "equal", "both fail", "refused" or "different" for two Builds, and the details."""
    if ours.status not in (0, 1):
        return "different", f"Orlop ended with status {ours.status}: {ours.errors}"
    if ours.status and ours.objects:
        return "different", f"Orlop refused only a part: {ours.errors}"
    if ours.status:
        return ("both fail", theirs.errors) if theirs.status else ("refused", ours.errors)
    if theirs.status:
        return "different", f"only kustomize fails: {theirs.errors}"
    found = list(differences(theirs.objects, ours.objects))
    return "different" if found else "equal", "\n".join(found)
