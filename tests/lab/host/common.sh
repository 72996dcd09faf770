# shellcheck shell=bash
# What each job of the host settings starts with.

# installer VERSION/NAME ARGUMENT...: runs install.sh, and sets `said` and `exited`.
installer() {
  exited=0
  said=$(sh "/job/out/$1/install/install.sh" "${@:2}" 2>&1) || exited=$?
  printf '$ %s\n%s\n' "$*" "$said"
}

succeeds() {
  installer "$@"
  equal "$exited" 0
}

# Prints all of /etc but the files in which systemd-sysusers keeps users.
describe_etc() {
  local others=(-regextype egrep ! -regex '/etc/(g?shadow|passwd|group|\.pwd\.lock)-?')
  find /etc "${others[@]}" -printf '%p %y %m %u:%g %l\n' | sort
  find /etc "${others[@]}" -type f -exec cksum {} + | sort
}

delete_users() {
  local user
  for user; do sed -i "/^$user:/d" /etc/{passwd,shadow,group,gshadow}; done
}

# nfs_runs: what rpcbind and rpc.statd need comes from their packages' maintainer scripts.
nfs_runs() {
  eventually 120 systemctl is-active rpcbind.service
  equal "$(ps -o user= -C rpcbind)" _rpc
  contains "$(rpcinfo -p 127.0.0.1)" portmapper
  equal "$(stat -c %U /var/lib/nfs/sm)" statd
  [[ -s /etc/nfs.conf && -s /etc/iscsi/iscsid.conf && ! -e /etc/init.d/rpcbind ]]
}

nothing_is_left() {
  [[ ! -e /var/lib/nodegraft/host && ! -e /run/nodegraft-host ]]
  equal "$(find /run/sysctl.d -name '*nodegraft*' 2>/dev/null)" ""
  equal "$(systemctl list-units --failed --no-legend 'nodegraft*')" ""
}
