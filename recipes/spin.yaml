# Spin applications as pods. The RuntimeClass has the name that SpinKube's executor expects.
# The node needs containerd 1.7.7 or later.
#
# Upstream publishes no checksums, so the first lock pins what it downloads. Commit spin.lock.
schema: 1
name: spin
version: "0.25.1"
arch: [amd64, arm64]

base:
  distro: any

sources:
  shim:
    url: https://github.com/spinframework/containerd-shim-spin/releases/download/v{version}/containerd-shim-spin-v2-linux-{arch}.tar.gz
    arch: {amd64: x86_64, arm64: aarch64}
    files:
      - {from: containerd-shim-spin-v2, to: /usr/bin/, mode: "0755"}

handlers:
  spin:
    type: io.containerd.spin.v2
    runtime_class: wasmtime-spin-v2

allow: [unpinned-source]
