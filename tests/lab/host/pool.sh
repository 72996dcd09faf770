
# The storage pool in a container, with files that a source ships for systemd's programs.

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
  equal "$(cat /run/seen-through-the-drop-in)" 1234
  lacks "$(journalctl -b -o cat)" "ordering cycle"
  lacks "$(cat /run/nodegraft-host/storage.report)" warning
}

cri wait
check "the first boot sets the node up before containerd and the units" the_first_boot_is_in_order
