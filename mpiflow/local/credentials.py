"""A throwaway certificate authority, and the one certificate that every component shares."""

import base64
import dataclasses
import datetime
import ipaddress
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

_CA_NAME = x509.Name.from_rfc4514_string("CN=mpiflow-local-ca")
_ADMIN_NAME = x509.Name.from_rfc4514_string("CN=mpiflow-admin,O=system:masters")
_DNS_NAMES = ("localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc")
_CONTEXT = "mpiflow-local"


@dataclasses.dataclass(frozen=True)
class Credentials:
    ca: Path
    certificate: Path
    key: Path

    @classmethod
    def inside(cls, folder: Path) -> Self:
        return cls(folder / "ca.crt", folder / "admin.crt", folder / "admin.key")

    def generate(self, addresses: Sequence[str]) -> None:
        """Write a certificate that is both a cluster admin and a server at each of `addresses`."""
        ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
        may_sign = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        ca = (
            _certificate(_CA_NAME, ca_key, ca_key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(may_sign, critical=True)
        )
        names: list[x509.GeneralName] = [x509.DNSName(name) for name in _DNS_NAMES]
        names += [x509.IPAddress(ipaddress.ip_address(address)) for address in addresses]
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        admin = (
            _certificate(_ADMIN_NAME, key, ca_key)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        )
        pem = serialization.Encoding.PEM
        self.ca.write_bytes(ca.sign(ca_key, hashes.SHA256()).public_bytes(pem))
        self.certificate.write_bytes(admin.sign(ca_key, hashes.SHA256()).public_bytes(pem))
        self.key.touch(mode=0o600)
        self.key.write_bytes(
            key.private_bytes(
                pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
            )
        )

    def tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca)
        context.load_cert_chain(self.certificate, self.key)
        return context

    def write_kubeconfig(self, path: Path, server: str) -> None:
        cluster = {"server": server, "certificate-authority-data": _encoded(self.ca)}
        user = {"client-certificate-data": _encoded(self.certificate), "client-key-data": _encoded(self.key)}
        context = {"cluster": _CONTEXT, "user": _CONTEXT, "namespace": "default"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": _CONTEXT, "cluster": cluster}],
            "users": [{"name": _CONTEXT, "user": user}],
            "contexts": [{"name": _CONTEXT, "context": context}],
            "current-context": _CONTEXT,
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))


def _certificate(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, ca_key: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder(_CA_NAME, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(hours=1))
        .not_valid_after(now + datetime.timedelta(days=365))
        # Python 3.13 and later refuse a chain without key identifiers.
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False
        )
    )


def _encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()
