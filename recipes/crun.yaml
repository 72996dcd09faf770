# crun, a small OCI runtime in C, as upstream's static build.
#
# This release is not known to have a checksum file, so the first lock pins what it downloads: compare
# that with the signature beside the download, and commit crun.lock. For a release that has one, add
#   checksums: https://github.com/containers/crun/releases/download/{version}/CHECKSUMS
schema: 1
name: crun
version: "1.29.1"
arch: [amd64, arm64]

base:
  distro: any

sources:
  crun:
    url: https://github.com/containers/crun/releases/download/{version}/crun-{version}-linux-{arch}
    files:
      - {to: /usr/bin/crun, mode: "0755"}

handlers:
  crun:
    type: runc
    binary: /usr/bin/crun

allow: [unpinned-source]
