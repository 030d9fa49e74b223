"""Puts TLS in front of a server on loopback."""

import select
import socket
import ssl
import subprocess
import threading
from contextlib import suppress


def certificate(folder, name, signer=None):
    """A file with the certificate and its key. With no signer, it is a CA's."""
    path, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={name}", "-keyout", key, "-out", path]
    extensions = ["keyUsage=keyCertSign"]
    if signer:
        command += ["-CA", signer, "-CAkey", signer]
        extensions = [f"subjectAltName=DNS:{name}", "basicConstraints=CA:FALSE"]
    subprocess.run([*command, *(f"-addext={one}" for one in extensions)], check=True, capture_output=True)
    path.write_text(path.read_text() + key.read_text())
    return path


class TlsFront:
    def __init__(self, certificate, port):
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(certificate)
        self._listener, self._behind = socket.create_server(("127.0.0.1", 0)), ("127.0.0.1", port)
        self.port = self._listener.getsockname()[1]
        # All that clients have sent after a handshake.
        self.heard = b""
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=self._listener.accept()[:1], daemon=True).start()

    def _relay(self, plain):
        with (
            suppress(OSError),
            self._context.wrap_socket(plain, server_side=True) as client,
            socket.create_connection(self._behind) as server,
        ):
            while True:
                for end in select.select([client, server], [], [])[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    self.heard += data if end is client else b""
                    (server if end is client else client).sendall(data)

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
