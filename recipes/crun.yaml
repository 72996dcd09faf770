# crun, a small OCI runtime in C, as upstream's static build.
#
# The first build verifies each download against the digest that GitHub records, and pins it in
# crun.lock. Commit that lock.
schema: 1
name: crun
version: "1.29.1"
arch: [amd64, arm64]

base:
  distro: any

sources:
  crun:
    github: containers/crun
    asset: crun-{version}-linux-{arch}
    files:
      - {to: /usr/bin/crun, mode: "0755"}

handlers:
  crun:
    type: runc
    binary: /usr/bin/crun
