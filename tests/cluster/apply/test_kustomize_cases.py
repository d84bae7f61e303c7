"""Kustomizations whose result is not what one would guess, against kubectl's kustomize; and those
that Orlop refuses."""

import resource
import textwrap

import pytest
import yaml

from harness.applying import Applier
from harness.paths import kubernetes_binary, orlop_is_sanitized
from harness.process import run

APP = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: app, annotations: {version: 1.10, flag: true}, finalizers: [a, b]}
spec:
  replicas: 1
  paused: null
  strategy:
  template:
    spec:
      serviceAccountName: robot
      initContainers:
      containers:
      - name: main
        image: host:5000/app:1
        args: [yes, 0755, 1e3, 2001-12-14]
        env: [{name: A, value: "1"}, {name: B, value: b}]
        envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: login}}]
        ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP},
                {containerPort: 80}]
      - {name: side, image: "side:3"}
      volumes: [{name: data, image: {reference: "data:1"}}, {name: tmp, emptyDir: {}}]
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, labels: {tier: back}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: binding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: robot}, {kind: ServiceAccount, name: default}]
---
apiVersion: a.example/v1
kind: Thing
metadata: {name: thing}
defaults: &defaults {a: 1, b: 2}
spec:
  b: 3
  <<: *defaults
  secret: login
  empty: {a: , b: ._5}
  folded: >
    a
      b
    c

    d
  list: [{name: a}]
"""
BASE = """
resources: [app.yaml]
commonLabels: {app: one}
configMapGenerator: [{name: settings, literals: [a=1, 'b="<&>"']}]
secretGenerator: [{name: login, literals: [password=hunter2]}]
"""
FILES = {
    "base/app.yaml": APP, "base/kustomization.yaml": BASE,
    "site/a.env": "\ufeff# note\r\n  A=1 \r\n\r\nB\r\nC='q'=\t\u2028\x08",
    "site/long": "x" * 52, "site/binary": b"\xff\x00" * 60,
    "site/names.yaml": "nameReference: [{kind: Secret, fieldSpecs: [{path: spec/secret}]}]\n"
                       "commonLabels: [{kind: Thing, path: spec/list/labels, create: true}]",
    "part/kustomization.yaml": "kind: Component\nnameSuffix: -part\nconfigMapGenerator:\n"
                               "- {name: settings, behavior: merge, literals: [a=2]}",
}


def merge(fields, rest=""):
    patch = f"apiVersion: apps/v1\nkind: Deployment\n{fields}"
    if "metadata" not in fields:
        patch += "\nmetadata: {name: app}"
    return f"patches:\n- patch: |\n{textwrap.indent(patch, '    ')}\n  {rest}"


def pod(fields):
    return merge(f"spec: {{template: {{spec: {{{fields}}}}}}}")


def operations(*each, target="{kind: Deployment}"):
    return f"patches:\n- target: {target}\n  patch: |\n" + "".join(f"    - {one}\n" for one in each)


def replacement(source, path, options="{}"):
    return (f"replacements: [{{source: {source}, targets: [{{select: {{kind: Deployment}}, "
            f"fieldPaths: ['{path}'], options: {options}}}]}}]")


MARK = "{op: add, path: /metadata/annotations/seen, value: 1}"
MAIN = "spec.template.spec.containers.[name=main]"
EQUAL = {
    "types": "",
    "names": "namePrefix: a-\nnameSuffix: -z\nnamespace: site",
    "component": "components: [../part]\nnamePrefix: a-",
    "configurations": "configurations: [names.yaml]\ncommonLabels: {b: c}",
    "a label reaches its twins": "labels: [{pairs: {app: two}}]",
    "a patch reaches its twins": merge("metadata: {name: app, labels: {app: two}}"),
    "templates": "labels: [{pairs: {b: 'true'}, includeTemplates: true}]\n"
                 "commonAnnotations: {c: d}",
    "images": "images: [{name: 'side:3', newName: other}, {name: data, newTag: '2'},\n"
              "         {name: 'host:5000/a.p', newName: b, newTag: ''}]",
    "tag suffix": "images: [{name: side, tagSuffix: -x}]",
    "replicas": "replicas: [{name: app, count: 3}]",
    "a quoted field stays text": pod("containers: [{name: main, env: [{name: A, value: 2}]}]"),
    "order": pod("containers: [{name: new, env: [{name: N, value: null}]}, {name: side}]"),
    "two keys": pod("containers: [{name: main, ports: [{containerPort: 53, protocol: TCP, name: a},"
                    " {containerPort: 80, protocol: TCP, name: b}, {containerPort: 1}]}]"),
    "delete": pod("volumes: [{name: tmp, $patch: delete}, {name: absent, $patch: delete}]"),
    "replace a list": pod("volumes: [{name: new}, {$patch: replace}]"),
    "replace an element": pod("containers: [{name: main, $patch: replace, image: x}]"),
    "replace the object": merge("$patch: replace\nspec: {replicas: 5}"),
    "delete the object": merge("$patch: delete"),
    "scalars": merge("metadata: {name: app, finalizers: [c, b]}"),
    "null with a target": merge("metadata: {name: x, annotations: {flag: null}}",
                                "target: {name: 'a.*|b', kind: 'Deploy[a-z]{4}'}"),
    "rename": merge("metadata: {name: x}",
                    "target: {kind: Deployment}\n  options: {allowNameChange: true}"),
    "a lost history": "patches: [{patch: '{apiVersion: v1, kind: ConfigMap,"
                      " metadata: {name: settings, annotations: null}}'}]",
    "old spellings": "patchesStrategicMerge: ['{apiVersion: a.example/v1, kind: Thing, metadata:"
                     " {name: thing}, spec: {list: [{name: b}]}}']\nnamePrefix: a-\n"
                     f"patchesJson6902: [{{target: {{name: app}}, patch: '- {MARK}'}}]",
    "operations": operations(
        "{op: replace, path: /spec/absent, value: yes}", "{op: test, path: /spec/none, value: ~}",
        "{op: add, path: /metadata/finalizers/-1, value: c}",
        "{op: move, from: /metadata/finalizers/0, path: /spec/a~1b~0}",
        "{op: copy, from: /spec/template, path: /spec/template/again}",
        "{op: remove, path: /metadata/finalizers/-2}"),
    "selectors": operations(MARK, target="{labelSelector: 'app in (one, x), tier!=back, !b'}"),
    "generators": "generatorOptions: {labels: {a: b}, immutable: true}\nconfigMapGenerator:\n"
                  "- {name: new, envs: [a.env], files: [binary, key=long]}\n- {name: empty}\n"
                  "secretGenerator:\n- {name: login, behavior: merge, files: [long], type: a/b}\n"
                  "- {name: empty, options: {disableNameSuffixHash: true}}",
    "local": "configMapGenerator: [{name: local, options: {annotations:"
             " {config.kubernetes.io/local-config: 'true'}}}]",
    "a piece": replacement("{kind: Thing}", f"{MAIN}.image", "{delimiter: ':', index: 2}"),
    "created": replacement("{name: settings, fieldPath: data.a}", f"{MAIN}.env.[name=C].value",
                           "{create: true}"),
    "every": replacement("{kind: Thing, fieldPath: spec.list}",
                         "spec.template.spec.containers.*.[a.b]", "{create: true}"),
}
DOUBLING = [f"{{op: copy, from: /spec, path: /spec/c{i}}}" for i in range(60)]
REFUSED = {
    "the field vars is not": "vars: [{name: A}]",
    "the field helmCharts is not": "helmCharts: [{name: a}]",
    "the field transformers is not": "transformers: [a.yaml]",
    "no field patches.targets": "patches: [{targets: {}}]",
    "no remote resource": "components: ['github.com/a/b?ref=v1']",
    "kind must be Component": "components: [../base]",
    "outside the kustomization's": "configMapGenerator: [{name: a, files: [../base/app.yaml]}]",
    "Deployment other: the patch matches no": merge("metadata: {name: other}"),
    "has no name, by which": pod("containers: [{image: a}]"),
    "/spec/a/b does not exist": operations("{op: add, path: /spec/a/b, value: 1}"),
    "(?i)app is invalid or not supported": operations(MARK, target="{name: '(?i)app'}"),
    "within JSON or YAML text": replacement("{kind: Thing}", f"{MAIN}.image.a"),
    "metadata.labels.a must be text": merge("metadata: {name: app, labels: {a: 1}}"),
    "set `behavior`": "secretGenerator: [{name: login, literals: [a=hunter2]}]",
    "expected KEY=VALUE": "secretGenerator: [{name: a, literals: [hunter2]}]",
    "a key of letters": "secretGenerator: [{name: a, literals: ['hunter2 =']}]",
    "cannot read the file": "secretGenerator: [{name: a, files: [a=hunter2]}]",
    "has this key already": "secretGenerator: [{name: a, literals: [hunter2=, hunter2=]}]",
    "test of /data/password fails": operations("{op: test, path: /data/password, value: hunter2}",
                                               target="{kind: Secret}"),
    "no piece at options.index": replacement(
        "{kind: Secret, fieldPath: data.password, options: {delimiter: x, index: 9}}", "spec.a"),
}
BOMBS = {
    "copies": (operations(*DOUBLING), "more than 32 MiB"),
    "depth": (operations(*[f"{{op: copy, from: /spec/{a}, path: /spec/{b}/in}}\n"
                           f"    - {{op: add, path: /spec/{a}, value: {{}}}}"
                           for a, b in [("template", "selector"), ("selector", "template")] * 60]),
              "more than 100 levels"),
    "text": ("replacements:\n" + 60 * (
        "- {source: {kind: Thing, fieldPath: spec.secret}, targets: [{select: {kind: Thing},"
        " fieldPaths: [spec.secret], options: {delimiter: ',', index: -1}}]}\n"),
        "more than 32 MiB"),
    "one file many times": ("configMapGenerator:\n" + "".join(
        f"- {{name: m{i}, files: [large]}}\n" for i in range(1000)), "more than 32 MiB"),
    "an endless file": ("bases: [/dev/zero]", "larger than the limit"),
    "generators": ("configMapGenerator:\n" + "".join(f"- name: m{i}\n" for i in range(6000)),
                   "5000 objects"),
    "a long list": (pod("volumes: [" + ",".join(f"{{name: v{i}}}" for i in range(40000)) + "]"),
                    "100 million steps"),
    "a pattern": (operations(MARK, target="{name: '(((a?){999}){999}){999}'}"),
                  "100 million steps"),
    "a loop": ("bases: [., ., .]", "is there a loop?"),
}


@pytest.fixture
def site(tmp_path):
    def write(fields):
        files = FILES | {"site/kustomization.yaml": f"resources: [../base]\n{fields}"}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "site"
    return write


def objects(text):
    found = {}
    for each in yaml.load_all(text, yaml.CSafeLoader):
        labels = each["metadata"].pop("labels", {})
        own = {key: value for key, value in labels.items() if "orlop" not in key + value}
        found[each["kind"], each["metadata"]["name"]] = each, own
    return found


@pytest.mark.parametrize("name", EQUAL)
def test_the_objects_are_kustomizes(site, tmp_path, name):
    path = site(EQUAL[name])
    ours = Applier(tmp_path).run("render", "-f", path)
    assert objects(ours.stdout) == objects(
        run(kubernetes_binary("kubectl"), "kustomize", path).stdout)
    assert not ours.stderr


@pytest.mark.parametrize("message", REFUSED)
def test_a_fault_refuses_the_whole_tree_and_quotes_no_secret(site, tmp_path, message):
    site(REFUSED[message])
    applier = Applier(tmp_path)
    applier.write("top/other.yaml", "{apiVersion: v1, kind: Service, metadata: {name: other}}")
    applier.write("top/kustomization.yaml", "resources: [other.yaml, ../site]")
    result = applier.run("render", "-f", tmp_path / "top", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr and ".yaml:" in result.stderr
    assert "hunter2" not in result.stderr and "aHVudGVyMg" not in result.stderr


@pytest.mark.parametrize("name", BOMBS)
def test_what_blows_up_is_refused_in_little_memory(site, tmp_path, name):
    def cap():
        if not orlop_is_sanitized():  # a sanitized binary maps terabytes
            resource.setrlimit(resource.RLIMIT_DATA, (96 << 20, 96 << 20))

    fields, message = BOMBS[name]
    path = site(fields)
    (path / "large").write_text("x" * 3_000_000)
    result = Applier(tmp_path).run("render", "-f", path, check=False, preexec_fn=cap)
    assert (result.returncode, result.stdout) == (1, "") and message in result.stderr


def test_what_only_the_last_release_took_still_works_with_a_note(site, tmp_path):
    path = site("")
    applier = Applier(tmp_path)
    applier.write("plain/a.yaml", "{apiVersion: v1, kind: Service, metadata: {name: a}}")
    (path / "kustomization.yaml").write_text("resources: [../plain, ../plain/a.yaml]")
    result = applier.run("render", "-f", path)
    assert list(objects(result.stdout)) == [("Service", "a")]
    for note in ("holds no kustomization.yaml", "a file outside", "defined twice"):
        assert note in result.stderr


def test_a_base_that_a_walk_finds_is_left_to_its_overlay(site, tmp_path):
    path = site("components: [../part]\npatches: [{target: {name: typo}, patch: '[]'}]")
    for name in ("base", "part", "site"):
        (tmp_path / "all").mkdir(exist_ok=True)
        (tmp_path / name).rename(tmp_path / "all" / name)
    applier = Applier(tmp_path)
    result = applier.run("render", "-f", tmp_path / "all")
    assert result.stdout == applier.run("render", "-f", tmp_path / "all" / path.name).stdout
    for note in ("is a base of", "a Component is not applied", "target matches no object"):
        assert note in result.stderr
