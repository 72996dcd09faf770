# WebAssembly pods, with runwasi's shim for Wasmtime. The shims for WasmEdge and Wasmer differ in name alone.
# The node needs containerd 1.7.7 or later, or 1.6.25 or later.
#
# The first build holds each download to the release's SHA256SUMS, and pins it in wasmtime.lock.
schema: 1
name: wasmtime
version: "0.6.1"
arch: [amd64, arm64]

base:
  distro: any

sources:
  shim:
    url: https://github.com/containerd/runwasi/releases/download/containerd-shim-wasmtime/v{version}/containerd-shim-wasmtime-{arch}-linux-musl.tar.gz
    checksums: https://github.com/containerd/runwasi/releases/download/containerd-shim-wasmtime/v{version}/SHA256SUMS
    arch: {amd64: x86_64, arm64: aarch64}
    files:
      - {from: containerd-shim-wasmtime-v1, to: /usr/bin/, mode: "0755"}

handlers:
  wasmtime:
    type: io.containerd.wasmtime.v1
