# shellcheck shell=bash
# install.sh with --root, on directories that are shaped like a root. Version 1 is for any node, 2 for Debian 13.
trap 'exit $((${#failed_cases[@]} > 0 ? 1 : $?))' EXIT
root="$PWD/a root"
image=$root/var/lib/extensions/demo.raw

new_root() {
  rm -rf "$root"
  mkdir -p "$root"/{etc/systemd/system/sysinit.target.wants,usr/bin,usr/lib/systemd,var/lib/extensions}
  printf 'ID=debian\nVERSION_ID="%s"\n' "$1" >"$root/usr/lib/os-release"
  ln -s /usr/lib/os-release "$root/etc/os-release"
  install /dev/null "$root/usr/bin/systemd-sysext"
  touch "$root/usr/lib/systemd/libsystemd-shared-257.so"
}

listing() { find "$root" ! -type d -printf '%P %m %l %s\n' | sort; }

# exits STATUS VERSION ARGUMENT...: leaves what it said in `said`.
exits() {
  local status=0
  said=$("${shell[@]}" "$2/demo/install/install.sh" --root "$root" "${@:3}" 2>&1) || status=$?
  [[ $status == "$1" ]] || fail "exit $status, not $1: $said"
}

installs_upgrades_and_removes() {
  new_root 13
  local before inode
  before=$(listing)
  exits 3 1 status
  exits 0 1 check
  equal "$(listing)" "$before"
  exits 0 1
  cmp "$image" 1/demo/amd64/demo.raw
  inode=$(stat -c %i "$image")
  exits 0 1 install
  contains "$said" already
  equal "$(stat -c %i "$image")" "$inode"
  exits 0 1 status
  exits 4 2 status
  echo "of another image" >"${image%.raw}.roothash"
  exits 0 2 2/demo/amd64/demo.raw
  equal "$(ls -A "${image%/*}")" demo.raw
  cmp "$image" 2/demo/amd64/demo.raw
  exits 0 1 remove
  exits 0 1 remove
  equal "$(listing)" "$before"
}

refuses_before_it_changes_anything() {
  new_root 12
  local before
  before=$(listing)
  exits 5 2
  contains "$said" "VERSION_ID is '13' in the image and '12' on the node"
  exits 1 1 2/demo/amd64/demo.raw
  contains "$said" SHA-256
  exits 1 1 missing.raw
  exits 5 1 --arch riscv64
  exits 2 1 --nonsense
  exits 2 1 status more
  equal "$(listing)" "$before"

  mv "$root"/usr/lib/systemd/libsystemd-shared-{257,249}.so
  exits 5 1
  contains "$said" "ID is '_any'"
  new_root 13
  install -D /dev/null "$root/etc/kubernetes/manifests/kube-apiserver.yaml"
  exits 5 1
  contains "$said" control-plane
  [[ ! -e $image ]]
}

takes_the_roots_architecture() {
  new_root 13
  printf '\177ELF%014d\267\0' 0 >"$root/usr/bin/env"
  exits 0 1
  cmp "$image" 1/demo/arm64/demo.raw
}

stays_within_the_root() {
  new_root 13
  mkdir -p outside
  rm -r "$root"/{etc/systemd,var}
  ln -s "$PWD/outside" "$root/etc/systemd"
  ln -s ../outside "$root/var"
  local before
  before=$(listing)
  exits 0 1
  exits 0 2
  exits 0 2 rollback
  equal "$(ls -A outside)" ""
  cmp "$root/outside/lib/extensions/demo.raw" 1/demo/amd64/demo.raw
  exits 0 1 remove
  equal "$(listing)" "$before"
}

# shellcheck disable=SC2154 # the test sets it
each_removes_what_the_other_installed() {
  new_root 13
  exits 0 1
  "$nodegraft" node remove demo --root "$root"
  exits 3 1 status
  equal "$(find "$root/etc/systemd" ! -type d)" ""
  "$nodegraft" node install 1/demo --root "$root"
  exits 0 1 status
  exits 0 1 remove
  [[ ! -e $image ]]
  "$nodegraft" node install 1/demo --root "$root" --copy
  exits 1 1 status
  exits 1 1 remove
  contains "$said" "nodegraft node remove"
}

keeps_to_dm_verity() {
  new_root 13
  exits 0 unsigned
  cmp "${image%.raw}.roothash" unsigned/demo/amd64/demo.roothash
  rm "${image%.raw}.roothash"
  exits 0 unsigned
  cmp "${image%.raw}.roothash" unsigned/demo/amd64/demo.roothash
  exits 5 signed
  contains "$said" "does not trust"
  { echo "a comment" && sed 's/$/\r/' tls.crt; } | install -D /dev/stdin "$root/usr/lib/verity.d/a b.crt"
  exits 0 signed
  equal "$(ls -A "${image%/*}")" demo.raw
  install -D /dev/null "$root/etc/verity.d/a b.crt"
  exits 5 signed check
}

mkdir applets
busybox --install -s applets
for each in dash bash "env PATH=$PWD/applets sh"; do
  read -ra shell <<<"$each"
  for case in installs_upgrades_and_removes refuses_before_it_changes_anything takes_the_roots_architecture keeps_to_dm_verity \
    stays_within_the_root each_removes_what_the_other_installed; do
    check "$each: $case" $case
  done
done
