
# The storage pool in a container, with files that a source ships for systemd's programs.
# shellcheck source=../node/container.sh
source /job/lab/container.sh

the_pool_runs() {
  nfs_runs
  eventually 30 systemctl is-active witness.service
  equal "$(cat /run/shipped/tcp_fin_timeout) $(stat -c %U /run/shipped/tcp_fin_timeout)" "41 shipped"
  equal "$(sysctl -n net.core.somaxconn)" 1234
  # The node's own file sorts after the shipped one.
  equal "$(sysctl -n net.ipv4.tcp_syn_retries)" 4
  nodegraft node status
}

the_first_boot_is_in_order() {
  the_pool_runs
  equal "$(cat /run/seen-by-containerd)" 1234
  lacks "$(journalctl -b -o cat)" "ordering cycle"
  lacks "$(cat /run/nodegraft-host/storage.report)" warning
}

the_removal_restores_the_sysctl() {
  nodegraft node remove storage
  equal "$(sysctl -n net.core.somaxconn)" "$(unshare -n sysctl -n net.core.somaxconn)"
  [[ ! -e /etc/iscsi && -d /var/lib/nfs/sm ]]
  getent passwd statd
  nothing_is_left
}

a_live_install_leaves_only_users() {
  local before
  for user in _rpc statd shipped; do userdel "$user"; done
  rm -r /var/lib/nfs /run/shipped /run/rpcbind
  sysctl net.ipv4.tcp_fin_timeout=59
  before=$(describe_etc)
  nodegraft node install /job/out/boot/storage
  the_pool_runs
  nodegraft node remove storage
  diff <(echo "$before") <(describe_etc)
  equal "$(sysctl -n net.ipv4.tcp_fin_timeout)" 59
  nothing_is_left
}

cri wait
allow_images
check "the first boot sets the node up before containerd and the units" the_first_boot_is_in_order
check "a removal after a boot" the_removal_restores_the_sysctl
check "a live install and its removal" a_live_install_leaves_only_users
