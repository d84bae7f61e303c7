"""Kubeconfig files."""

import base64
from pathlib import Path

import yaml


def write_kubeconfig(path, server, ca, certificate=None, token=None, inline=True,
                     cluster_fields=None, user_fields=None):
    """Replaces path, in one rename, with a kubeconfig of one context, and returns path.

    With inline=False it names the PEM files instead of holding them. The two dicts of fields
    are merged in last, for keys such as tls-server-name or tokenFile.
    """
    def pem(key, file):
        if inline:
            return {f"{key}-data": base64.b64encode(Path(file).read_bytes()).decode()}
        return {key: str(file)}

    cluster = {"server": server, **(pem("certificate-authority", ca) if ca else {})}
    user = {"token": token} if token else {}
    if certificate:
        user |= pem("client-certificate", certificate.cert) | pem("client-key", certificate.key)
    draft = Path(f"{path}.new")
    draft.touch(0o600)
    draft.write_text(yaml.safe_dump({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster | (cluster_fields or {})}],
        "users": [{"name": "test", "user": user | (user_fields or {})}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }))
    return draft.replace(path)
