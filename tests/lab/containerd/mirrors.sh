# shellcheck shell=bash
# `containerd.registries` beside each way in which a node names mirrors. Each registry has the repositories with its name in them:
#   site     the recipe's mirror, under the recipe's CA        private  a registry under the same CA
#   own      the node's mirror, which wants its client's key   plain    the node's mirror without TLS
config=/etc/containerd/config.toml
registry='plugins."io.containerd.grpc.v1.cri".registry'
hosts="/etc/the node's hosts"

serve() {
  systemd-run -q python3 -I /job/registry.py "$@"
  eventually 30 bash -c ": </dev/tcp/127.0.0.1/$2"
}

# pulls IMAGE SERVER
pulls() {
  rm -f /run/served
  cri pull "$1:1"
  equal "$(</run/served)" "$2"
}

# configure TOML: restarts containerd with that added to the node's first configuration.
configure() {
  printf '%s\n' "$(</run/first.toml)" "$1" >$config
  restart_containerd
}

# node_hosts NAME TOML
node_hosts() {
  mkdir -p "$hosts/$1"
  printf '%s\n' "$2" >"$hosts/$1/hosts.toml"
}

use_node_hosts() {
  configure "[$registry]
    config_path = \"/etc/absent:$hosts\""
}

the_recipes_registries_work() {
  pulls docker.io/site/app site
  pulls harbor.example.org/app site
  pulls registry.example.org:5000/private private
}

an_install_brings_them_and_trusts_the_ca_nowhere_else() {
  refused certificate cri pull registry.example.org:5000/private:1
  nodegraft node install /job/out/mirrors
  the_recipes_registries_work
  refused certificate cri pull mirror.example.org/site:1
}

the_nodes_hosts_files_stay_in_use() {
  node_hosts docker.io "# The node's own.
    [host.'https://own.example.org:5003']
    ca = 'own.pem'
    client = [
      ['/job/keys/own.cert', \"own.key\"], # One is relative.
    ]
    [host.'http://127.0.0.1:5004']"
  cp /job/keys/own.{pem,key} "$hosts/docker.io/"
  node_hosts other.example.org '[host."http://127.0.0.1:5004"]'
  use_node_hosts
  the_recipes_registries_work
  pulls docker.io/site/own/plain site
  pulls docker.io/own/plain own
  pulls docker.io/plain/app plain
  pulls other.example.org/plain plain
  node_hosts later.example.org '[host."http://127.0.0.1:5004"]'
  pulls later.example.org/plain plain
}

the_nodes_default_and_dockers_layout_stay_in_use() {
  node_hosts _default '[host."http://127.0.0.1:5004"]'
  mkdir "$hosts/own.example.org_5003_"
  cp /job/keys/own.{cert,key} "$hosts/own.example.org_5003_/"
  cp /job/keys/own.pem "$hosts/own.example.org_5003_/ca.crt"
  use_node_hosts
  pulls registry.example.org:5000/plain plain
  pulls unnamed.example.org/plain plain
  pulls own.example.org:5003/site site
  pulls own.example.org:5003/app/own own
}

a_recipes_default_hides_none_of_the_nodes() {
  nodegraft node install /job/out/demo
  pulls unnamed.example.org/site/plain site
  pulls unnamed.example.org/plain plain
  pulls other.example.org/site/plain plain
  pulls docker.io/own/plain own
  nodegraft node remove demo
}

a_hosts_file_that_is_no_toml_is_named() {
  node_hosts docker.io '[host'
  use_node_hosts
  refused "$hosts/docker.io/hosts.toml" nodegraft node status
  rm -r "$hosts/docker.io"
}

inline_mirrors_stay_in_use() {
  configure "[$registry.mirrors]
    'docker.io'.endpoint = ['127.0.0.1:5004']
    'other.example.org'.endpoint = ['http://127.0.0.1:5004/v2/plain']
    '*'.endpoint = ['http://127.0.0.1:5004']"
  the_recipes_registries_work
  pulls docker.io/site/plain site
  pulls docker.io/plain/app plain
  pulls other.example.org/app plain
  pulls unnamed.example.org/plain plain
  pulls registry.example.org:5000/plain plain
}

inline_tls_settings_stay_in_use() {
  configure "[$registry]
    mirrors.'docker.io'.endpoint = ['https://own.example.org:5003']
    configs.'own.example.org:5003'.tls = {ca_file = '/job/keys/own.pem', cert_file = '/job/keys/own.cert', key_file = '/job/keys/own.key'}
    configs.'mirror.example.org'.tls.insecure_skip_verify = true"
  the_recipes_registries_work
  pulls docker.io/own/app own
  pulls own.example.org:5003/own own
  pulls mirror.example.org/site site
}

image_verifiers_stay_in_force() {
  local verifiers=/opt/containerd/image-verifier/bin
  mkdir -p $verifiers
  printf '#!/bin/sh\necho the verifier says no\nexit 1\n' >$verifiers/refuse
  chmod +x $verifiers/refuse
  configure ''
  refused 'the verifier says no' cri pull docker.io/site/app:1
  refused "disable_snapshot_annotations would switch the node's image verifiers off" nodegraft node install /job/out/lazy
  use_node_hosts
  refused 'image verifiers' nodegraft node status
  rm -r $verifiers
}

a_removal_leaves_the_nodes_own() {
  configure "[$registry.mirrors]
    'docker.io'.endpoint = ['http://127.0.0.1:5004']"
  nodegraft node remove mirrors
  pulls docker.io/site/plain plain
  test ! -e /run/nodegraft
}

echo '127.0.0.1 registry-1.docker.io' {mirror,registry,own,harbor,other,later,unnamed}.example.org >>/etc/hosts
serve site 443 /job/keys/site
serve private 5000 /job/keys/site
serve own 5003 /job/keys/own /job/keys/own.pem
serve plain 5004
cri wait
allow_images
allow_pods
cp $config /run/first.toml
# containerd 2 has no inline TLS settings, and containerd 1 no verifiers.
if [[ $(running_version) == *' 1.'* ]]; then by_version=inline_tls_settings_stay_in_use; else by_version=image_verifiers_stay_in_force; fi
for case in an_install_brings_them_and_trusts_the_ca_nowhere_else the_nodes_hosts_files_stay_in_use \
  the_nodes_default_and_dockers_layout_stay_in_use a_recipes_default_hides_none_of_the_nodes a_hosts_file_that_is_no_toml_is_named \
  inline_mirrors_stay_in_use $by_version a_removal_leaves_the_nodes_own; do
  check "${case//_/ }" "$case"
done
