# shellcheck shell=bash
# Each validator must take our file, and refuse it with one key spoilt.
set -x
shopt -s failglob
refuses() { if "$@"; then exit 1; fi; }

for site in site/*; do
  (cd "$site" && sha256sum --check --quiet SHA256SUMS)
done
for site in site/{any,flatcar}; do
  gpgv --homedir "$PWD/gnupg" --keyring "$PWD/$site/demo.pubring.gpg" "$site"/SHA256SUMS{.gpg,}
done
refuses grep -r 'PRIVATE KEY' site

for file in site/*/*.ign; do
  warnings=$(ignition-validate "$file" 2>&1)
  [[ -z $warnings ]]
done
sed 's/sha256-/sha256-0/' "$file" >spoilt.ign
refuses ignition-validate spoilt.ign

schema() { PYTHONPATH=debian/usr/lib/python3/dist-packages /usr/bin/python3 debian/usr/bin/cloud-init schema --config-file "$1"; }
for file in site/*/*.cloud-init.yaml; do schema "$file"; done
sed 's/ trusted:/ trust:/' "$file" >spoilt.yaml
refuses schema spoilt.yaml

# The scripts within other files, by Python's own readers of YAML and MIME.
mkdir scripts
/usr/bin/python3 - site/any/*x86-64.{cloud-init.yaml,kops.yaml,eks-user-data.txt} site/kairos/*x86-64.kairos.yaml <<'END'
import email, sys, yaml
cloud, kops, eks, kairos = (open(name).read() for name in sys.argv[1:])
script, config = email.message_from_string(eks).get_payload()
assert [script.get_content_type(), config.get_content_type()] == ["text/x-shellscript", "application/node.eks.aws"]
assert yaml.safe_load(config.get_payload())["kind"] == "NodeConfig"
for number, text in enumerate([
    yaml.safe_load(cloud)["runcmd"][0][2],
    yaml.safe_load(kops)["spec"]["fileAssets"][0]["content"],
    yaml.safe_load(kairos)["stages"]["network"][0]["commands"][0],
    script.get_payload(),
]):
    open(f"scripts/{number}.sh", "w").write(text)
END
shellcheck scripts/*.sh {any,talos,kairos}/demo/install/*.sh site/talos/*.sh site/kairos/*x86-64*.sh site/flatcar/*x86-64.install.sh

# Amazon's plugin is not part of Packer, so the provisioners are checked with a source that is.
export CHECKPOINT_DISABLE=1 PACKER_CONFIG_DIR=$PWD
template=any/demo/install/packer.pkr.hcl
packer fmt -check $template
packer validate -syntax-only $template
sed -i -e '/^packer {/,/^}/d' -e '/^source /,/^}/c source "null" "node" { communicator = "none" }' -e 's/source.amazon-ebs/source.null/' $template
validate() { packer validate -var region=r -var source_ami=a -var ssh_username=u -var "arch=$1" $template; }
validate amd64
validate arm64
refuses validate riscv64

talosctl gen config lab https://127.0.0.1:6443 --output-types worker --output worker.yaml
talosctl machineconfig patch worker.yaml --patch @talos/demo/install/talos-patch.yaml --output patched.yaml
talosctl validate --strict --mode cloud --config patched.yaml
grep 'runtime.feature.node.kubernetes.io/extra: "true"' patched.yaml
sed 's/nodeLabels/nodeLabel/' talos/demo/install/talos-patch.yaml >spoilt.yaml
refuses talosctl machineconfig patch worker.yaml --patch @spoilt.yaml
