# youki, an OCI runtime in Rust, as upstream's static build.
#
# The first build verifies each download against the digest that GitHub records, and pins it in
# youki.lock. Commit that lock.
schema: 1
name: youki
version: "0.7.0"
arch: [amd64, arm64]

base:
  distro: any

sources:
  youki:
    github: youki-dev/youki
    asset: youki-{version}-{arch}-musl.tar.gz
    arch: {amd64: x86_64, arm64: aarch64}
    files:
      - {from: youki, to: /usr/bin/youki, mode: "0755"}

handlers:
  youki:
    type: runc
    binary: /usr/bin/youki
