"""The keys `pools` and `defaultPool`, as the daemon reads them."""

import pytest

from harness.csi import Driver
from harness.health import conditions
from harness.pools import OFFLINE, filled_volume, places, pools, read, settings, states
from harness.stores import MIB
from harness.wait import wait_for


def named(name):
    return f"pools:\n  {name}:\n    path: DIR/a\n"


def with_key(line):
    return f"{named('big')}    {line}\n"


# The text after a first line, the line that is blamed, and what the message must hold.
MISTAKES = {
    "a list": ("pools: [big]\n", 2, ["pools", "expected"]),
    "only a path": ("pools:\n  big: DIR/a\n", 3, ["big", "path"]),
    "no path": ("pools:\n  big: {reserve: 1Gi}\n", 3, ["big", "path"]),
    "relative path": ("pools:\n  big:\n    path: mnt/big\n", 3, ["big", "path", "absolute"]),
    "misspelt key": (with_key("reserv: 2%"), 3, ["big", 'did you mean "reserve"']),
    "a key of the node": (with_key("overcommit: true"), 3, ["big", "overcommit", "expected"]),
    "key twice": (with_key("path: DIR/b"), 5, ["path", "twice"]),
    "name twice": (named("big") + "  big:\n    path: DIR/b\n", 5, ["big", "twice"]),
    "bad reserve": (with_key("reserve: lots"), 3, ["big", "reserve", "expected", "%"]),
    "reserve above all": (with_key("reserve: 101%"), 3, ["big", "reserve", "expected"]),
    "small size": (with_key("size: 299Mi"), 3, ["big", "size", "300Mi"]),
    "no size at all": (with_key("size: 0"), 3, ["big", "size", "300Mi"]),
    "size as a share": (with_key("size: 50%"), 3, ["big", "size", "expected"]),
    "upper case": (named("Big"), 3, ["Big", "lower-case"]),
    "a slash": (named("a/b"), 3, ["a/b", "lower-case"]),
    "long name": (named("a" * 41), 3, ["a" * 40, "40"]),
    "no class could have the name": (named("big-"), 3, ["big-"]),
    "default": (named("default"), 3, ["default"]),
    "image": (named("image"), 3, ["image"]),
    "another pool's class": (named("big-image"), 3, ["big-image"]),
    "too many": ("pools:\n" + "".join(f"  p{n}: {{path: DIR/{n}}}\n" for n in range(17)), 2,
                 ["16"]),
    "unknown home": (named("big") + "defaultPool: bug\n", 5, ["defaultPool", "bug"]),
}


def refusal(orlop):
    orlop.start(wait=False)
    wait_for("the start to end", lambda: not orlop.running or orlop.notifications)
    assert orlop.process.exit_status == 2, orlop.log()
    return orlop.log(1)


@pytest.mark.parametrize("text, line, fragments", MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_with_its_line_and_nothing_is_made(make_orlop, tmp_path, text, line,
                                                              fragments):
    orlop = make_orlop(start=False, config="apply: false\n" + text.replace("DIR", str(tmp_path)))
    message = refusal(orlop)
    assert [each for each in fragments if each not in message] == [], message
    assert message.startswith(f"orlop: {orlop.config_file}:")
    assert f":{line}: " in message or f"(line {line})" in message
    assert not orlop.state_dir.exists() and list(tmp_path.iterdir()) == []


def test_the_most_pools_the_oddest_names_and_paths(make_orlop, tmp_path):
    paths = {name: tmp_path / name for name in ("a" * 40, "7", "no", "images", "default-2")}
    paths |= {"odd": tmp_path / "a b/ü,%s\\040", "slashes": f"{tmp_path}//deep/er/"}
    # Neither of these lies inside the other.
    paths |= {f"p{length}": tmp_path / ("p" * length) for length in range(1, 10)}
    orlop = make_orlop(config=OFFLINE | settings(**paths) | {"defaultPool": "default"})
    assert len(paths) == 16 and states(orlop) == dict.fromkeys(["default", *paths], "Present")
    with Driver(orlop) as driver:
        volumes = {filled_volume(driver, name, name.encode()): name for name in paths}
        orlop.restart()
        assert places(orlop) == volumes
        assert {volume: read(driver, volume).decode() for volume in volumes} == volumes


def test_a_drop_in_adds_pools_and_replaces_those_of_the_same_name(make_orlop, tmp_path):
    orlop = make_orlop(start=False, config=OFFLINE | {"defaultPool": "added"} | settings(
        kept={"path": tmp_path / "kept", "reserve": "3Mi"},
        replaced={"path": tmp_path / "earlier", "reserve": "9Mi"}))
    drop_ins = orlop.config_file.with_suffix(".d")
    drop_ins.mkdir()
    (drop_ins / "10-windows.yaml").write_bytes(
        f"\ufeffpools:\r\n  added:\r\n    path: {tmp_path}/added\r\n".encode())
    (drop_ins / "20-later.yaml").write_text(f"pools: {{replaced: {{path: {tmp_path}/later}}}}\n")
    (drop_ins / "30-empty.yaml").write_text("pools:\n")
    found = pools(orlop.start())
    assert {name: each["path"] for name, each in found.items()} == {
        "default": str(orlop.state_dir), "kept": f"{tmp_path}/kept", "added": f"{tmp_path}/added",
        "replaced": f"{tmp_path}/later"}
    assert [name for name, each in found.items() if each["home"]] == ["added"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["added", "kept", "later"]
    # They share a filesystem, so the replaced reserve would hold for all.
    assert found["replaced"]["space"]["reserveBytes"] == 3 * MIB

    mistake = drop_ins / "40-mistake.yaml"
    mistake.write_bytes(b"\xef\xbb\xbfpools:\r\n  late:\r\n    path: here\r\n")
    complaint = f'{mistake}:1: pools: late (line 2): path: expected an absolute path, not "here"'
    assert complaint in conditions(orlop, "Configuration")["Invalid"]["message"]
    assert set(states(orlop).values()) == {"Present"}
    orlop.stop()
    assert complaint in refusal(orlop)
