//! Registry mirrors, a snapshotter, containerd itself and gVisor's annotations, on running nodes.

use std::fs;

use crate::harness::{Job, Suite, Tier, build, debian_repository, repository, shell};
use testkit::{Project, static_elf};

/// A project with the recipes of the manual's page, under the names in their first lines.
fn recipes_of_the_manual() -> Project {
    let project = Project::new();
    let page = include_str!("../../docs/containerd.md");
    for block in page.split("```yaml\n# ").skip(1) {
        let (name, rest) = block.split_once('\n').unwrap();
        project.write(name, rest.split_once("```").unwrap().0);
    }
    project
}

fn job(project: &Project, script: &str) -> Job {
    let functions = include_str!("containerd/common.sh");
    Job::new(&[functions, script].concat())
        .nodegraft()
        .copy("out", project.path("output"))
}

#[test]
fn pulls_go_through_the_recipes_mirrors_and_the_nodes_own() {
    let project = recipes_of_the_manual();
    let make_keys = r#"
        for name in site own; do
          openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name-ca -keyout $name-ca.key -out $name.pem
          openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name -CA $name.pem -CAkey $name-ca.key \
            -addext basicConstraints=CA:false -addext 'subjectAltName=DNS:*.example.org' -keyout $name.key -out $name.cert
        done
        mkdir keys && cp {site,own}.{pem,key,cert} keys/"#;
    shell(project.root(), make_keys).succeeds();
    let more = r#"
    harbor.example.org: {mirrors: ["https://mirror.example.org/v2/site/"], ca: site.pem}
    own.example.org:5003: {mirrors: ["https://mirror.example.org"], ca: site.pem}
"#;
    project.write("mirrors.yaml", project.text("mirrors.yaml") + more);
    project.recipe(
        "containerd: {registries: {_default: {mirrors: 'https://mirror.example.org', ca: site.pem}}}",
    );
    let lazy = format!(
        "schema: 1\nname: lazy\nbase: {{distro: any}}\ncontainerd: {{dropins: {}}}\n",
        repository("recipes/soci.toml").display()
    );
    project.write("lazy.yaml", lazy);
    for recipe in ["mirrors.yaml", "demo.yaml", "lazy.yaml"] {
        project.run(&["build", recipe, "--strict"]).succeeds();
    }
    let job = job(&project, include_str!("containerd/mirrors.sh"))
        .file("registry.py", include_str!("containerd/registry.py"))
        .copy("keys", project.path("keys"));
    for suite in Suite::ALL {
        job.passes_on(Tier::Container, suite);
    }
}

#[test]
fn debians_snapshotter_is_ready_before_containerd_on_the_first_boot() {
    let project = Project::new();
    let recipe = format!(
        "extends: {}\narch: amd64\noutputs: {{sysext: true}}\nsources: {{snapshotter: {{repository: {}}}}}\n",
        repository("recipes/soci.yaml").display(),
        debian_repository(Suite::Trixie)
    );
    project.write("soci.yaml", recipe);
    build(&project, &["soci.yaml", "--strict"]).succeeds();

    // This unit's name does not tell that it is a snapshotter.
    let everywhere = include_str!("../../recipes/soci.yaml")
        .replace("name: soci", "name: everywhere")
        .replace("soci-snapshotter.service", "lazy-layers.service");
    let (everywhere, _) = everywhere.split_once("handlers:").unwrap();
    project.write("default.yaml", everywhere);
    let default = "snapshotter = 'soci'\n[plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = 'lab.test/busybox:1'\n";
    project.write(
        "soci.toml",
        include_str!("../../recipes/soci.toml").to_owned() + default,
    );
    let shipped = repository("recipes/soci.yaml").display().to_string();
    project.write(
        "everywhere.yaml",
        project.text("soci.yaml").replace(&shipped, "default.yaml"),
    );
    for version in ["1", "2"] {
        let output = format!("output/{version}");
        build(
            &project,
            &["everywhere.yaml", "--set-version", version, "-o", &output],
        )
        .succeeds();
    }
    job(&project, include_str!("containerd/snapshotter.sh"))
        .extension(project.path("output/soci/amd64/soci.raw"))
        .passes_on(Tier::Container, Suite::Trixie);
}

#[test]
fn what_depends_on_an_extensions_unit_outlasts_an_upgrade() {
    let project = Project::new();
    project.write(
        "files/usr/lib/systemd/system/native-snapshotter.service",
        "[Service]\nExecStart=/bin/sleep 3600\n",
    );
    project.recipe("sources: {files: {path: files}}\nunits: [native-snapshotter.service]");
    for version in ["1", "2"] {
        let output = format!("output/{version}");
        project
            .build(&["--set-version", version, "-o", &output])
            .succeeds();
    }
    let job = job(&project, include_str!("containerd/dependents.sh"));
    for suite in [Suite::Bookworm, Suite::Forky] {
        job.passes_on(Tier::Container, suite);
    }
}

#[test]
fn containerd_2_comes_and_goes_around_running_pods() {
    let project = recipes_of_the_manual();
    // Debian's build stands in for upstream's archive.
    let pack = format!(
        "mkdir -p github/containerd/containerd/releases/download/v2.1.9 && cd $_
        archive=containerd-static-2.1.9-linux-amd64.tar.gz
        tar -C {}/usr -cf $archive bin/{{containerd,containerd-shim-runc-v2,ctr}}
        sha256sum $archive >$archive.sha256sum",
        Suite::Forky.root().display()
    );
    shell(project.root(), &pack).succeeds();
    let text = project.text("containerd.yaml") + "outputs: {sysext: true}\n";
    project.write("containerd.yaml", text);
    project.write(
        "listed.yaml",
        "extends: containerd.yaml\nname: listed\nunits: [containerd.service]\nhandlers: {extra: {type: runc}}\n",
    );
    // Spin's shim needs containerd 1.7.7.
    project.write_executable("spin/usr/bin/containerd-shim-spin-v2", "#!/bin/sh\n");
    project.write(
        "needy.yaml",
        "extends: containerd.yaml\nname: needy\nsources: {spin: {path: spin}}\nhandlers: {spin: {type: io.containerd.spin.v2}}\n",
    );
    project.write(
        "handler.yaml",
        "schema: 1\nname: handler\nbase: {distro: any}\nhandlers: {extra: {type: runc}}\n",
    );
    for recipe in [
        "containerd.yaml",
        "listed.yaml",
        "needy.yaml",
        "handler.yaml",
    ] {
        let mirror = "--mirror=https://github.com=github";
        project.run(&["build", recipe, mirror]).succeeds();
    }
    job(&project, include_str!("containerd/daemon.sh")).passes_on(Tier::Container, Suite::Trixie);

    let over_the_oldest = r#"
        cri wait
        allow_images
        contains "$(running_version)" ' 1.6'
        nodegraft node install /job/out/needy
        contains "$(running_version)" ' 2.1'
        equal "$(cri handlers)" 'runc spin'"#;
    job(&project, over_the_oldest).passes_on(Tier::Container, Suite::Bookworm);

    let bake = r#"
        rm "$ROOT"/usr/bin/{containerd*,ctr} "$ROOT"/usr/lib/systemd/system/containerd.service
        find "$ROOT/etc/systemd" -name containerd.service -delete
        nodegraft node install out/containerd --root "$ROOT""#;
    let first_boot = r#"
        cri wait
        contains "$(running_version)" 2.1
        nodegraft node status"#;
    job(&project, first_boot)
        .prepare(bake)
        .passes_on(Tier::Container, Suite::Bookworm);
}

#[test]
fn gvisor_gets_only_the_annotations_that_the_recipe_lists() {
    let project = recipes_of_the_manual();
    // This shim notes what containerd hands it, and starts nothing.
    let shim = r#"#!/bin/sh
case " $* " in *" start "*) cp config.json /run/handed-over.json ;; esac
exit 1
"#;
    project.write_executable("files/usr/bin/containerd-shim-runsc-v1", shim);
    project.write_executable("files/usr/bin/runsc", static_elf("amd64", "runsc"));
    project.recipe(
        "sources: {files: {path: files}}\nhandlers: {runsc: {type: gvisor}, plain: {type: gvisor}}",
    );
    fs::rename(project.path("demo.yaml"), project.path("gvisor.yaml")).unwrap();
    project.run(&["build", "gvisor-volumes.yaml"]).succeeds();
    let script = r#"
        cri wait
        load-images
        handed_over() {
          rm -f /run/handed-over.json
          fails cri run "$1" "$1" true --annotation dev.gvisor.{spec.mount.data.share=pod,flag.host-uds=all}
          json '[key for key in j["annotations"] if "gvisor" in key]' </run/handed-over.json
        }
        equal "$(handed_over plain)" '[]'
        equal "$(handed_over runsc)" '["dev.gvisor.spec.mount.data.share"]'"#;
    job(&project, script)
        .extension(project.path("output/demo/amd64/demo.raw"))
        .passes_on(Tier::Container, Suite::Trixie);
}

#[test]
fn the_scripts_pass_shellcheck() {
    let check = "cd tests/lab/containerd
        for job in daemon dependents mirrors snapshotter; do cat common.sh $job.sh | shellcheck -x -; done";
    shell(&repository(""), check).succeeds();
}
