# shellcheck shell=bash disable=SC2016,SC2154
# A running node gets the extension from cloud-init's command.
write_kubelet '$KUBELET_EXTRA_ARGS'
listing() { find /etc /var/lib/{extensions,nodegraft} ! -type d 2>/dev/null | sort; }
site=/var/www/site

run_user_data() {
  python3 -IS -c 'import json, subprocess
for command in json.load(open("/job/cloud-init.json"))["runcmd"]: subprocess.run(command, check=True)'
}

it_refuses_other_bytes() {
  local file
  for file in demo_1_x86-64.{raw,install.sh}; do
    echo >>"$site/$file"
    contains "$(fails run_user_data 2>&1)" "did NOT match"
    cp "/job/site/$file" $site/
  done
  diff /var/before <(listing)
}

it_installs() {
  run_user_data
  restart_kubelet
  equal "$(labels) $(taints)" "extra=true $pool"
  cmp /etc/sysupdate.demo.d/demo.conf $site/demo.transfer
  cat /usr/lib/systemd/import-pubring.gpg $site/demo.pubring.gpg | cmp - /etc/systemd/import-pubring.gpg
}

a_removal_leaves_only_the_key() {
  sh /var/lib/nodegraft/provisioned/demo.sh remove
  # Other extensions may share the key.
  rm /etc/systemd/import-pubring.gpg
  diff /var/before <(listing)
}

listing >/var/before
check "it refuses other bytes" it_refuses_other_bytes
check "it installs" it_installs
check "a removal leaves only the key" a_removal_leaves_only_the_key
