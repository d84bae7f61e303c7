"""`orlop render` gives the objects that kustomize gives, for seeded trees of overlays."""

import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.kustomize import Build, build_with_kustomize, build_with_orlop, compare
from harness.overlays.layers import STEPS, Tree

USUAL_SEEDS = 100
FIRST_SEED = int(os.environ.get("FIRST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("KUSTOMIZE_SEEDS", USUAL_SEEDS)))


def test_seeded_overlays_give_what_kustomize_gives(tmp_path):
    def play(seed):
        top, features = Tree(seed).save(tmp_path / str(seed))
        outcome, details = compare(build_with_kustomize(top), build_with_orlop(top))
        if outcome in ("equal", "both fail"):
            shutil.rmtree(top.parent)
            return outcome, features, None
        return outcome, features, f"seed {seed} is {outcome}, in {top}:\n{details:.1000}"

    outcomes, used, failures = Counter(), Counter(), []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for outcome, features, failure in pool.map(play, SEEDS):
            outcomes[outcome] += 1
            used.update({name: count * (outcome == "equal") for name, count in features.items()})
            failures += filter(None, [failure])
    print(f"{dict(outcomes)}; {len(used)} features")
    assert not failures, "\n\n".join(failures[:10])

    if len(SEEDS) >= USUAL_SEEDS:
        assert outcomes["equal"] >= 0.75 * len(SEEDS)
        assert outcomes["both fail"] >= 0.05 * len(SEEDS)
        assert [name for name in (*STEPS, *used) if not used[name]] == []


def widget(name="a", labels=None, **spec):
    return {"apiVersion": "example.org/v1", "kind": "Widget", "spec": {"on": True, **spec},
            "metadata": {"name": name, "labels": {
                "app.kubernetes.io/managed-by": "orlop", "apply.orlop/bundle": "files",
                **(labels or {})}}}


@pytest.mark.parametrize("status, objects, outcome", [
    (0, [widget()], "equal"),
    (1, [], "refused"),
    (0, [], "different"),
    (0, [widget(), widget()], "different"),
    (0, [widget("b")], "different"),
    (0, [widget(on=1)], "different"),
    (0, [widget(more=None)], "different"),
    (0, [widget(labels={"more": "a"})], "different"),
    (0, [widget(labels={"app.kubernetes.io/managed-by": "other"})], "different"),
    (1, [widget()], "different"),
    (-11, [], "different")])
def test_the_comparison_allows_only_for_orlops_labels(status, objects, outcome):
    theirs = Build(0, [{**widget(), "metadata": {"name": "a"}}], "")
    assert compare(theirs, Build(status, objects, ""))[0] == outcome


def test_the_comparison_wants_a_refusal_where_kustomize_fails():
    assert compare(Build(1, [], ""), Build(0, [widget()], ""))[0] == "different"
    assert compare(Build(1, [], ""), Build(1, [], ""))[0] == "both fail"
