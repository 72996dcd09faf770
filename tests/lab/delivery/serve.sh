# shellcheck shell=bash
# Serves /var/www, which has a copy of /job/site, over TLS on the node's loopback.
mkdir -p /var/www
cp -r /job/site /var/www/
python3 -IS -c 'import functools, http.server, ssl
handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="/var/www")
server = http.server.HTTPServer(("127.0.0.1", 8443), handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/job/tls.pem")
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()' >/dev/null 2>&1 &
eventually 120 curl -fsS --cacert /job/tls.pem -o /dev/null https://127.0.0.1:8443/site/SHA256SUMS

# ignite FILE: applies it, and enables its units as a first boot would.
ignite() {
  # Unlike a first boot, this form of Ignition ignores the CAs in the file.
  container=lab SSL_CERT_FILE=/job/tls.pem timeout 60 ignition-apply "$1" | tail -n 3
  systemctl daemon-reload
  json '"\n".join(unit["name"] for unit in j["systemd"]["units"])' <"$1" | xargs systemctl --quiet preset
}

