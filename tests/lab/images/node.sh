# shellcheck shell=bash
# A node that booted with gVisor in a signed EROFS image, under a policy that demands signatures.

gvisor_runs_from_verified_erofs() {
  equal "$(cat /usr/.systemd-sysext/extensions)" gvisor
  contains "$(cat /sys/block/dm-*/dm/uuid)" CRYPT-VERITY
  contains "$(ls /sys/fs/erofs)" dm-
  load-images
  cri run pod runsc 'sleep 3600'
  contains "$(cri exec pod dmesg)" "Starting gVisor"
  cri rm pod
}

# list_tree NAME
list_tree() {
  mount --mkdir -o ro "/job/trees/$1.raw" "/run/trees/$1"
  (cd "/run/trees/$1" && python3 -IS /job/list.py) >"/run/trees/$1.txt"
}

squashfs_has_a_label_on_everything() {
  list_tree squashfs
  (($(wc -l </run/trees/squashfs.txt) > 800))
  equal "$(grep -vc "security.selinux', b'system_u:object_r:" /run/trees/squashfs.txt || true)" 0
}

# erofs_is_the_same NAME
erofs_is_the_same() {
  list_tree "$1"
  equal "$(findmnt -no FSTYPE "/run/trees/$1")" erofs
  diff /run/trees/squashfs.txt "/run/trees/$1.txt"
}

# install_refuses NAME WORDS
install_refuses() {
  local said
  said=$(fails nodegraft node install "/job/images/$1.raw" 2>&1)
  contains "$said" "$2"
  systemctl reload systemd-sysext
  equal "$(cat /usr/.systemd-sysext/extensions)" gvisor
}

install_takes_a_trusted_image() {
  nodegraft node install /job/images/ec.raw
  equal "$(cat /usr/share/ec)" ec
  nodegraft node remove ec
}

cri wait
check "a gVisor pod runs from signed EROFS" gvisor_runs_from_verified_erofs
check "squashfs has a label on everything" squashfs_has_a_label_on_everything
check "EROFS with lz4 has the same tree and labels" erofs_is_the_same lz4
check "plain EROFS has the same tree and labels" erofs_is_the_same none
check "node install refuses a stranger's image" install_refuses stranger verity.d
check "node install refuses a changed root hash" install_refuses forged "does not trust"
check "node install refuses a changed block" install_refuses flipped "hash tree"
check "node install takes a trusted image" install_takes_a_trusted_image
systemctl stop containerd
systemd-sysext unmerge
rm /var/lib/extensions/gvisor.raw
