# shellcheck shell=bash
# A running node gets version 1 from cloud-init's command, and then the others from install.sh, under dash.
mkdir -p /var/etc/{upper,work}
mount -t overlay overlay -o lowerdir=/etc,upperdir=/var/etc/upper,workdir=/var/etc/work /etc
listing() { find /etc /var/lib/extensions ! -type d | sort; }
site=/var/www/site

run_user_data() {
  python3 -IS -c 'import json, subprocess
for command in json.load(open("/job/cloud-init.json"))["runcmd"]: subprocess.run(command, check=True)'
}

# exits STATUS VERSION ARGUMENT...: leaves what it said in `said`.
exits() {
  local status=0
  said=$(dash "$site/demo_$2_x86-64.install.sh" "${@:3}" 2>&1) || status=$?
  [[ $status == "$1" ]] || fail "exit $status, not $1: $said"
}

started() { systemctl show --property InvocationID containerd; }

runs_version() {
  equal "$(cat /usr/share/demo/version)" "$1"
  equal "$(ls -A /var/lib/extensions)" demo.raw
  cri wait
  equal "$(cri handlers)" "extra runc"
}

user_data_refuses_other_bytes() {
  local file
  for file in demo_1_x86-64.{raw,install.sh}; do
    echo >>"$site/$file"
    contains "$(fails run_user_data 2>&1)" "did NOT match"
    cp "/job/site/$file" $site/
  done
  diff /var/before <(listing)
}

a_first_install_that_fails_leaves_nothing() {
  exits 1 stops
  cri wait
  equal "$(cri handlers)" runc
  diff /var/before <(listing)
}

user_data_installs() {
  run_user_data
  runs_version 1
  grep -q extra=true /etc/systemd/system/kubelet.service.d/90-nodegraft-demo.conf
  cmp /etc/sysupdate.demo.d/demo.conf $site/demo.transfer
  cat /usr/lib/systemd/import-pubring.gpg $site/demo.pubring.gpg | cmp - /etc/systemd/import-pubring.gpg
  # Other extensions may share the key, so a removal leaves it.
  rm /etc/systemd/import-pubring.gpg
  [[ -e /etc/systemd/system/sysinit.target.wants/nodegraft-reload.service ]]
}

a_second_run_changes_nothing() {
  local start
  start=$(started)
  exits 0 1
  exits 0 1 status
  exits 4 2 status
  equal "$(started)" "$start"
}

a_pod_blocks_changes() {
  cri run guest extra 'exec sleep 3600'
  exits 6 2
  contains "$said" "handlers of demo: guest"$'\n'
  exits 6 1 remove
  cri rm guest
}

# rolls_back VERSION REASON
rolls_back() {
  exits 1 "$1"
  contains "$said" "$2"
  contains "$said" "the node is as it was"
  runs_version 1
  exits 0 1 status
}

upgrades_from_the_output_folder() {
  (cd /job/output/install && dash install.sh)
  runs_version 2
}

status_sees_a_containerd_without_it() {
  echo because >/run/nodegraft/rejected
  restart_containerd
  exits 1 2 status
  contains "$said" because
  exits 0 2
  runs_version 2
}

removes() {
  exits 0 2 remove
  exits 3 2 status
  cri wait
  equal "$(cri handlers)" runc
  [[ ! -e /usr/.systemd-sysext ]]
  diff /var/before <(listing)
}

cri wait
load-images
cri run bystander runc 'exec sleep 3600'
bystander=$(cri pid bystander)
listing >/var/before
check "user data refuses other bytes" user_data_refuses_other_bytes
check "a first install that fails leaves nothing" a_first_install_that_fails_leaves_nothing
check "user data installs" user_data_installs
check "a second run changes nothing" a_second_run_changes_nothing
check "a pod of the handler blocks an upgrade and a removal" a_pod_blocks_changes
check "a version that stops containerd is rolled back" rolls_back stops "does not start"
check "a version that containerd does not get is rolled back" rolls_back bypasses "runs without it"
check "it upgrades from the output folder" upgrades_from_the_output_folder
check "status sees a containerd without it, and install mends that" status_sees_a_containerd_without_it
check "it removes" removes
check "another pod has run all along" equal "$(cri pid bystander)" "$bystander"
