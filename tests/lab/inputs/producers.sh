#!/bin/bash
# producers.sh NODEGRAFT GROUP: packs the tree in tree.tar with one group of programs, in each of
# their formats. The sysext that is built from each must hold what the matching program extracts.
set -euo pipefail
umask 022
export LC_ALL=C.UTF-8
nodegraft=$1
TOP=usr/share/generated

# `wild` has every corner of the generated tree. `tame` fits the oldest formats, and oras's rules for links.
mkdir wild
tar -xf tree.tar -C wild
for run in {1..30}; do
  echo "run $run" | dd of=wild/$TOP/sparse bs=16K seek=$((run * 2)) status=none
done
truncate -s 1100K wild/$TOP/sparse
ln -s sparse "wild/$TOP/link to\\x2dsparse"
cp -a wild tame
(cd tame && LC_ALL=C find usr -depth \( -regextype posix-extended -regex '.{98,}' -o -lname '/*' -o -lname '*//*' \) -delete)

# Prints each entry's name, type, mode and target, and each file's count of names and its digest.
list() (
  cd "$1/$TOP"
  find . -printf '%p %y %m %l\n' | sort
  find . -type f -printf '%p %n\n' | sort
  find . -type f -exec sha256sum {} + | sort
)

# compare LABEL SOURCE: builds the source, and compares the image with the directory `theirs`.
compare() {
  echo "{schema: 1, name: a, arch: amd64, base: {distro: any}, sources: {a: $2}, outputs: {sysext: {}}}" >a.yaml
  env -i "$nodegraft" build a.yaml --quiet --cache-dir cache --plain-http >/dev/null
  unsquashfs -quiet -no-progress -d ours output/a/amd64/a.raw
  list ours >ours.list
  list theirs >theirs.list
  (($(wc -l <theirs.list) > 100))
  diff theirs.list ours.list
  echo "same: $1"
  rm -rf ours theirs packed a.lock
  mkdir theirs
}
mkdir theirs

# round_trip PROGRAM TREE OPTION...: for a program that takes tar's options.
round_trip() {
  "$1" -C "$2" -cf packed "${@:3}" usr
  "$1" -C theirs -xf packed
  compare "$1 ${*:3}" '{path: packed}'
}

gnu_tar() {
  round_trip tar tame --format=v7
  round_trip tar tame --format=ustar --bzip2
  round_trip tar wild --format=oldgnu --sparse
  round_trip tar wild --format=gnu --sparse --gzip --label=volume
  round_trip tar wild --listed-incremental=gnu.snapshot --zstd
  round_trip tar wild --listed-incremental=pax.snapshot --format=pax --label=volume
  find wild -type f -exec setfattr -n user.binary -v 0x0a0a000a {} +
  for version in 0.0 0.1 1.0; do
    round_trip tar wild --format=pax --xattrs --sparse --sparse-version=$version
  done
  XZ_OPT='-0 -T2 --block-size=1MiB' round_trip tar tame --xz --blocking-factor=1
}

bsd_tar() {
  round_trip bsdtar tame --format=v7
  round_trip bsdtar tame --format=ustar --lzma --options compression-level=0
  round_trip bsdtar wild --format=gnutar --gzip
  round_trip bsdtar wild --format=pax --zstd
  round_trip bsdtar wild --format=paxr
  bsdtar -C tame -cf packed --format=zip usr
  unzip -q packed -d theirs
  compare "bsdtar --format=zip" '{path: packed}'
}

info_zip() {
  for options in -0 -6 '-Z bzip2' -fz; do
    # shellcheck disable=SC2086
    (cd wild && zip -qry $options ../packed.zip usr)
    mv packed.zip packed
    unzip -q packed -d theirs
    compare "zip $options" '{path: packed}'
  done
  # zip cannot write links in the form that it uses for pipes.
  (cd wild && find usr ! -type l | zip -q - -@) | cat >packed
  unzip -q packed -d theirs
  compare "zip into a pipe" '{path: packed}'
  (cd wild && zip -qry ../plain.zip usr)
  { echo 'some bytes in front' && cat plain.zip; } >packed
  # unzip exits with 1 after its warning about those bytes.
  unzip -q packed -d theirs 2>/dev/null || (($? == 1))
  compare "zip after other bytes" '{path: packed}'
  cat /bin/true plain.zip >program.zip
  zip -qA program.zip
  unzip -q program.zip -d theirs
  compare "zip -A" '{path: program.zip}'
}

dpkg_deb() {
  mkdir wild/DEBIAN
  printf '%s\n' 'Package: a' 'Version: 1' 'Architecture: all' 'Maintainer: a' 'Description: a' >wild/DEBIAN/control
  for compressor in none gzip xz zstd; do
    dpkg-deb --build -Z$compressor -z1 wild packed >/dev/null
    dpkg-deb --extract packed theirs
    compare "dpkg-deb -Z$compressor" '{path: packed}'
  done
}

umoci_extracts() {
  rmdir theirs
  umoci raw unpack --image "$1" theirs
}

umoci_and_skopeo() {
  umoci init --layout layout
  umoci new --image layout:1
  tar -C wild -cf lowest.tar usr
  umoci raw add-layer --image layout:1 lowest.tar
  umoci tag --image layout:1 lowest
  umoci unpack --image layout:1 bundle
  (
    cd bundle/rootfs/$TOP
    rm blocks-0-0 blocks-1-0
    mkdir blocks-1-0 && echo new >blocks-1-0/file
    chmod 600 blocks-2-1
  )
  umoci repack --image layout:1 bundle
  mkdir other && echo 'this layer ends without padding' >other/last
  umoci insert --image layout:1 --opaque other /$TOP/crowd
  umoci insert --image layout:1 --whiteout /$TOP/blocks-0-2
  ln other/last other/name
  tar -C other -cf link.tar --transform "s,^last,$TOP/crowd/last,;s,^name,$TOP/linked," last name
  tar --delete -f link.tar $TOP/crowd/last
  umoci raw add-layer --image layout:1 link.tar
  umoci_extracts layout:1
  compare "umoci" '{image: "oci:layout:1"}'

  # skopeo_copy TAG DESTINATION OPTION...: the copy must hold what the original does.
  skopeo_copy() {
    timeout 60 skopeo --insecure-policy copy --quiet "${@:3}" "oci:layout:$1" "$2"
    umoci_extracts "layout:$1"
    compare "skopeo $*" "{image: '$2'}"
  }
  skopeo_copy 1 oci-archive:packed
  skopeo_copy 1 docker-archive:packed:example.org/a:1
  skopeo_copy 1 oci:packed:1 --dest-compress-format zstd
  # skopeo 1.9 never finishes this format for the whole image, so it gets the lowest layer alone.
  skopeo_copy lowest oci:packed:1 --dest-compress-format zstd:chunked
}

crane_and_oras() {
  touch registry.log
  crane registry serve --address 127.0.0.1:0 2>registry.log &
  trap 'kill $!' EXIT
  for _ in {1..600}; do
    port=$(sed -n 's/.*serving on port \([0-9]*\).*/\1/p' registry.log)
    [[ -z $port ]] || break
    sleep 0.1
  done
  image=127.0.0.1:$port/image:1
  tar -C wild -czf lower.tgz usr
  mkdir -p upper/$TOP && touch upper/$TOP/.wh.blocks-0-0 && echo new >upper/$TOP/blocks-2-1
  tar -C upper -cf upper.tar usr
  crane append -f lower.tgz -f upper.tar -t "$image" >/dev/null
  crane export "$image" exported.tar
  tar -C theirs -xf exported.tar
  compare "crane append" "{image: '$image'}"
  for format in tarball legacy oci; do
    crane pull --format=$format "$image" packed
    tar -C theirs -xf exported.tar
    compare "crane pull --format=$format" '{image: ./packed}'
  done

  artifact=127.0.0.1:$port/artifact:1
  mv tame/$TOP directory
  oras push --plain-http "$artifact" lower.tgz upper.tar directory upper/$TOP/blocks-2-1:text/plain >/dev/null
  oras pull --plain-http "$artifact" -o theirs/$TOP >/dev/null
  compare "oras push" "{image: '$artifact', files: [{to: /$TOP/}]}"
  oras attach --plain-http --artifact-type text/plain "$artifact" a.yaml >/dev/null
  oras copy --from-plain-http --recursive --to-oci-layout "$artifact" packed:1 >/dev/null
  oras pull --oci-layout packed:1 -o theirs/$TOP >/dev/null
  compare "oras copy --to-oci-layout" "{image: ./packed, files: [{to: /$TOP/}]}"
}

"$2"
