"""Making a cluster's secrets: its certificates, its Jupyter token and its SSH key."""

import secrets
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_ssh_private_key,
)

from daskops.state import store
from daskops.state.store import Store

LIFETIME = timedelta(days=3650)


def ensure(folder: Store) -> None:
    """Make whichever of the cluster's id, token and certificates are missing."""
    if folder.read(store.ID) is None:
        folder.write(store.ID, secrets.token_hex(6) + "\n")
    if folder.read(store.TOKEN) is None:
        folder.write(store.TOKEN, secrets.token_hex(24) + "\n")
    if not all(folder.read(name) for name in (store.CA, store.CERTIFICATE, store.TLS_KEY)):
        for name, text in certificates().items():
            folder.write(name, text)


def renew_if_expired(folder: Store) -> bool:
    """Not before: new certificates restart every service."""
    pem = folder.read(store.CERTIFICATE)
    expiry = pem and x509.load_pem_x509_certificate(pem.encode()).not_valid_after_utc
    if not expiry or expiry > datetime.now(UTC):
        return False
    folder.path(store.CERTIFICATE).unlink()
    folder.path(store.TLS_KEY).unlink(missing_ok=True)
    ensure(folder)
    return True


def certificates(lifetime: timedelta = LIFETIME) -> dict[str, str]:
    """An authority and the one certificate that it signs. The authority's key is not kept."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer = x509.Name.from_rfc4514_string(f"CN=daskops authority {secrets.token_hex(6)}")
    now = datetime.now(UTC)

    def sign(subject: x509.Name, holder: ec.EllipticCurvePrivateKey) -> str:
        certificate = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(issuer)
            .public_key(holder.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=2))  # clocks differ
            .not_valid_after(now + lifetime)
            .add_extension(x509.BasicConstraints(holder is ca_key, None), critical=True)
            .sign(ca_key, hashes.SHA256())
        )
        return certificate.public_bytes(Encoding.PEM).decode()

    return {
        store.CA: sign(issuer, ca_key),
        store.CERTIFICATE: sign(x509.Name.from_rfc4514_string("CN=daskops member"), key),
        store.TLS_KEY: key.private_bytes(
            Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
        ).decode(),
    }


def ssh_public_key(folder: Store) -> str:
    """The public half of the cluster's own SSH key, which is made if there is none."""
    if folder.read(store.SSH_KEY) is None:
        new = ed25519.Ed25519PrivateKey.generate()
        pem = new.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        folder.write(store.SSH_KEY, pem.decode())
    key = load_ssh_private_key(folder.path(store.SSH_KEY).read_bytes(), None)
    return key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


def unused_key() -> str:
    """A public key whose private half is thrown away, for a dry run."""
    key = ed25519.Ed25519PrivateKey.generate().public_key()
    return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
