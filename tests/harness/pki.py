"""Certificate authorities and the certificates they issue."""

import ipaddress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

KEY_TYPES = {
    "ec": lambda: ec.generate_private_key(ec.SECP256R1()),
    "ec384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "ec521": lambda: ec.generate_private_key(ec.SECP521R1()),
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
    "rsa4096": lambda: rsa.generate_private_key(65537, 4096),
}


@dataclass(frozen=True)
class Certificate:
    """The PEM files of a certificate (followed by any intermediates) and its key."""
    cert: Path
    key: Path


def _alternative_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _moment(when):
    return datetime.now(timezone.utc) + when if isinstance(when, timedelta) else when


class Authority:
    """A root CA, or an intermediate one when it has a parent. `cert` is its PEM file.

    server() and client() take these options:
      key_type               one of KEY_TYPES; "ec" unless given
      not_before, not_after  a datetime, or a timedelta from now
      pkcs8                  write "PRIVATE KEY" instead of "EC/RSA PRIVATE KEY"
      extra                  (extension, critical) pairs, which add to or replace the usual ones
      digest                 the signature's hash class
    """

    def __init__(self, directory, name="test-ca", key_type="ec", parent=None, is_ca=True,
                 extra=()):
        self._directory = Path(directory)
        self._key = KEY_TYPES[key_type]()
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        self._chain = b""
        files = (parent or self)._issue(self._name, self._key, [
            (x509.BasicConstraints(ca=is_ca, path_length=None), True),
            (x509.KeyUsage(True, False, False, False, False, True, True, False, False), True),
        ], not_before=timedelta(days=-3650), not_after=timedelta(days=3650), extra=extra)
        self.cert, self.key = files.cert, files.key
        if parent:
            self._chain = self.cert.read_bytes()

    def server(self, names=("localhost", "127.0.0.1"), key_type="ec", common_name="server",
               **options):
        """A serving certificate for these DNS names and IP addresses."""
        extensions = [(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)]
        if names:
            extensions.append((x509.SubjectAlternativeName(map(_alternative_name, names)), False))
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
        return self._issue(subject, KEY_TYPES[key_type](), extensions, **options)

    def client(self, user, groups=("system:masters",), key_type="ec", **options):
        """A client certificate that Kubernetes reads as this user in these groups."""
        subject = x509.Name([*(x509.NameAttribute(NameOID.ORGANIZATION_NAME, group)
                               for group in groups),
                             x509.NameAttribute(NameOID.COMMON_NAME, user)])
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        return self._issue(subject, KEY_TYPES[key_type](), [(usage, False)], **options)

    def _issue(self, subject, key, extensions, not_before=timedelta(days=-1),
               not_after=timedelta(days=365), pkcs8=False, extra=(), digest=hashes.SHA256):
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(
            issuer_name=self._name, subject_name=subject, public_key=key.public_key(),
            serial_number=serial
        ).not_valid_before(_moment(not_before)).not_valid_after(_moment(not_after))
        for extension, critical in {each[0].oid: each for each in (*extensions, *extra)}.values():
            builder = builder.add_extension(extension, critical)
        pem = serialization.Encoding.PEM
        formats = serialization.PrivateFormat
        files = Certificate(self._directory / f"{serial:x}.crt",
                            self._directory / f"{serial:x}.key")
        files.cert.write_bytes(builder.sign(self._key, digest()).public_bytes(pem)
                               + self._chain)
        files.key.touch(0o600)
        files.key.write_bytes(key.private_bytes(
            pem, formats.PKCS8 if pkcs8 else formats.TraditionalOpenSSL,
            serialization.NoEncryption()))
        return files
