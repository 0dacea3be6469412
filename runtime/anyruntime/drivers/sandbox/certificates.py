"""The certificate authority that a sandbox trusts, so that its HTTPS requests can be read."""

import datetime
import ipaddress
import os
import ssl
from functools import lru_cache
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM
_DAY = datetime.timedelta(days=1)
_LIFETIME = 365 * _DAY
_LONGEST_COMMON_NAME = 64
_REMEMBERED_HOSTS = 256
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


class Authority:
    """Signs a certificate for any host. It lasts one run, and its key is never on disk."""

    def __init__(self, name: str = "anyconsole sandbox") -> None:
        self._name = _named(name)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._host_key = ec.generate_private_key(ec.SECP256R1())
        own = self._draft(self._name, self._key)
        own = own.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        self.pem = self._signed(own.add_extension(_SIGNS_CERTIFICATES, critical=True))
        """The certificate that clients are to trust."""
        self.context_for = lru_cache(_REMEMBERED_HOSTS)(self._new_context)

    def _new_context(self, host: str) -> ssl.SSLContext:
        """Make the TLS settings of a server that is `host`, which is a name or an address."""
        name: x509.GeneralName
        try:
            name = x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            name = x509.DNSName(host)
        purpose = x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH])
        draft = self._draft(_named(host[:_LONGEST_COMMON_NAME]), self._host_key)
        draft = draft.add_extension(x509.SubjectAlternativeName([name]), critical=False)
        certificate = self._signed(draft.add_extension(purpose, critical=False))
        key = self._host_key.private_bytes(
            _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.sni_callback = self._switch_to
        # ssl loads only from a path, so it gets the path of a file in memory.
        with open(os.memfd_create("certificate"), "wb", buffering=0) as file:
            file.write(certificate + key)
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context

    def _switch_to(self, connection: Any, name: str | None, _: object) -> None:
        """Show the certificate of the name that the client asks for, if it asks for one."""
        if name:
            connection.context = self.context_for(name)

    def _draft(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey
    ) -> x509.CertificateBuilder:
        now, serial = datetime.datetime.now(datetime.UTC), x509.random_serial_number()
        draft = x509.CertificateBuilder(
            self._name, subject, key.public_key(), serial, now - _DAY, now + _LIFETIME
        )
        # Python 3.13 verifies strictly, and wants both identifiers.
        for identifier in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            draft = draft.add_extension(identifier, critical=False)
        return draft

    def _signed(self, draft: x509.CertificateBuilder) -> bytes:
        return draft.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
