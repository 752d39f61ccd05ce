import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def self_signed(folder):
    """The paths of a certificate for 127.0.0.1 and of its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem", folder / "key.pem"


class Authority:
    """A private certificate authority. Its certificate is NAME.pem in the folder, and its key NAME.key."""

    def __init__(self, folder, name):
        self._folder = folder
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        self._key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        extensions = [(x509.BasicConstraints(ca=True, path_length=None), True), (usage, True)]
        self.certificate, _ = self._write(name, self._key, extensions, days=1)

    def issue(self, name, host, days=1):
        """Return the paths of a certificate for a host, which expires in `days`, and of its key."""
        is_address = host[0].isdigit()
        subject = x509.IPAddress(ipaddress.ip_address(host)) if is_address else x509.DNSName(host)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        extensions = [(x509.SubjectAlternativeName([subject]), False), (issuer, False)]
        return self._write(name, ec.generate_private_key(ec.SECP256R1()), extensions, days)

    def _write(self, name, key, extensions, days):
        expires = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=days)
        starts = expires - datetime.timedelta(days=2)
        subject = x509.Name.from_rfc4514_string(f"CN={name}")
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(self._name, subject, key.public_key(), serial, starts, expires)
        for extension, is_critical in [
            *extensions,
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        ]:
            builder = builder.add_extension(extension, is_critical)
        pem = serialization.Encoding.PEM
        certificate_path = self._folder / f"{name}.pem"
        key_path = self._folder / f"{name}.key"
        certificate_path.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(pem))
        key_path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        return certificate_path, key_path
