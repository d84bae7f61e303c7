"""`make compare-kustomizations`: Orlop beside kustomize, on other people's kustomizations.

Each subdirectory of the corpus is the checkout of one repository. Its kustomizations are taken in
the order of their paths' hashes until kustomize has built enough of them, so Orlop has no say in
the choice. Components are built only as parts of others.
"""

import argparse
import hashlib
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import]

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness.kustomize import Build, build_with_kustomize, build_with_orlop, compare  # noqa: E402

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
UNSUPPORTED_FIELDS = ("vars", "helmCharts", "helmGlobals", "helmChartInflationGenerator",
                      "generators", "transformers", "validators")
REMOTE = "remote"
REMOTE_PATH = re.compile(r"([\w.-]+=)?(\w+://|git::|[\w-]+@[\w.-]+[:/]|github\.com[:/])")
FIELDS_WITH_PATHS = ("resources", "bases", "components", "crds", "configurations", "openapi",
                     "patches", "patchesStrategicMerge", "patchesJson6902", "replacements",
                     "configMapGenerator", "secretGenerator")
OUTCOMES = EQUAL, UNSUPPORTED, REFUSED, BOTH_FAIL, NOTED, DIFFERENT = (
    "equal", "unsupported", "refused", "both fail", "noted", "different")
TARGET_PERCENT = 95


@dataclass(frozen=True)
class Result:
    directory: Path
    built: bool
    needs: set[str]
    outcome: str
    details: str


def read_kustomization(directory: Path) -> dict[str, Any]:
    """Returns nothing for what cannot be read: both programs will say why."""
    for name in FILE_NAMES:
        try:
            fields = next(yaml.load_all((directory / name).read_bytes(), yaml.CBaseLoader), None)
        except (OSError, yaml.YAMLError):
            continue
        if isinstance(fields, dict):
            return fields
    return {}


def paths_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from paths_in(each)
    elif isinstance(value, dict):
        yield from paths_in([value.get(key) for key in ("path", "files", "envs", "env")])


def unsupported_needs(directory: Path, seen: set[Path]) -> set[str]:
    """What a tree uses of the things that Orlop refuses by name."""
    seen.add(directory.resolve())
    fields = read_kustomization(directory)
    needs = {name for name in UNSUPPORTED_FIELDS if fields.get(name)}
    for path in paths_in([fields.get(name) for name in FIELDS_WITH_PATHS]):
        if REMOTE_PATH.match(path):
            needs.add(REMOTE)
        elif os.path.isdir(directory / path) and (directory / path).resolve() not in seen:
            needs |= unsupported_needs(directory / path, seen)
    return needs


def judge(directory: Path) -> Result:
    needs = unsupported_needs(directory, set())
    theirs = (Build(1, [], "it was not run, as it would fetch something") if REMOTE in needs
              else build_with_kustomize(directory))
    ours = build_with_orlop(directory)
    outcome, details = compare(theirs, ours)
    named = [need for need in needs if re.search(rf"\b{need}\b", ours.errors, re.IGNORECASE)]
    if outcome in (REFUSED, BOTH_FAIL) and named:
        outcome, details = UNSUPPORTED, ", ".join(sorted(named))
    if outcome == DIFFERENT and ours.status == 0 and "kustomize would" in ours.errors:
        outcome, details = NOTED, f"{ours.errors}\n{details}"
    return Result(directory, theirs.status == 0, needs, outcome, details)


def judge_repository(repository: Path, wanted: int) -> list[Result]:
    directories = {path.parent for name in FILE_NAMES for path in repository.rglob(name)}
    results: list[Result] = []
    for directory in sorted(directories, key=lambda each: hashlib.sha256(
            bytes(each.relative_to(repository))).digest()):
        if wanted and sum(result.built for result in results) == wanted:
            break
        if read_kustomization(directory).get("kind") != "Component":
            results.append(judge(directory))
    return results


def print_row(title: str, results: list[Result]) -> None:
    counts = Counter(result.outcome for result in results)
    print(f"{title:44}{sum(result.built for result in results):6}",
          *(f"{counts[outcome]:12}" for outcome in OUTCOMES), sep="")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a directory of checked-out repositories")
    parser.add_argument("--per-repository", type=int, default=15, metavar="N",
                        help="how many that kustomize builds to take from each; 0 takes all")
    arguments = parser.parse_args()
    repositories = sorted(path for path in arguments.corpus.glob("*") if path.is_dir())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        groups = list(pool.map(lambda each: judge_repository(each, arguments.per_repository),
                               repositories))
    results = [result for group in groups for result in group]
    in_scope = [result for result in results if result.built and not result.needs]
    if not in_scope:
        parser.error(f"no directory in {arguments.corpus} has a kustomization to compare")

    for result in results:
        if result.outcome != EQUAL:
            print(f"{result.outcome}: {result.directory}",
                  *(line[:400] for line in result.details.splitlines()[:5]), sep="\n    ")
    print(f"\n{'':44}{'built':>6}", *(f"{outcome:>12}" for outcome in OUTCOMES), sep="")
    for repository, group in zip(repositories, groups):
        print_row(repository.name, group)
    print_row("all", results)

    equal = sum(result.outcome == EQUAL for result in in_scope)
    different = sum(result.outcome == DIFFERENT for result in results)
    print(f"\n{equal} of the {len(in_scope)} that kustomize builds and that need nothing "
          f"unsupported are equal; the target is {TARGET_PERCENT}%.",
          f"Different in silence: {different}.", sep="\n")
    return 1 if different or 100 * equal < TARGET_PERCENT * len(in_scope) else 0


if __name__ == "__main__":
    sys.exit(main())
