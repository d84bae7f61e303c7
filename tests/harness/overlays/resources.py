"""The objects of one application. They refer to each other by its name, as most do."""

from .files import Folded, Unquoted

RBAC = "rbac.authorization.k8s.io"
ADMISSION = "admissionregistration.k8s.io/v1"
CUSTOM = "example.org/v1"
DIGEST = "sha256:" + "0123456789abcdef" * 4
IMAGE_NAMES = ("nginx", "nginx-exporter", "quay.io/team/app", "registry.local:5000/team/app")
# Where each kind keeps the spec of its pods.
TEMPLATE = ("spec", "template", "spec")
POD_SPECS = {"Deployment": TEMPLATE, "StatefulSet": TEMPLATE, "DaemonSet": TEMPLATE,
             "ReplicaSet": TEMPLATE, "ReplicationController": TEMPLATE, "Job": TEMPLATE,
             "CronJob": ("spec", "jobTemplate", *TEMPLATE), "Pod": ("spec",),
             "PodTemplate": ("template", "spec"), "Rollout": TEMPLATE}
CLUSTER_WIDE = {"Namespace", "ClusterRole", "ClusterRoleBinding", "PersistentVolume",
                "StorageClass", "PriorityClass", "CustomResourceDefinition", "APIService",
                "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "IngressClass",
                "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "CSIDriver",
                "RuntimeClass", "VolumeSnapshotClass"}
TEXTS = ("plain", "true", "no", "0755", "1e3", "12", "", "a: b # c", "größe ✓", "<a&b>",
         "two\nlines\n", " padded ", "null", "2001-12-14", "$(HOME)")
UNQUOTED = ("yes", "off", "True", "0x1F", "1_000", "1e3", "1.10", "1:30", "2001-12-14", "~")


def image(chance):
    return chance.choice(IMAGE_NAMES) + chance.choice(
        ["", ":1.2", ":1.2", ":latest", f"@{DIGEST}", f":1.2@{DIGEST}"])


def source_name(chance, app):
    """The name of a written, a generated or somebody else's ConfigMap or Secret."""
    return chance.choice([app, f"{app}-made", f"{app}-made", "external"])


def container(chance, app, name):
    return {
        "name": name, "image": image(chance), "args": ["--first", "--url=http://host:80/path"],
        "env": [{"name": "MODE", "value": chance.choice(TEXTS)}, *chance.some([
            {"name": "LEVEL", "value": "info"},
            {"name": "KEY", "valueFrom": {
                "configMapKeyRef": {"name": source_name(chance, app), "key": "key"}}},
            {"name": "PIN", "valueFrom": {
                "secretKeyRef": {"name": source_name(chance, app), "key": "key"}}}])],
        **chance.subset({
            "envFrom": [{"configMapRef": {"name": source_name(chance, app)}},
                        {"secretRef": {"name": source_name(chance, app)}}],
            "ports": ports(chance, "containerPort"),
            "volumeMounts": [{"name": "data", "mountPath": "/data"},
                             {"name": "config", "mountPath": "/etc/app"}],
            "resources": {"limits": {"cpu": chance.choice([1, 0.5, "500m"]), "memory": "1Gi"}},
            "securityContext": {"runAsUser": 1000660000, "capabilities": {"drop": ["ALL"]}}}, 5)}


def ports(chance, key):
    return chance.choice([
        [{key: 80, "name": "http"}, {key: 443, "name": "https"}],
        [{key: 80, "name": "http", "protocol": "TCP"}],
        [{key: 53, "name": "dns", "protocol": "UDP"}, {key: 53, "name": "tcp", "protocol": "TCP"}]])


def pod_spec(chance, app, labels):
    selector = {"labelSelector": {"matchLabels": dict(labels)}, "topologyKey": "zone"}
    return {
        "containers": [container(chance, app, name)
                       for name in ["main", "sidecar"][:chance.randint(1, 2)]],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": app}}, *chance.some([
            {"name": "config", "configMap": {"name": source_name(chance, app),
                                             "defaultMode": Unquoted("0644")}},
            {"name": "secret", "secret": {"secretName": source_name(chance, app)}},
            {"name": "scratch", "emptyDir": {}},
            {"name": "model", "image": {"reference": image(chance)}},
            {"name": "both", "projected": {"sources": [
                {"configMap": {"name": source_name(chance, app)}},
                {"secret": {"name": source_name(chance, app)}}]}}])],
        **chance.subset({
            "serviceAccountName": app, "priorityClassName": app,
            "initContainers": [container(chance, app, "init")],
            "imagePullSecrets": [{"name": source_name(chance, app)}],
            "nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "edge", "operator": "Exists"}],
            "topologySpreadConstraints": [
                {**selector, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
            "affinity": {chance.choice(["podAffinity", "podAntiAffinity"]): {
                "requiredDuringSchedulingIgnoredDuringExecution": [selector]}}}, 4)}


def workloads(chance, app):
    # Whatever is used twice is saved as an anchor and its alias.
    labels = {"app": app}
    pod = {"metadata": {"labels": labels if chance.maybe(0.2) else dict(labels)},
           "spec": pod_spec(chance, app, labels)}
    if chance.maybe(0.1):
        pod["metadata"]["creationTimestamp"] = None
    spec = {"selector": {"matchLabels": labels}, "template": pod}
    scaled = {**spec, "replicas": 2} if chance.maybe() else spec
    claim = {"metadata": {"name": "data"}, "spec": {"storageClassName": app}}
    return [
        *[("apps/v1", "Deployment", {"spec": scaled})] * 4,
        ("apps/v1", "StatefulSet", {"spec": {
            **scaled, "serviceName": app, "volumeClaimTemplates": [claim]}}),
        ("apps/v1", "DaemonSet", {"spec": spec}),
        ("apps/v1", "ReplicaSet", {"spec": scaled}),
        ("v1", "ReplicationController", {"spec": {**scaled, "selector": labels}}),
        ("batch/v1", "Job", {"spec": {"template": pod}}),
        ("batch/v1", "CronJob", {"spec": {
            "schedule": "*/5 * * * *", "jobTemplate": {"spec": {"template": pod}}}}),
        ("v1", "Pod", {"spec": pod["spec"]}),
        ("v1", "PodTemplate", {"template": pod}),
        (CUSTOM, "Rollout", {"spec": scaled})]


def companions(chance, app, namespace):
    """Groups of objects that refer to each other."""
    def service():
        return {"name": app, "namespace": chance.choice([namespace or "default"] * 3 + ["other"])}

    def binding(role):
        return {"roleRef": {"apiGroup": RBAC, "kind": role, "name": app}, "subjects": chance.some([
            {"kind": "ServiceAccount", **service()}, {"kind": "ServiceAccount", "name": app},
            {"kind": "ServiceAccount", "name": "default", "namespace": "other"},
            {"kind": "ServiceAccount", "name": "external", "namespace": "other"},
            {"kind": "User", "apiGroup": RBAC, "name": app}])}

    def rules():
        return {"rules": [{"apiGroups": [""], "verbs": ["get"], "resources": [plural],
                           "resourceNames": [f"{app}-made", "external"]}
                          for plural in chance.some(["configmaps", "secrets"])]}

    def selected():
        return {"matchLabels": {"app": app}}

    account = ("v1", "ServiceAccount", {"imagePullSecrets": [{"name": source_name(chance, app)}],
                                        "secrets": [{"name": app}]})
    served = ("v1", "Service", {"spec": {"ports": ports(chance, "port"), **(
        {"selector": {"app": app}} if chance.maybe(0.8) else {})}})
    backend = {"service": {"name": app, "port": {"number": 80}}}
    widget = (CUSTOM, "Widget", {"spec": {
        "size": 1, "settingsRef": {"name": source_name(chance, app)}, "secretName": app,
        "service": service(), "runner": {"image": image(chance)}, "selector": selected(),
        "parts": [{"name": "left", "weight": 1.5}, {"name": "right", "weight": 10 ** 12}],
        "tags": ["a", "b"], "empty": chance.choice([{}, [], None, ""]),
        "note": chance.choice(TEXTS), "unquoted": Unquoted(chance.choice(UNQUOTED)),
        "script": Folded(chance.choice(["one\ntwo\n", "if a; then\n  b\nfi\n", "{\n  a\n}"]))}})
    return [
        [served], [widget], [widget, served],
        [("v1", "ConfigMap", {"data": {"key": "value", "text": chance.choice(TEXTS)}})],
        [("v1", "Secret", {"stringData": {"key": "value"}, "data": {"pin": "MTIzNA=="}})],
        [account, (f"{RBAC}/v1", "Role", rules()), (f"{RBAC}/v1", "RoleBinding", binding("Role"))],
        [account, (f"{RBAC}/v1", "ClusterRole", rules()),
         (f"{RBAC}/v1", chance.choice(["RoleBinding", "ClusterRoleBinding"]),
          binding("ClusterRole"))],
        [("v1", "PersistentVolumeClaim", {"spec": {"storageClassName": app, "volumeName": app}}),
         ("v1", "PersistentVolume", {"spec": {"storageClassName": app, "claimRef": service()}}),
         ("storage.k8s.io/v1", "StorageClass", {
             "provisioner": "example.org", "parameters": {"secretName": app}})],
        [served, ("networking.k8s.io/v1", "IngressClass", {"spec": {"controller": "example.org"}}),
         ("networking.k8s.io/v1", "Ingress", {"spec": {
             "ingressClassName": app, "tls": [{"secretName": source_name(chance, app)}],
             "defaultBackend": backend,
             "rules": [{"http": {"paths": [{"path": "/", "backend": backend}]}}]}})],
        [served, (ADMISSION, chance.choice(["Validating", "Mutating"]) + "WebhookConfiguration", {
            "webhooks": [{"name": name, "clientConfig": {"service": service()}}
                         for name in ("a.example.org", "b.example.org")]})],
        [served, ("apiregistration.k8s.io/v1", "APIService", {"spec": {"service": service()}})],
        [served, ("apiextensions.k8s.io/v1", "CustomResourceDefinition", {"spec": {
            "group": "example.org", "versions": [{"name": "v1", "served": True}],
            "conversion": {"webhook": {"clientConfig": {"service": service()}}}}})],
        [(ADMISSION, "ValidatingAdmissionPolicy", {"spec": {"failurePolicy": "Fail"}}),
         (ADMISSION, "ValidatingAdmissionPolicyBinding", {"spec": {"policyName": app}})],
        [("autoscaling/v2", "HorizontalPodAutoscaler", {"spec": {"scaleTargetRef": {
            "apiVersion": "apps/v1", "kind": "Deployment", "name": app}}})],
        [("policy/v1", "PodDisruptionBudget", {"spec": {"selector": selected()}}),
         ("networking.k8s.io/v1", "NetworkPolicy", {"spec": {
             "podSelector": chance.choice([{}, selected()]),
             "ingress": [{"from": [{"podSelector": selected()}]}]}})],
        [("scheduling.k8s.io/v1", "PriorityClass", {"value": 1000000})],
        [chance.choice([("storage.k8s.io/v1", "CSIDriver", {"spec": {"attachRequired": False}}),
                        ("node.k8s.io/v1", "RuntimeClass", {"handler": "crun"}),
                        ("snapshot.storage.k8s.io/v1", "VolumeSnapshotClass", {"driver": "a"})])]]


def application(chance, app, namespace):
    chosen = [chance.choice(workloads(chance, app))]
    for group in chance.some(companions(chance, app, namespace), 4):
        chosen += group
    objects = []
    for kind, (api_version, body) in {kind: (api, body) for api, kind, body in chosen}.items():
        metadata = {"name": app}
        if namespace and kind not in CLUSTER_WIDE:
            metadata["namespace"] = namespace
        if chance.maybe(0.8):
            metadata["labels"] = {"app": app, "tier": chance.choice(["front", "back"])}
        if chance.maybe(0.4):
            metadata["annotations"] = {"example.org/note": chance.choice(TEXTS), "team": "edge"}
        if chance.maybe(0.1):
            metadata["finalizers"] = ["example.org/first", "example.org/second"]
        if api_version == CUSTOM:
            chance.uses("custom resources")
        objects.append({"apiVersion": api_version, "kind": kind, "metadata": metadata, **body})
    if chance.uses("local-config", 0.15):
        objects.append({"apiVersion": "v1", "kind": "ConfigMap", "data": {"key": "local"},
                        "metadata": {"name": f"{app}-local", "annotations": {
                            "config.kubernetes.io/local-config": chance.choice(
                                ["true", "true", "True", "false"])}}})
    return objects
