# shellcheck shell=bash disable=SC2154
# A stand-in for nodeup writes the file assets, starts the hook and kubelet, and then writes to /usr/bin.

# write_assets FRAGMENT
write_assets() {
  python3 -IS -c 'import json, os, sys
for asset in json.load(sys.stdin)["spec"]["fileAssets"]:
    os.makedirs(os.path.dirname(asset["path"]), exist_ok=True)
    open(asset["path"], "w").write(asset["content"])' <"$1"
  systemctl daemon-reload
}

json '"[Service]\n" + j["spec"]["hooks"][0]["manifest"]' </job/published.json >"$units/nodegraft-demo.service"
cat >"$units/kops-configuration.service" <<'END'
[Service]
Type=oneshot
ExecStart=systemctl restart nodegraft-demo kubelet
ExecStart=systemctl enable kubelet
ExecStart=sh -c 'sleep 1; touch /usr/bin/from-kops'
END
write_kubelet '' Restart=always RestartSec=1

a_baked_node_without_the_extension_stays_out() {
  write_assets /job/baked.json
  fails systemctl start kubelet
  systemctl stop kubelet
}

a_node_whose_download_fails_stays_out() {
  write_assets /job/published.json
  echo >>/var/www/site/demo_1_x86-64.raw
  systemctl start kops-configuration
  eventually 60 sh -c 'journalctl -u nodegraft-demo | grep "did NOT match"'
  [[ ! -e /run/arguments ]]
}

the_node_joins_once_the_hook_has_succeeded() {
  cp /job/site/demo_1_x86-64.raw /var/www/site/
  rm /usr/bin/from-kops
  systemctl start kops-configuration
  eventually 120 test -e /run/arguments
  [[ -e /usr/bin/from-kops ]]
  equal "$(cri handlers)" "extra runc"
}

a_baked_node_with_the_extension_joins() {
  write_assets /job/baked.json
  restart_kubelet
}

a_handler_that_does_not_work_keeps_the_node_out() {
  bypass_the_composer
  for fragment in baked published; do
    write_assets /job/$fragment.json
    fails systemctl restart kubelet
  done
}

check "a baked node without the extension stays out" a_baked_node_without_the_extension_stays_out
check "a node whose download fails stays out, and kops finishes" a_node_whose_download_fails_stays_out
check "the node joins once the hook has succeeded" the_node_joins_once_the_hook_has_succeeded
check "a baked node with the extension joins" a_baked_node_with_the_extension_joins
check "a handler that does not work keeps the node out" a_handler_that_does_not_work_keeps_the_node_out
