# shellcheck shell=bash
# From 1.9 to 1.10, on a node that Ignition has provisioned.
ignite /job/site/demo_1.9_x86-64.ign
systemctl start multi-user.target
mkdir -p /etc/ssl/certs
cat /job/tls.pem >>/etc/ssl/certs/ca-certificates.crt
current=/var/lib/extensions/demo.raw
update() { /usr/lib/systemd/systemd-sysupdate --component=demo update; }

# updates_to VERSION
updates_to() {
  update
  equal "$(realpath $current)" "/var/lib/nodegraft/images/demo/demo_$1_x86-64.raw"
  cmp $current "/job/next/demo_$1_x86-64.raw"
}

refuses_other_sums() {
  local output
  output=$(fails update 2>&1)
  contains "${output,,}" signature
  cmp $current /job/next/demo_1.9_x86-64.raw
}

# fingerprints KEYRING...
fingerprints() {
  for keyring; do
    gpg --homedir "$(mktemp -d)" --no-default-keyring --keyring "$keyring" --with-colons --list-keys | grep ^fpr:
  done | sort
}

ours=/job/site/demo.pubring.gpg
keyring=/etc/systemd/import-pubring.gpg
trust_key() { sh /var/lib/nodegraft/provisioned/demo.sh trust-key $ours; }

the_vendors_keys_stay_trusted() {
  eventually 60 test ! -e /var/lib/nodegraft/provisioned/demo.gpg
  [[ $(fingerprints /usr/lib/systemd/import-pubring.*) ]]
  equal "$(fingerprints $keyring)" "$(fingerprints /usr/lib/systemd/import-pubring.* $ours)"
  cp $keyring /tmp/before
  trust_key
  cmp $keyring /tmp/before
}

# gpg makes a keybox. systemd 262 reads it in place of the keyring that ends in .gpg.
the_nodes_own_keybox_gains_the_key() {
  [[ -e /usr/lib/systemd/import-pubring.gpg ]] || keyring=${keyring%.gpg}.pgp
  rm -f "$keyring"
  gpg --homedir "$(mktemp -d)" --no-autostart --no-default-keyring --keyring "$keyring" --import /usr/lib/systemd/import-pubring.*
  grep -aq KBXf "$keyring"
  trust_key
  equal "$(fingerprints "$keyring")" "$(fingerprints /usr/lib/systemd/import-pubring.* $ours)"
}

check "the vendor's keys stay trusted" the_vendors_keys_stay_trusted
check "it takes over the first version" updates_to 1.9
cp /job/next/{SHA256SUMS,*.raw} /var/www/site/
check "sums that the key has not signed are refused" refuses_other_sums
cp /job/next/SHA256SUMS.gpg /var/www/site/
check "a keybox of the node's own gains the key" the_nodes_own_keybox_gains_the_key
check "it moves to the next version" updates_to 1.10
