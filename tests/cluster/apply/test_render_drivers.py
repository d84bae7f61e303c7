"""The cloud drivers' flags, probes and files, as their source and upstream manifests need them."""

import configparser

import pytest

from harness.applying import Applier
from harness.driver_rights import PINNED

PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
OPENSHIFT_CA = "/etc/kubernetes/static-pod-resources/configmaps/cloud-config/ca-bundle.pem"
APPS = {"aws-ebs": "aws-ebs-csi-driver", "cinder": "openstack-cinder-csi-driver",
        "kubevirt": "kubevirt-csi"}


class Rendered:
    def __init__(self, applier, bundle, *flags, **values):
        applier.config["values"] = {"kubevirt": {"infraNamespace": "vms"}}
        applier.config["values"].setdefault(bundle, {}).update(values)
        self.app = APPS[bundle]
        self.objects = {(each["kind"], each["metadata"]["name"]): each
                        for each in applier.render("--bundle", bundle, *flags)}

    def template(self, part):
        kind = "DaemonSet" if part == "node" else "Deployment"
        return self.objects[kind, f"{self.app}-{part}"]["spec"]["template"]

    def containers(self, part):
        return {each["name"]: each for each in self.template(part)["spec"]["containers"]}

    def files(self, part, secret):
        """What the kubelet shows the driver, if every Secret has that content."""
        def payload(source):
            data = (secret if "secret" in source else
                    self.objects["ConfigMap", source["configMap"]["name"]]["data"])
            items = source.get("secret", {}).get("items")
            return {each["path"]: data[each["key"]] for each in items
                    if each["key"] in data} if items else data

        volumes = {each["name"]: each.get("projected", {}).get("sources", [each])
                   for each in self.template(part)["spec"]["volumes"]}
        return {f"{mount['mountPath']}/{path}": text
                for mount in self.containers(part)["csi-driver"]["volumeMounts"]
                for source in volumes[mount["name"]] if {"secret", "configMap"} & set(source)
                for path, text in payload(source).items()}

    def cloud_config(self, part, secret):
        """The files of --cloud-config, merged in order as GetConfigFromFiles does."""
        config = configparser.ConfigParser(strict=False)
        for flag in self.containers(part)["csi-driver"]["args"]:
            if flag.startswith("--cloud-config="):
                config.read_string(self.files(part, secret)[flag.partition("=")[2]])
        return {name: dict(config[name]) for name in config.sections()}


@pytest.fixture
def applier(tmp_path):
    return Applier(tmp_path)


def test_the_table_of_calls_is_for_the_pinned_images(applier):
    assert {container["image"].rpartition("/")[2] for bundle in APPS
            for part in ("controller", "node")
            for container in Rendered(applier, bundle).containers(part).values()} == PINNED


@pytest.mark.parametrize("bundle, timeouts", [
    ("aws-ebs", {"csi-provisioner": "60s", "csi-attacher": "6m", "csi-resizer": "60s"}),
    *((bundle, dict.fromkeys(("csi-provisioner", "csi-attacher", "csi-resizer", "csi-snapshotter"),
                             "3m")) for bundle in ("cinder", "kubevirt"))])
def test_controllers_have_upstreams_settings(applier, bundle, timeouts):
    rendered = Rendered(applier, bundle)
    containers = rendered.containers("controller")
    for name, timeout in timeouts.items():
        assert f"--timeout={timeout}" in containers[name]["args"]
    # With the default, the resizer would wait for ever to list pods, which it may not.
    assert "--handle-volume-inuse-error=false" in containers["csi-resizer"]["args"]
    driver = containers["csi-driver"]
    assert driver["readinessProbe"]["httpGet"] == driver["livenessProbe"]["httpGet"]
    assert [each["metadata"]["annotations"] for (kind, _), each in rendered.objects.items()
            if kind == "CSIDriver"] == [{"csi.openshift.io/managed": "true"}]


@pytest.mark.parametrize("bundle", APPS)
def test_hosted_controllers_fit_into_hypershift(applier, bundle):
    pod = Rendered(applier, bundle, "--management-namespace", "h", "--cluster", "management",
                   "--set", "aws-ebs.region=r").template("controller")
    assert pod["spec"]["priorityClassName"] == "hypershift-control-plane"
    assert pod["metadata"]["annotations"][
        "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"].split(",") == [
        each["name"] for each in pod["spec"]["volumes"] if "emptyDir" in each]
    labels = pod["metadata"]["labels"]
    assert labels["hypershift.openshift.io/hosted-control-plane"] == "h"
    assert ("hypershift.openshift.io/need-management-kas-access" in labels) == (
        bundle == "kubevirt")


def test_ebs_waits_for_ec2_and_for_a_drained_nodes_volumes(applier):
    rendered = Rendered(applier, "aws-ebs")
    controller, node = rendered.containers("controller"), rendered.containers("node")["csi-driver"]
    assert "--probe-timeout=60s" in controller["csi-liveness-probe"]["args"]
    assert controller["csi-driver"]["livenessProbe"].items() >= {
        "timeoutSeconds": 60, "failureThreshold": 10}.items()
    assert node["lifecycle"]["preStop"]["exec"]["command"] == [
        "/bin/aws-ebs-csi-driver", "pre-stop-hook"]
    assert "CSI_NODE_NAME" in [each["name"] for each in node["env"]]


def test_cinder_takes_clouds_yaml_or_cloud_conf(applier):
    rendered = Rendered(applier, "cinder", cloud="site",
                        extraCloudConfig="region = two\n[BlockStorage]\nrescan-on-resize = true")
    clouds = {"clouds.yaml": "clouds: {}"}
    config = rendered.cloud_config("controller", clouds)
    assert rendered.files("controller", clouds)[config["Global"].pop("clouds-file")] == "clouds: {}"
    extra = {"BlockStorage": {"rescan-on-resize": "true"}}
    assert config == {"Global": {"use-clouds": "true", "cloud": "site", "region": "two"}, **extra}

    in_tree = {"cloud.conf": "[Global]\npassword = hidden\nregion = one\n"}
    assert rendered.cloud_config("controller", in_tree) == {
        "Global": {"password": "hidden", "region": "two"}, **extra}
    assert rendered.cloud_config("node", in_tree) == {"Global": {"region": "two"}, **extra}
    assert "hidden" not in str(rendered.files("node", in_tree))
    assert rendered.template("node")["spec"]["automountServiceAccountToken"] is False


@pytest.mark.parametrize("secret, expected", [({"cacert": "the cloud's"}, "the cloud's"),
                                              ({}, PEM)], ids=["Secret", "caBundle"])
def test_cinder_finds_a_private_ca(applier, secret, expected):
    applier.config["caBundle"] = str(applier.write("ca.pem", PEM))
    assert Rendered(applier, "cinder").files("controller", secret)[OPENSHIFT_CA] == expected
    rendered = Rendered(applier, "cinder", privateCA=True)
    secret = {"cloud.conf": "[Global]\nca-file = /on/the/old/host.pem\n", **secret}
    path = rendered.cloud_config("controller", secret)["Global"]["ca-file"]
    assert rendered.files("controller", secret)[path] == expected
