# shellcheck shell=bash
# From 1.9 to 1.10, with the files that Ignition would write.
python3 -IS - /job/site/demo_1.9_x86-64.ign <<'END'
import json, os, sys, urllib.request, ssl
config = json.load(open(sys.argv[1]))
read = lambda part, **more: urllib.request.urlopen(part["source"], **more).read()
ca = read(config["ignition"]["security"]["tls"]["certificateAuthorities"][0])
context = ssl.create_default_context(cadata=ca.decode())
for file in config["storage"]["files"]:
    os.makedirs(os.path.dirname(file["path"]), exist_ok=True)
    open(file["path"], "ab").write(read(file.get("contents") or file["append"][0], context=context))
os.makedirs("/etc/ssl/certs", exist_ok=True)
open("/etc/ssl/certs/ca-certificates.crt", "ab").write(ca)
END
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

check "it takes over the first version" updates_to 1.9
cp /job/next/{SHA256SUMS,*.raw} /var/www/site/
check "sums that the key has not signed are refused" refuses_other_sums
cp /job/next/SHA256SUMS.gpg /var/www/site/
check "it moves to the next version" updates_to 1.10
