# shellcheck shell=bash disable=SC2154
# A node that Ignition has provisioned, with a stand-in for k3s that keeps the configuration that it starts with.
ignite /job/site/demo_1_x86-64.ign
cat >"$units/k3s-agent.service" <<'END'
[Service]
Type=oneshot
ExecStart=sh -c 'grep -v "^#" /etc/rancher/k3s/config.yaml.d/*.yaml >/run/config'
END
systemctl daemon-reload

# list KEY: its value is written as JSON.
list() { sed -n "s/^$1: //p" /run/config | json '" ".join(j)'; }

systemctl start k3s-agent
check "an extension that is not merged gives its taints alone" equal "$(cat /run/config)" "node-taint+: [\"$pool\"]"
merge
systemctl start k3s-agent
check "a handler that lacks its device has no label" equal "$(list node-label+)" "$label/broken=true $label/extra=true"
check "the taints add to the node's own" equal "$(list node-taint+)" "$pool"
