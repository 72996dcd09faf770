//! Verity images and EROFS, as veritysetup, OpenSSL, systemd and Linux 6.1 judge them.

use std::fs;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::harness::{GVISOR_RELEASE, Job, Suite, Tier, build, shell};
use testkit::generated::{Shape, prepare};
use testkit::{Project, nodegraft, noise};

/// With the keys `rsa`, `ec` and `stranger`, and their certificates.
pub fn project_with_keys() -> Project {
    let project = Project::new();
    let script = "
        make() { openssl req -x509 -nodes -subj /CN=$1 -keyout $1.key -out $1.crt -newkey ${@:2}; }
        make rsa rsa:2048
        make stranger rsa:2048
        make ec ec -pkeyopt ec_paramgen_curve:P-256
    ";
    shell(project.root(), script).succeeds();
    project
}

fn signed_by(key: &str) -> [String; 2] {
    [
        format!("--verity-key={key}.key"),
        format!("--verity-cert={key}.crt"),
    ]
}

/// Builds an extension that holds `/usr/share/NAME`, and returns the path of its image.
fn extension(
    project: &Project,
    name: &str,
    content: &[u8],
    sysext: &str,
    key: Option<&str>,
) -> String {
    project.write(&format!("{name}/usr/share/{name}"), content);
    let recipe = format!(
        "schema: 1\nname: {name}\narch: amd64\nbase: {{distro: any}}\n\
         sources: {{files: {{path: {name}}}}}\noutputs: {{sysext: {{{sysext}}}}}"
    );
    let flags = key.map(signed_by);
    let flags: Vec<_> = flags.iter().flatten().map(String::as_str).collect();
    project.write("demo.yaml", recipe).build(&flags).succeeds();
    format!("output/{name}/amd64/{name}.raw")
}

/// Each partition's bytes, as sfdisk finds them in a table that it has no complaint about.
fn partitions(project: &Project, image: &str) -> Vec<Range<usize>> {
    let script = format!("sfdisk --verify {image} >verdict; sfdisk --json {image}");
    let listed = shell(project.root(), &script).succeeds();
    assert_eq!(listed.stderr, "");
    assert!(project.text("verdict").contains("No errors detected"));
    let bytes = |partition: &Value| {
        let [start, size] = ["start", "size"].map(|key| partition[key].as_u64().unwrap() as usize);
        start * 512..(start + size) * 512
    };
    let table = &listed.json()["partitiontable"];
    table["partitions"]
        .as_array()
        .unwrap()
        .iter()
        .map(bytes)
        .collect()
}

fn signature_json(partition: &[u8]) -> Value {
    serde_json::from_str(str::from_utf8(partition).unwrap().trim_end_matches('\0')).unwrap()
}

#[test]
fn veritysetup_and_openssl_accept_the_tree_and_the_signature() {
    let project = project_with_keys();
    // One, two and three levels of digests.
    for (size, format, key) in [
        (1, "squashfs", "rsa"),
        (1 << 20, "erofs", "ec"),
        (65 << 20, "squashfs", "rsa"),
    ] {
        let sysext = format!("format: {format}, compression: none");
        let image = extension(&project, "demo", &noise(1, size), &sysext, Some(key));
        let disk = project.bytes(&image);
        let [data, hashes, signature] = partitions(&project, &image).try_into().unwrap();
        let json = signature_json(&disk[signature]);
        let der = BASE64_STANDARD.decode(json["signature"].as_str().unwrap());
        project
            .write("data", &disk[data])
            .write("hashes", &disk[hashes])
            .write("signature", der.unwrap());
        let script = format!(
            "printf %s $(<output/demo/amd64/demo.roothash) >roothash
            veritysetup verify data hashes $(<roothash)
            openssl smime -verify -binary -inform der -in signature -content roothash \
              -nointern -certfile {key}.crt -noverify >/dev/null
            openssl x509 -in {key}.crt -outform der | sha256sum"
        );
        let fingerprint = json["certificateFingerprint"].as_str().unwrap();
        shell(project.root(), &script)
            .succeeds()
            .prints(&[fingerprint]);
    }
}

/// Images for `images/verity.sh`, in `/job/images`. The node trusts `rsa` and `ec`.
pub fn job_with_images(project: &Project, scripts: &[&str]) -> Job {
    let mut job = Job::new(&scripts.concat());
    for (name, sysext, key) in [
        ("plain", "", None),
        ("unsigned", "verity: true", None),
        ("rsa", "", Some("rsa")),
        ("ec", "format: erofs", Some("ec")),
        ("stranger", "", Some("stranger")),
    ] {
        let image = extension(project, name, name.as_bytes(), sysext, key);
        if name != "plain" {
            let superblock = &project.bytes(&image)[partitions(project, &image).remove(1)];
            let uuid = hex::encode(&superblock[16..32]);
            job = job.file(&format!("images/{name}.uuid"), uuid);
        }
        job = job.copy("images", project.path(&format!("output/{name}/amd64")));
    }

    // Other content, with its own tree and root hash, under the signature of `rsa.raw`.
    let genuine = "output/rsa/amd64/rsa.raw";
    let genuine = signature_json(&project.bytes(genuine)[partitions(project, genuine)[2].clone()]);
    let image = extension(project, "forged", b"forged", "", Some("rsa"));
    let (mut disk, place) = (project.bytes(&image), partitions(project, &image).remove(2));
    let mut json = signature_json(&disk[place.clone()]);
    json["signature"] = genuine["signature"].clone();
    let json = json.to_string();
    disk[place][..json.len()].copy_from_slice(json.as_bytes());
    job = job.file("images/forged.raw", disk);

    let content = noise(2, 4 << 20);
    let image = extension(
        project,
        "flipped",
        &content,
        "compression: none",
        Some("rsa"),
    );
    let mut disk = project.bytes(&image);
    disk[2 << 20] ^= 1;
    job.file("images/flipped.raw", disk)
        .file("stranger.crt", project.bytes("stranger.crt"))
        .root_file(
            "/etc/verity.d/rsa.crt",
            project.bytes("output/rsa/rsa.verity.crt"),
        )
        .root_file(
            "/etc/verity.d/ec.crt",
            project.bytes("output/ec/ec.verity.crt"),
        )
}

/// A generated tree with SELinux labels in `/job/trees`, as squashfs and as each kind of EROFS.
fn with_trees(mut job: Job) -> Job {
    let project = Project::new();
    for (name, sysext) in [
        ("squashfs", "compression: lz4"),
        ("lz4", "format: erofs"),
        ("none", "format: erofs, compression: none"),
    ] {
        prepare(
            &project,
            150,
            Shape::USUAL,
            &format!("{{sysext: {{{sysext}}}}}"),
        );
        let recipe = project.text("demo.yaml");
        project.write(
            "demo.yaml",
            recipe.replace("distro: any", "distro: fedora-coreos"),
        );
        project.build(&[]).succeeds();
        let image = fs::read(project.path("output/demo/amd64/demo.raw")).unwrap();
        job = job.file(&format!("trees/{name}.raw"), image);
    }
    job.file("list.py", include_str!("images/list.py"))
}

pub const VERITY: &str = include_str!("images/verity.sh");

/// The manual's first block in this language.
fn from_the_manual(language: &str) -> &'static str {
    let manual = include_str!("../../docs/outputs.md");
    let (_, rest) = manual.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_manual_s_commands_give_a_signed_image() {
    let binary = nodegraft();
    let project = Project::new();
    project.write("tree/usr/share/text", "text");
    project.recipe("sources: {tree: {path: tree}}");
    let prelude = format!("nodegraft() {{ {binary:?} --cache-dir cache \"$@\"; }}\n");
    shell(project.root(), &(prelude + from_the_manual("sh"))).succeeds();
    assert_eq!(partitions(&project, "output/demo/amd64/demo.raw").len(), 3);
}

#[test]
fn a_node_that_demands_signatures_runs_gvisor_from_erofs() {
    let project = project_with_keys();
    let recipe = format!(
        "schema: 1\nname: gvisor\narch: amd64\nbase: {{distro: debian, release: 13}}\n\
         sources: {{runsc: {{gvisor: {GVISOR_RELEASE}}}}}\nhandlers: {{runsc: {{type: gvisor}}}}\n\
         outputs: {{sysext: {{format: erofs}}}}"
    );
    project.write("gvisor.yaml", recipe);
    let [key, certificate] = signed_by("rsa");
    build(&project, &["gvisor.yaml", &key, &certificate]).succeeds();
    let scripts = [include_str!("images/node.sh"), VERITY];
    with_trees(job_with_images(&project, &scripts))
        .extension(project.path("output/gvisor/amd64/gvisor.raw"))
        .root_file(
            "/etc/systemd/system/systemd-sysext.service.d/policy.conf",
            from_the_manual("ini"),
        )
        .nodegraft()
        .passes_on(Tier::Vm, Suite::Trixie);
}
