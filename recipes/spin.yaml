# Spin applications as pods. The RuntimeClass has the name that SpinKube's executor expects.
# The node needs containerd 1.7.7 or later.
#
# The first build verifies each download against the digest that GitHub records, and pins it in
# spin.lock. Commit that lock.
schema: 1
name: spin
version: "0.25.1"
arch: [amd64, arm64]

base:
  distro: any

sources:
  shim:
    github: spinframework/containerd-shim-spin
    asset: containerd-shim-spin-v2-linux-{arch}.tar.gz
    arch: {amd64: x86_64, arm64: aarch64}
    files:
      - {from: containerd-shim-spin-v2, to: /usr/bin/, mode: "0755"}

handlers:
  spin:
    type: io.containerd.spin.v2
    runtime_class: wasmtime-spin-v2
