"""registry.py NAME PORT [KEYS [CLIENT-CA]]: a registry on loopback, with TLS if KEYS.cert and KEYS.key are given.

It has one small image in each repository whose path has NAME in it, and notes each manifest that it serves in /run/served.
"""

import hashlib
import http.server
import io
import json
import ssl
import sys
import tarfile

name, port, *tls = sys.argv[1:]
blobs = {}


def store(kind, data):
    digest = "sha256:" + hashlib.sha256(data).hexdigest()
    blobs[digest] = data
    return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": len(data)}


archive = io.BytesIO()
with tarfile.open(fileobj=archive, mode="w") as files:
    files.addfile(tarfile.TarInfo(name))
layer = store("layer.v1.tar", archive.getvalue())
settings = {"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]}}
config = store("config.v1+json", json.dumps(settings).encode())
manifest = store("manifest.v1+json", json.dumps({"schemaVersion": 2, "config": config, "layers": [layer]}).encode())


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        repository, kind, reference = self.path.split("?")[0].rsplit("/", 2)
        digest = manifest["digest"] if reference == "1" else reference
        if not repository.startswith("/v2/") or repository.count("/v2") > 1 or name not in repository or digest not in blobs:
            self.send_error(404)
            return
        if reference == "1":
            with open("/run/served", "w") as served:
                served.write(name)
        self.send_response(200)
        self.send_header("Content-Type", manifest["mediaType"] if kind == "manifests" else "application/octet-stream")
        self.send_header("Content-Length", len(blobs[digest]))
        self.send_header("Docker-Content-Digest", digest)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(blobs[digest])

    do_HEAD = do_GET


server = http.server.ThreadingHTTPServer(("127.0.0.1", int(port)), Handler)
if tls:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{tls[0]}.cert", f"{tls[0]}.key")
    if tls[1:]:
        context.load_verify_locations(tls[1])
        context.verify_mode = ssl.CERT_REQUIRED
    server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
