"""Strategic merge patches, JSON patches, and the targets that select objects for them."""

from .resources import POD_SPECS, TEXTS, container, image, source_name


def nest(path, value):
    for key in reversed(path):
        value = {key: value}
    return value


def _container_change(chance, app):
    return chance.pick({
        "merge: scalar": {"image": image(chance), "resources": {"limits": {"cpu": "2"}}},
        "merge: list by name": {"env": chance.some([
            {"name": "NEW", "value": chance.choice(TEXTS)}, {"name": "MODE", "value": "patched"},
            {"name": "KEY", "value": "fixed", "valueFrom": None},
            {"name": "LEVEL", "$patch": "delete"},
            {"name": "MORE", "valueFrom": {
                "secretKeyRef": {"name": source_name(chance, app), "key": "key"}}}])},
        "merge: list by another key": {"volumeMounts": chance.some([
            {"mountPath": "/data", "readOnly": True}, {"mountPath": "/new", "name": "data"},
            {"mountPath": "/etc/app", "$patch": "delete"}])},
        "merge: list by two keys": {"ports": _port_changes(chance, "containerPort")},
        "merge: list without a key": {"args": ["--only", "--url=http://other:81/path"]},
        "merge: null": {chance.choice(["resources", "envFrom", "absent"]): None},
        "merge: $patch replace": chance.choice([
            {"securityContext": {"$patch": "replace", "privileged": False}},
            {"env": [{"name": "ONLY", "value": "one"}, {"$patch": "replace"}]}])})


def _port_changes(chance, key):
    return chance.some([{key: 80, "name": "web"}, {key: 8080, "name": "extra"},
                        {key: 53, "protocol": "UDP", "name": "renamed"},
                        {key: 443, "protocol": "TCP", "name": "secure"},
                        {key: 443, "$patch": "delete"}], 2)


def _pod_change(chance, app):
    if chance.maybe(0.6):
        return {"containers": [{"name": "main", **_container_change(chance, app)}]}
    return chance.pick({
        "merge: new element": {chance.choice(["containers", "initContainers"]): [
            container(chance, app, "added")]},
        "merge: $patch delete": chance.choice([
            {"containers": [{"name": "sidecar", "$patch": "delete"}]},
            {"nodeSelector": {"$patch": "delete"}}]),
        "merge: volumes": {"volumes": chance.some([
            {"name": "config", "configMap": None, "emptyDir": {}},
            {"name": "scratch", "emptyDir": {"medium": "Memory"}},
            {"name": "added", "configMap": {"name": source_name(chance, app)}}])},
        "merge: pod fields": chance.subset({
            "tolerations": [{"key": "other"}], "imagePullSecrets": [{"name": "pull"}],
            "nodeSelector": {"disk": None, "zone": "a"}, "initContainers": [],
            "hostAliases": [{"ip": "127.0.0.1", "hostnames": ["here"]}],
            "topologySpreadConstraints": [
                {"topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "maxSkew": 2}]})})


def merge_patch(chance, known):
    """The body of a strategic merge patch, without the fields that name its object."""
    if known.kind in POD_SPECS and chance.maybe(0.85):
        return nest(POD_SPECS[known.kind], _pod_change(chance, known.app))
    if known.kind == "Widget" and chance.uses("merge: custom resource"):
        return {"spec": chance.subset({
            "size": 3, "parts": [{"name": "left", "colour": "red"}], "tags": ["c"], "note": None,
            "runner": {"$patch": "replace", "image": "nginx"}, "new": {"kept": 1, "gone": None}})}
    if known.kind.endswith("WebhookConfiguration"):
        return {"webhooks": [{"name": "b.example.org", "failurePolicy": "Ignore"}]}
    changes = {
        "Service": {"spec": {"type": "NodePort", "ports": _port_changes(chance, "port")}},
        "ConfigMap": {"data": chance.subset({"text": None, "added": chance.choice(TEXTS)})},
        "Secret": {"data": {"added": "YQ=="}},
        "ServiceAccount": {"secrets": [{"name": "more"}], "imagePullSecrets": [{"name": "more"}]},
        "RoleBinding": {"subjects": [{"kind": "ServiceAccount", "name": known.app}]},
        "ClusterRole": {"rules": [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]}}
    if known.kind in changes and chance.maybe(0.8):
        return changes[known.kind]
    return {"metadata": chance.subset({
        "labels": {"patched": "yes", "tier": None}, "annotations": {"team": None, "count": "1"},
        "finalizers": ["example.org/third", "example.org/second"]})}


def _operation(op, path, **rest):
    return {"op": op, "path": path, **rest}


def json_patch(chance, known):
    notes = "/metadata/annotations"
    start = _operation("add", notes, value={"a/b~c": "first", "team": "edge"})
    if known.kind in POD_SPECS and chance.maybe(0.7):
        pod = "/" + "/".join(POD_SPECS[known.kind])
        main = f"{pod}/containers/0"
        return [chance.pick({
            "json: append": _operation("add", f"{pod}/volumes/-", value={
                "name": f"v{chance.randrange(1000)}",
                "secret": {"secretName": source_name(chance, known.app)}}),
            "json: insert": _operation("add", f"{pod}/containers/1",
                                       value=container(chance, known.app, "inserted")),
            "json: replace": _operation("replace", f"{main}/image", value=image(chance)),
            "json: remove": _operation("remove", f"{pod}/volumes/{chance.choice([0, 1, -1])}"),
            "json: copy": _operation("copy", f"{main}/command", **{"from": f"{main}/args"}),
            "json: add": _operation("add", f"{main}/stdin", value=chance.choice([True, None]))})
            for _ in range(chance.randint(1, 2))]
    return chance.pick({
        "json: escapes": [start, _operation("replace", f"{notes}/a~1b~0c",
                                            value=chance.choice(TEXTS))],
        "json: move": [start, _operation("move", f"{notes}/owner", **{"from": f"{notes}/team"})],
        "json: test": [_operation("test", "/kind", value=known.kind), start],
        "json: replace what is absent": [start, _operation("replace", f"{notes}/new", value="a")]})


def target(chance, known):
    """Selects objects of the kind of `known`, most often with it among them."""
    group, _, version = known.api_version.rpartition("/")
    return {"kind": known.kind, **chance.pick({
        "target: kind": {},
        "target: first name": {"name": known.first_name},
        "target: present name": {"name": known.name},
        "target: group and version": {"group": group, "version": version},
        "target: pattern": {"name": chance.choice([
            f".*{known.app}.*", f"{known.app[0]}[a-z]+\\d?", f"(none|{known.first_name})",
            known.app[:2]]), "kind": f"{known.kind}|Other"},
        "target: namespace": {"namespace": known.namespace or "default"},
        "target: labels": {"labelSelector": chance.choice([
            f"app={known.app}", "tier in (front, back),app", "tier!=front", "!patched",
            "tier notin (back)", f"app=={known.app}, tier"])},
        "target: annotations": {"annotationSelector": chance.choice(["team=edge", "!team"])}})}
