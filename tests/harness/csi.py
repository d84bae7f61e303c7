"""A real gRPC client for a driver's sockets, built from the project's .proto files."""

import contextlib
import functools
import tempfile
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from .objects import DRIVER, unique_name
from .paths import ROOT
from .process import run
from .wait import DEFAULT_TIMEOUT, NotYet

MIB = 1 << 20
KEY_PREFIX = "csi.storage.k8s.io/"


class CsiError(NotYet):
    """A failed call; `code` is gRPC's name for it, such as "NOT_FOUND"."""

    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


@contextlib.contextmanager
def refused(code, *fragments):
    """Requires the block to fail with that code and a message that holds the fragments."""
    __tracebackhide__ = True
    try:
        yield
    except CsiError as error:
        assert error.code == code, error
        for fragment in fragments:
            assert fragment in error.message
    else:
        raise AssertionError(f"the call succeeded; expected {code}")


@functools.cache
def methods():
    """From each method's name to its path, request class and response class."""
    with tempfile.NamedTemporaryFile() as output:
        run("protoc", f"-I{ROOT}/src", "-o", output.name, *(ROOT / "src/csi").glob("*.proto"))
        files = descriptor_pb2.FileDescriptorSet.FromString(output.read()).file
    pool = descriptor_pool.DescriptorPool()
    message_class = (getattr(message_factory, "GetMessageClass", None)
                     or message_factory.MessageFactory(pool).GetPrototype)
    found = {}
    for file in files:
        pool.Add(file)
        for service in pool.FindFileByName(file.name).services_by_name.values():
            for method in service.methods:
                found[method.name] = (f"/{service.full_name}/{method.name}",
                                      message_class(method.input_type),
                                      message_class(method.output_type))
    return found


class Client:
    """Each method of the .proto files is an attribute that takes the request's fields, with
    dicts for messages: client.DeleteVolume(volume_id="v"). Thread-safe."""

    def __init__(self, socket_path):
        self._socket_path = socket_path
        self.channel = self._dial()

    def _dial(self):
        return grpc.insecure_channel(f"unix://{self._socket_path}", [
            ("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0),
            ("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 200)])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def raw(self, path, request, timeout=DEFAULT_TIMEOUT, **options):
        """Bytes in, bytes out. Waits for the socket to be served."""
        __tracebackhide__ = True
        try:
            return self.channel.unary_unary(path)(request, timeout=timeout, wait_for_ready=True,
                                                  **options)
        except grpc.RpcError as error:
            raise CsiError(error.code().name, error.details()) from None

    def __getattr__(self, name):
        if name not in methods():
            raise AttributeError(name)
        path, request, response = methods()[name]
        return lambda timeout=DEFAULT_TIMEOUT, **fields: response.FromString(
            self.raw(path, request(**fields).SerializeToString(), timeout))


def capability(block=False, mode="SINGLE_NODE_MULTI_WRITER", fs_type="", flags=()):
    """A VolumeCapability. The default is what the kubelet sends for ReadWriteOnce."""
    access = {"block": {}} if block else {"mount": {"fs_type": fs_type, "mount_flags": flags}}
    return {**access, "access_mode": {"mode": mode}}


def pod_context(name="pod", namespace="default", uid=None, account="default", ephemeral=True):
    """What the kubelet adds to a volume's attributes."""
    added = {"pod.name": name, "pod.namespace": namespace, "pod.uid": uid or unique_name("uid"),
             "serviceAccount.name": account, "ephemeral": str(ephemeral).lower()}
    return {KEY_PREFIX + key: value for key, value in added.items()}


class Driver(Client):
    """A Client of an Orlop's driver that also plays the kubelet's part, with its paths.

    Keywords named `access` go to capability().
    """

    def __init__(self, orlop, driver=DRIVER):
        super().__init__(orlop.csi_socket(driver))
        self.orlop = orlop
        self._driver = driver
        self._process = orlop.process

    def raw(self, *args, **options):
        """Dials again after a restart, since gRPC would fail one call on the old connection."""
        __tracebackhide__ = True
        if self._process is not self.orlop.process:
            self.channel.close()
            self.channel, self._process = self._dial(), self.orlop.process
        return super().raw(*args, **options)

    def create(self, name=None, size=16 * MIB, parameters=None, from_snapshot=None,
               from_volume=None, **access):
        """Returns the volume's id."""
        source = None
        if from_snapshot:
            source = {"snapshot": {"snapshot_id": from_snapshot}}
        elif from_volume:
            source = {"volume": {"volume_id": from_volume}}
        return self.CreateVolume(
            name=name or unique_name("pvc"), capacity_range={"required_bytes": size},
            volume_capabilities=[capability(**access)], parameters=parameters,
            volume_content_source=source).volume.volume_id

    def snapshot(self, volume_id, name=None, parameters=None):
        """Returns the snapshot's id."""
        return self.CreateSnapshot(name=name or unique_name("snapshot"), parameters=parameters,
                                   source_volume_id=volume_id).snapshot.snapshot_id

    def staging_path(self, volume_id):
        return (self.orlop.kubelet_dir / "plugins/kubernetes.io/csi" / self._driver / volume_id
                / "globalmount")

    def target_path(self, volume_id, pod_uid=None):
        """A path for one pod's mount. Its parent exists."""
        parent = (self.orlop.kubelet_dir / "pods" / (pod_uid or unique_name("uid"))
                  / "volumes/kubernetes.io~csi" / volume_id)
        parent.mkdir(parents=True, exist_ok=True)
        return parent / "mount"

    def mount(self, volume_id, target=None, readonly=False, **access):
        """Stages and publishes; returns the target's path."""
        staging = self.staging_path(volume_id)
        staging.mkdir(parents=True, exist_ok=True)
        target = Path(target or self.target_path(volume_id))
        common = {"volume_id": volume_id, "staging_target_path": str(staging),
                  "volume_capability": capability(**access)}
        self.NodeStageVolume(**common)
        self.NodePublishVolume(target_path=str(target), readonly=readonly, **common)
        return target

    def unmount(self, volume_id, *targets):
        """Unpublishes the targets, which must be all that the volume has, and unstages."""
        for target in targets:
            self.NodeUnpublishVolume(volume_id=volume_id, target_path=str(target))
        self.NodeUnstageVolume(volume_id=volume_id,
                               staging_target_path=str(self.staging_path(volume_id)))

    @contextlib.contextmanager
    def mounted(self, volume_id, **options):
        target = self.mount(volume_id, **options)
        yield target
        self.unmount(volume_id, target)
