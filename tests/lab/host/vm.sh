
# The storage pool on a node with a kernel of its own.
the_pool_runs() {
  eventually 120 systemctl is-active iscsid.service
  equal "$(cat /etc/iscsi/initiatorname.iscsi)" "InitiatorName=iqn.1993-08.org.debian:01:$(cat /etc/machine-id)"
  nfs_runs
  [[ -d /sys/module/iscsi_tcp && -d /sys/module/br_netfilter ]]
  equal "$(sysctl -n fs.aio-max-nr net.bridge.bridge-nf-filter-vlan-tagged)" $'1048576\n1'
  equal "$(readlink /dev/by-the-rule /dev/by-the-nodes-rule)" $'zero\nfull'
}

the_first_boot_is_in_order() {
  the_pool_runs
  lacks "$(journalctl -b -o cat _PID=1)" "ordering cycle"
  contains ",$(findmnt -no OPTIONS /)," ,ro,
}

the_removal_takes_the_files_away() {
  succeeds boot/storage remove
  [[ ! -e /etc/iscsi ]]
  equal "$(sysctl -n fs.aio-max-nr)" 65536
}

a_live_install_leaves_only_users() {
  local before
  delete_users _rpc statd
  rm -r /var/lib/nfs /run/rpcbind /dev/by-the-rule
  modprobe -r iscsi_tcp br_netfilter
  before=$(describe_etc)
  succeeds boot/storage
  the_pool_runs
  succeeds boot/storage remove
  diff <(echo "$before") <(describe_etc)
  nothing_is_left
}

check "the first boot" the_first_boot_is_in_order
check "a removal after a boot" the_removal_takes_the_files_away
check "a live install and its removal" a_live_install_leaves_only_users
