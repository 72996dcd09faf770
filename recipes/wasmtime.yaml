# WebAssembly pods, with runwasi's shim for Wasmtime. The shims for WasmEdge and Wasmer differ in name alone.
# The node needs containerd 1.7.7 or later, or 1.6.25 or later.
#
# The first build verifies each download against the release's checksum file and GitHub's digest,
# and pins it in wasmtime.lock. Commit that lock.
schema: 1
name: wasmtime
version: "0.6.1"
arch: [amd64, arm64]

base:
  distro: any

sources:
  shim:
    github: containerd/runwasi
    tag: containerd-shim-wasmtime/v{version}
    asset: containerd-shim-wasmtime-{arch}-linux-musl.tar.gz
    checksums: SHA256SUMS
    arch: {amd64: x86_64, arm64: aarch64}
    files:
      - {from: containerd-shim-wasmtime-v1, to: /usr/bin/, mode: "0755"}

handlers:
  wasmtime:
    type: io.containerd.wasmtime.v1
