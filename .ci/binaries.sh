# shellcheck shell=bash
# Checks of a finished binary and of a release, for `.ci/packaging` and `.ci/long`.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$work"/{gvisor/gvisor-bin,mirror/release/20261116.0/{x86_64,aarch64}}
for program in runsc containerd-shim-runsc-v1 gvisor-bin/gvisor_sentry; do
  install -m755 <(echo '#!/bin/sh') "$work/gvisor/$program"
done
for directory in "$work"/mirror/release/*/*; do
  (cd "$directory" && tar -C "$work/gvisor" --zstd -cf gvisor.tar.zstd . && sha512sum gvisor.tar.zstd >gvisor.tar.zstd.sha512)
done

# works_in DIRECTORY COMMAND...: the command is a nodegraft that builds the same bytes as each one before it.
works_in() (
  cd "$1"
  shift
  cp -r "$work/mirror" .
  "$@" init
  "$@" build --arch amd64 --cache-dir cache --mirror https://storage.googleapis.com/gvisor/releases=mirror
  "$@" verify output/gvisor --cache-dir cache
  [[ -e $work/first-sums ]] || cp output/gvisor/SHA256SUMS "$work/first-sums"
  cmp output/gvisor/SHA256SUMS "$work/first-sums"
)

works() {
  works_in "$(mktemp -dp "$work")" "$@"
}

# release_works DIRECTORY ARCH [EMULATOR]: the tarball's binary works, and the image has that binary.
# Without an emulator, the image's also works with nothing around it.
release_works() {
  local unpacked
  unpacked=$(mktemp -dp "$work")
  (cd "$1" && sha256sum --check --strict SHA256SUMS)
  tar -C "$unpacked" -xf "$1"/nodegraft-*-linux-"$2".tar.gz nodegraft
  works "${@:3}" "$unpacked/nodegraft"

  skopeo copy --quiet --override-arch "$2" oci-archive:"$(echo "$1"/nodegraft-*.oci.tar)" "oci:$unpacked/layout:one"
  umoci unpack --image "$unpacked/layout:one" "$unpacked/image"
  local root=$unpacked/image/rootfs
  cmp "$root/usr/bin/nodegraft" "$unpacked/nodegraft"
  openssl x509 -noout -in "$root/etc/ssl/certs/ca-certificates.crt"
  if (($# == 2)); then
    works_in "$root/work" unshare --mount-proc --root "$root" --wd /work /usr/bin/nodegraft
  fi
}
