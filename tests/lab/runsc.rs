//! The flags that nodegraft reads out of runsc's program, against those that runsc itself lists.

use std::collections::BTreeMap;

use serde_json::json;
use testkit::Project;

use crate::harness::{GVISOR_RELEASE, build, cache, shell};

/// A flag of later releases, and a misspelt one.
const ABSENT: [&str; 2] = ["platfrom", "sidecar-usage-policy"];

#[test]
fn the_flags_that_runsc_lists_pass_and_no_others() {
    let project = Project::new();
    let with_flags = |names: &[&str]| {
        let flags: BTreeMap<_, _> = names.iter().map(|name| (name, "1")).collect();
        project.recipe(&format!(
            "sources: {{runsc: {{gvisor: {GVISOR_RELEASE}}}}}\n\
             handlers: {{runsc: {{type: gvisor, flags: {}}}}}\n\
             allow: [bad-runsc-flag]",
            json!(flags)
        ));
        build(&project, &["demo.yaml"])
    };
    let refusal = with_flags(&ABSENT).exits(1).stderr;
    for name in ABSENT {
        assert!(
            refusal.contains(&format!("has no flag `{name}`")),
            "{refusal}"
        );
    }

    let archive = cache(&format!(
        "gvisor/release/{GVISOR_RELEASE}/x86_64/gvisor.tar.zstd"
    ));
    let list = format!(
        r"tar --zstd -xf {archive:?} && ./runsc flags 2>&1 | sed -n 's/^  -\([^ \t]*\).*/\1/p'"
    );
    let listed = shell(project.root(), &list).succeeds().stdout;
    // runsc gives descriptors to its own children, and `version` is a command. No handler can use them.
    let is_for_handlers = |name: &&str| !name.ends_with("-fd") && *name != "version";
    let names: Vec<_> = listed.lines().filter(is_for_handlers).collect();
    assert!(names.len() > 50, "{listed}");
    assert!(ABSENT.iter().all(|name| !names.contains(name)));
    with_flags(&names).succeeds();
}
