//! A bundle on the far side of an air gap.

use crate::harness::{
    GVISOR_RELEASE, Suite, build, cache, debian_repository, network_variables, shell,
};
use testkit::{GVISOR_BUCKET, Project, Run, nodegraft};

#[test]
fn a_bundle_alone_builds_the_same_bytes_with_no_interface_and_opens_no_socket() {
    let binary = nodegraft();
    let online = Project::new();
    let recipe = format!(
        "schema: 1\nname: demo\narch: amd64\nbase: {{rootfs: '{root}'}}
sources:
  runsc: {{gvisor: {GVISOR_RELEASE}}}
  crun: {{apt: [crun], repository: {repository}}}
handlers:
  runsc: {{type: gvisor}}
  crun: {{type: runc, binary: /usr/bin/crun}}\n",
        root = Suite::Trixie.root().display(),
        repository = debian_repository(Suite::Trixie),
    );
    build(online.write("demo.yaml", recipe), &["demo.yaml"]).succeeds();
    let mirror = format!("{GVISOR_BUCKET}={}", cache("gvisor").display());
    let mut bundle =
        online.command(&["bundle", "demo.yaml", "-o", "demo.tar", "--mirror", &mirror]);
    Run::of(bundle.envs(network_variables())).succeeds();

    let far = Project::new();
    far.write("demo.tar", online.bytes("demo.tar"));
    // The base and the mirror are hidden too.
    let script = format!(
        "mkdir members && tar -C members -xf demo.tar && (cd members && sha256sum --quiet -c SHA256SUMS)
        unshare --net --mount bash -ec \"mount -t tmpfs none '{lab}'
            strace -f --seccomp-bpf -qq -o sockets -e signal=none -e trace=socket,connect \\
                '{binary}' build --bundle demo.tar --cache-dir empty\"",
        lab = cache("").display(),
    );
    shell(far.root(), &script).succeeds();
    assert_eq!(far.text("sockets"), "");
    assert_eq!(far.digests("output"), online.digests("output"));
}
