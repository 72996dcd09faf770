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

