"""Self-signed certificates for a webhook."""

import base64
import datetime
import ipaddress
from dataclasses import dataclass, field

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

# Nothing renews it, and an expired one would switch the guard off in silence.
_LIFETIME = datetime.timedelta(days=365 * 20)


@dataclass(frozen=True)
class KeyPair:
    """PEM text. The certificate is its own authority."""

    certificate: str
    key: str = field(repr=False)

    def secret_data(self) -> dict[str, str]:
        return {
            "tls.crt": base64.b64encode(self.certificate.encode()).decode(),
            "tls.key": base64.b64encode(self.key.encode()).decode(),
        }


def self_signed(host: str) -> KeyPair:
    """A new pair for a DNS name or an IP address."""
    try:
        name: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        name = x509.DNSName(host)
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, host[:64])])
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    return KeyPair(certificate.public_bytes(pem).decode(), private.decode())
