"""Builds a tree of kustomizations, keeping track of names so that most changes find an object."""

import copy
import itertools
import posixpath
from dataclasses import dataclass

from . import patches
from .chance import Chance
from .files import Documents, save
from .resources import CLUSTER_WIDE, DIGEST, IMAGE_NAMES, POD_SPECS, TEXTS, application

API_VERSIONS = {"Kustomization": "kustomize.config.k8s.io/v1beta1",
                "Component": "kustomize.config.k8s.io/v1alpha1"}
FILE_NAMES = ["kustomization.yaml"] * 8 + ["kustomization.yml", "Kustomization"]
FIELDS_OF_LAST_RELEASE = {"apiVersion", "kind", "resources", "namespace", "images"}
NEVER_RENAMED = ("Namespace", "CustomResourceDefinition", "APIService")
# Kustomize's schema lacks these.
TAKEN_AS_NAMESPACED = ("VolumeSnapshotClass", "ValidatingAdmissionPolicy",
                       "ValidatingAdmissionPolicyBinding")
SCALED = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")
LABELS = {"env": "prod", "tier": "all", "app.kubernetes.io/part-of": "shop", "version": "1.0",
          "app.kubernetes.io/managed-by": "kustomize", "enabled": "true"}
FILE_CONTENTS = (b"a = 1\nb = <2>\n", b"first\r\nsecond\r\n", b"\xef\xbb\xbfmarked", b"",
                 "größe \u2028 \t\x1b\n".encode(), b"\xff\x00\xfe" * 40, b"long line " * 30)
ENV_FILES = (b"A=1\nB=two words\n", b"\xef\xbb\xbfA=1\r\n# comment\r\n\r\nB=x=y\r\n",
             b"  A=\"quoted\"\nB=\nC='single' # stays")
WIDGET_FIELDS = {
    "nameReference": [
        {"kind": "ConfigMap", "fieldSpecs": [{"kind": "Widget", "path": "spec/settingsRef/name"}]},
        {"kind": "Secret", "version": "v1", "fieldSpecs": [
            {"kind": "Widget", "group": "example.org", "path": "spec/secretName"},
            {"kind": "Rollout", "path": "spec/template/spec/volumes/secret/secretName"}]},
        {"kind": "Service", "fieldSpecs": [{"kind": "Widget", "path": "spec/service/name"}]}],
    "namespace": [{"kind": "Widget", "path": "spec/service/namespace", "create": True}],
    "commonLabels": [{"kind": "Widget", "path": "spec/selector/matchLabels", "create": True}],
    "commonAnnotations": [{"kind": "Widget", "path": "spec/parts/notes", "create": True}],
    "templateLabels": [
        {"kind": "Rollout", "path": "spec/template/metadata/labels", "create": True}],
    "images": [{"kind": "Widget", "path": "spec/runner/image"}],
    "namePrefix": [{"kind": "Widget", "path": "spec/parts[]/name"}],
    "replicas": [{"kind": "Widget", "path": "spec/size", "create": True}]}
MISTAKES = (
    {"resources": ["absent.yaml"]}, {"resources": ["."]}, {"components": ["absent"]},
    {"namesPrefix": "typo-"}, {"commonLabels": ["a"]},
    {"replicas": [{"name": "absent", "count": 1}]},
    {"patches": [{"path": "absent.yaml"}]},
    {"patches": [{"patch": "{apiVersion: v1, kind: Service, metadata: {name: absent}}"}]},
    {"patches": [{"patch": "- {op: remove, path: /kind}"}]},
    {"patches": [{"patch": "- {op: remove, path: /absent}", "target": {"name": ".*"}}]},
    {"patches": [{"patch": "- {op: test, path: /kind, value: a}", "target": {"name": ".*"}}]},
    {"patches": [{"patch": "- {op: add, path: /a/b/c, value: 1}", "target": {"name": ".*"}}]},
    {"patches": [{"patch": "- {op: add, path: /a, value: 1}", "target": {"name": "("}}]},
    {"configMapGenerator": [{"name": "absent", "behavior": "merge", "literals": ["a=1"]}]},
    {"configMapGenerator": [{"name": "twice"}, {"name": "twice"}]},
    {"configMapGenerator": [{"name": "keys", "literals": ["a=1", "a=2"]}]},
    {"secretGenerator": [{"name": "literal", "literals": ["no value"]}]},
    {"secretGenerator": [{"name": "outside", "files": ["../outside.txt"]}]},
    {"replacements": [{"source": {"kind": "Absent"}, "targets": [{"select": {"kind": "Pod"}}]}]})


@dataclass
class Known:
    """An object that a layer has got from those below it."""
    api_version: str
    kind: str
    app: str
    first_name: str
    first_namespace: str
    name: str
    namespace: str

    @classmethod
    def new(cls, api_version, kind, app, name, namespace):
        return cls(api_version, kind, app, name, namespace, name, namespace)


class Layer:
    """One directory. Its steps come in the order in which kustomize takes them."""

    def __init__(self, tree, kind, known=()):
        self.tree, self.chance, self.kind = tree, tree.chance, kind
        self.directory = f"{kind.lower()}{next(tree.numbers)}"
        self.known = list(known)
        self.fields = {}
        if kind == "Component" or self.chance.maybe():
            self.fields = {"apiVersion": API_VERSIONS[kind], "kind": kind}
        name = self.chance.choice(FILE_NAMES)
        tree.files[f"{self.directory}/{name}"] = Documents([self.fields])
        tree.layers.append(self)

    def add(self, field, *entries):
        self.fields.setdefault(field, []).extend(entries)

    def file(self, stem, content, suffix=".yaml"):
        name = f"{self.chance.choice(['', '', 'sub/'])}{stem}{next(self.tree.numbers)}{suffix}"
        self.tree.files[posixpath.join(self.directory, name)] = content
        return name

    def include(self, layer, field="resources"):
        self.add(field, f"../{layer.directory}" + self.chance.choice(["", "/"]))
        self.known += copy.deepcopy(layer.known)

    def one(self, kinds=None):
        choices = [each for each in self.known if not kinds or each.kind in kinds]
        return self.chance.choice(choices) if choices else None

    def favourite(self):
        return self.chance.maybe(0.6) and self.one([*POD_SPECS, "Widget"]) or self.one()

    def name_of(self, known):
        """Kustomize finds an object by any name that it has had, if no other has had it too."""
        twins = sum((each.kind, each.first_name) == (known.kind, known.first_name)
                    for each in self.known)
        name, namespace = ((known.first_name, known.first_namespace)
                           if twins == 1 and self.chance.maybe() else (known.name, known.namespace))
        return {"name": name, **({"namespace": namespace} if namespace else {})}

    def add_application(self):
        chance = self.chance
        app = f"{chance.choice(['web', 'db', 'cache'])}{next(self.tree.numbers)}"
        namespace = chance.choice(["", "", "shop", "default"])
        objects = application(chance, app, namespace)
        if not self.tree.has_namespace and chance.uses("Namespace", 0.2):
            self.tree.has_namespace = True
            objects.append({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
        self.known += [Known.new(each["apiVersion"], each["kind"], app, each["metadata"]["name"],
                                 each["metadata"].get("namespace", "")) for each in objects]
        while objects:
            count = chance.randint(1, len(objects))
            documents, objects = objects[:count], objects[count:]
            if chance.uses("List", 0.08):
                documents = [{"apiVersion": "v1", "kind": "List", "items": documents}]
            self.add("resources", self.file("objects", Documents(documents)))
        for kind in ("ConfigMap", "Secret"):
            if chance.maybe(0.45):
                self.generate(kind, {"name": f"{app}-made",
                                     **({"namespace": namespace} if namespace else {})})
                self.known.append(Known.new("v1", kind, app, f"{app}-made", namespace))

    def generator_options(self):
        return self.chance.subset({
            "labels": {"made": "here"}, "annotations": {"note": self.chance.choice(TEXTS)},
            "disableNameSuffixHash": self.chance.maybe(0.7), "immutable": True}, 2)

    def generate(self, kind, entry):
        chance = self.chance
        field = {"ConfigMap": "configMapGenerator", "Secret": "secretGenerator"}[kind]
        chance.uses(field)
        if chance.uses("generator: literals", 0.7):
            entry["literals"] = [f"{key}={chance.choice([*TEXTS, 'a=b', chr(34) + 'q' + chr(34)])}"
                                 for key in chance.some(["key", "Z.other", "a_b"])]
        if chance.uses("generator: files", 0.4):
            entry["files"] = [key + self.file("data", chance.choice(FILE_CONTENTS), ".conf")
                              for key in chance.some(["", "named.txt="])]
        if chance.uses("generator: envs", 0.3):
            entry["envs"] = [self.file("settings", chance.choice(ENV_FILES), ".env")]
        if chance.uses("generator: options", 0.25):
            entry["options"] = self.generator_options()
        if kind == "Secret" and chance.uses("generator: type", 0.3):
            entry["type"] = "example.org/token"
        if chance.uses("generatorOptions", 0.15):
            self.fields["generatorOptions"] = self.generator_options()
        self.add(field, entry)

    def regenerate(self):
        if known := self.one(["ConfigMap", "Secret"]):
            self.generate(known.kind, {**self.name_of(known), "behavior": self.chance.pick(
                {"behavior: merge": "merge", "behavior: replace": "replace"})})

    def merge_patch(self, known, metadata):
        body = patches.merge_patch(self.chance, known)
        return {"apiVersion": known.api_version, "kind": known.kind, **body,
                "metadata": {**metadata, **body.get("metadata", {})}}

    def patch_source(self, *documents):
        if self.chance.uses("inline patch", 0.5):
            return {"patch": Documents(list(documents))}
        return {"path": self.file("patch", Documents(list(documents)))}

    def patch_by_name(self, field):
        chosen = [self.favourite() for _ in range(self.chance.choice([1, 1, 2]))]
        source = self.patch_source(*(self.merge_patch(each, self.name_of(each)) for each in chosen))
        self.add(field, source if field == "patches" else source.popitem()[1])

    def patches_strategic_merge(self):
        self.patch_by_name("patchesStrategicMerge")

    def patches_by_name(self):
        self.patch_by_name("patches")

    def patches_with_target(self):
        known = self.favourite()
        self.add("patches", {**self.patch_source(self.merge_patch(known, {"name": "any"})),
                             "target": patches.target(self.chance, known)})

    def patches_with_json(self):
        known = self.favourite()
        self.add("patches", {**self.patch_source(patches.json_patch(self.chance, known)),
                             "target": patches.target(self.chance, known)})

    def patches_that_delete(self):
        if len(self.known) > 2:
            known = self.one()
            self.add("patches", self.patch_source({
                "$patch": "delete", "apiVersion": known.api_version, "kind": known.kind,
                "metadata": self.name_of(known)}))
            self.known.remove(known)

    def patches_that_rename(self):
        known = self.one()
        target = {"kind": known.kind, **self.name_of(known)}
        known.name = f"renamed{next(self.tree.numbers)}"
        if self.chance.maybe():
            entry = self.patch_source([{"op": "replace", "path": "/metadata/name",
                                        "value": known.name}])
        else:
            entry = {"options": {"allowNameChange": True}, **self.patch_source({
                "apiVersion": known.api_version, "kind": known.kind,
                "metadata": {"name": known.name}})}
        self.add("patches", {**entry, "target": target})

    def namespace(self):
        self.fields["namespace"] = namespace = self.chance.choice(["prod", "edge", "default"])
        for known in self.known:
            if known.kind == "Namespace":
                known.name = namespace
            elif known.kind not in CLUSTER_WIDE or known.kind in TAKEN_AS_NAMESPACED:
                known.namespace = namespace

    def rename(self, prefix="", suffix=""):
        for known in self.known:
            if known.kind not in NEVER_RENAMED:
                known.name = prefix + known.name + suffix

    def name_prefix(self):
        self.fields["namePrefix"] = f"p{next(self.tree.numbers)}-"
        self.rename(prefix=self.fields["namePrefix"])

    def name_suffix(self):
        self.fields["nameSuffix"] = f"-s{next(self.tree.numbers)}"
        self.rename(suffix=self.fields["nameSuffix"])

    def labels(self):
        for _ in range(self.chance.randint(1, 2)):
            self.add("labels", {"pairs": self.chance.subset(LABELS, 2), **self.chance.pick({
                "labels: plain": {}, "labels: includeSelectors": {"includeSelectors": True},
                "labels: includeTemplates": {"includeTemplates": True},
                "labels: fields": {"fields": [
                    {"kind": "Widget", "path": "spec/extra/labels", "create": True},
                    {"kind": "Service", "path": "spec/selector"}]}})})

    def common_labels(self):
        self.fields["commonLabels"] = self.chance.subset({"owner": "ops", "app": "all", "n": "1"})

    def common_annotations(self):
        self.fields["commonAnnotations"] = self.chance.subset(
            {"team": "core", "example.org/text": self.chance.choice(TEXTS)})

    def patches_json_6902(self):
        known = self.favourite()
        group, _, version = known.api_version.rpartition("/")
        self.add("patchesJson6902", {
            "target": {"group": group, "version": version, "kind": known.kind,
                       **self.name_of(known)},
            **self.patch_source(patches.json_patch(self.chance, known))})

    def replicas(self):
        if known := self.one(SCALED):
            self.add("replicas", {"name": self.name_of(known)["name"],
                                  "count": self.chance.choice([0, 3])})

    def images(self):
        chance = self.chance
        for name in chance.some(IMAGE_NAMES):
            tag = ":1.2" if chance.uses("images: tag in name", 0.2) else ""
            self.add("images", {"name": name + tag, **chance.pick({
                "images: newName": {"newName": chance.choice(["mirror.local:5000/app", "nginx"])},
                "images: newTag": {"newTag": chance.choice(["2.0", "v3"])},
                "images: empty newTag": {"newName": "other", "newTag": ""},
                "images: digest": {"digest": DIGEST[:-1] + "0"},
                "images: all": {"newName": "other", "newTag": "4", "digest": DIGEST}})})

    def replacements(self):
        chance, source, known = self.chance, self.one(), self.favourite()
        choices = {"replacements: create": {
            "fieldPaths": chance.some(["metadata.annotations.[example.org/from]",
                                       "metadata.labels.from"]), "options": {"create": True}}}
        if known.kind in POD_SPECS:
            containers = ".".join(POD_SPECS[known.kind]) + ".containers"
            choices |= {
                "replacements: by key": {"fieldPaths": [f"{containers}.[name=main].image"]},
                "replacements: new element": {"options": {"create": True}, "fieldPaths": [
                    f"{containers}.[name=main].env.[name=FROM].value"]},
                "replacements: wildcard": {"fieldPaths": [f"{containers}.*.image"]},
                "replacements: delimiter": {"fieldPaths": [f"{containers}.0.image"], "options": {
                    "delimiter": chance.choice(":/"), "index": chance.randint(-1, 3)}}}
        target = {"select": {"kind": known.kind}, **chance.pick(choices)}
        if chance.maybe():
            target["select"]["name"] = self.name_of(known)["name"]
        elif chance.uses("replacements: reject", 0.5):
            target["reject"] = [{"name": self.name_of(self.one([known.kind]))["name"]}]
        replacement = {"targets": [target], "source": {
            "kind": source.kind, **self.name_of(source), **chance.choice([
                {}, {"fieldPath": "metadata.name"}, {"fieldPath": "kind"},
                {"fieldPath": "apiVersion", "options": {"delimiter": "/", "index": 0}}])}}
        if source.kind in POD_SPECS and known.kind in POD_SPECS and chance.uses(
                "replacements: structure", 0.6):
            replacement["source"] = {"kind": source.kind, **self.name_of(source), "fieldPath":
                                     ".".join(POD_SPECS[source.kind]) + ".containers.0"}
            target.update(fieldPaths=[".".join(POD_SPECS[known.kind]) + ".ephemeralContainers.0"],
                          options={"create": True})
        if chance.uses("replacements: file", 0.3):
            replacement = {"path": self.file("replacement", Documents(
                [chance.choice([replacement, [replacement]])]))}
        self.add("replacements", replacement)

    def configurations(self):
        self.add("configurations", self.file("fields", Documents(
            [self.chance.subset(WIDGET_FIELDS, len(WIDGET_FIELDS))], json_allowed=False)))

    def transform(self, steps=()):
        """Takes some of the steps, and all that are named."""
        for step in STEPS:
            before = repr(self.fields)
            if step in steps or self.chance.maybe(0.2):
                getattr(self, step)()
            self.chance.features[step] += repr(self.fields) != before


STEPS = ("configurations", "patches_strategic_merge", "patches_by_name", "patches_with_target",
         "patches_with_json", "patches_that_delete", "patches_that_rename", "namespace",
         "name_prefix", "name_suffix", "labels", "common_labels", "common_annotations",
         "patches_json_6902", "replicas", "images", "replacements")


class Tree:
    def __init__(self, seed):
        self.seed, self.chance, self.numbers = seed, Chance(seed), itertools.count()
        self.files, self.layers, self.has_namespace = {"outside.txt": b"text"}, [], False
        self.top = self.overlay(self.chance.choice([0, 1, 1, 2, 2, 3])).directory
        # A tree that the last release could build keeps that release's reading of `yes` and dates.
        if all(set(layer.fields) <= FIELDS_OF_LAST_RELEASE for layer in self.layers):
            self.layers[0].labels()
        self.has_mistake = self.chance.maybe(0.12)
        if self.has_mistake:
            self.chance.choice(self.layers).fields.update(self.chance.choice(MISTAKES))

    def overlay(self, depth):
        chance, layer = self.chance, Layer(self, "Kustomization")
        if depth >= 3:
            chance.uses("four levels")
        if depth:
            self.add_bases(layer, self.overlay(depth - 1))
        if layer.known and chance.maybe(0.4):
            layer.regenerate()
        if not depth or chance.maybe(0.2):
            layer.add_application()
        self.add_components(layer, 0.3)
        layer.transform()
        return layer

    def add_bases(self, layer, base):
        chance = self.chance
        all_renamed = not any(each.kind in NEVER_RENAMED for each in base.known)
        if all_renamed and chance.uses("one base twice", 0.2):
            for _ in range(2):
                variant = Layer(self, "Kustomization")
                variant.include(base)
                variant.transform(["name_prefix"])
                layer.include(variant)
        else:
            layer.include(base, "bases" if chance.uses("bases", 0.1) else "resources")
            if chance.uses("two bases", 0.3):
                layer.include(self.overlay(0))

    def add_components(self, layer, probability):
        while self.chance.uses(f"component in a {layer.kind}", probability):
            component = Layer(self, "Component", layer.known)
            if self.chance.maybe(0.4):
                component.regenerate()
            if self.chance.maybe(0.3):
                component.add_application()
            self.add_components(component, 0.15)
            component.transform([self.chance.choice(["patches_by_name", "labels"])])
            layer.known = []
            layer.include(component, "components")
            probability /= 2

    def save(self, directory):
        """Writes the files, and returns the top directory and the features that the tree uses."""
        features = save(directory, self.files, self.seed)
        features.update(self.chance.features)
        return directory / self.top, features
