
# The same pool, removed and installed again on the running node.
# shellcheck source=../node/container.sh
source /job/lab/container.sh

the_removal_restores_the_sysctl() {
  nodegraft node remove storage
  equal "$(sysctl -n net.core.somaxconn)" "$(unshare -n sysctl -n net.core.somaxconn)"
  [[ ! -e /etc/iscsi && -d /var/lib/nfs/sm ]]
  getent passwd statd
  nothing_is_left
}

a_live_install_leaves_only_users() {
  local before
  delete_users _rpc statd shipped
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

allow_images
check "a removal after a boot" the_removal_restores_the_sysctl
check "a live install and its removal" a_live_install_leaves_only_users
