# youki, an OCI runtime in Rust, as upstream's static build.
#
# Upstream publishes no checksums, so the first lock pins what it downloads. Commit youki.lock.
schema: 1
name: youki
version: "0.7.0"
arch: [amd64, arm64]

base:
  distro: any

sources:
  youki:
    url: https://github.com/youki-dev/youki/releases/download/v{version}/youki-{version}-{arch}-musl.tar.gz
    arch: {amd64: x86_64, arm64: aarch64}
    files:
      - {from: youki, to: /usr/bin/youki, mode: "0755"}

handlers:
  youki:
    type: runc
    binary: /usr/bin/youki

allow: [unpinned-source]
