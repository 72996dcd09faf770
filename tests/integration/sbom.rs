//! `sbom.spdx.json` and `provenance.json`

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testkit::apt_repository::{Key, Suite};
use testkit::{Item, Project, Server, sha256, static_elf};

const SBOM: &str = "output/demo/sbom.spdx.json";
const PROVENANCE: &str = "output/demo/provenance.json";
/// This offset puts the section beyond the first block that the cache stores.
const SECTION_AT: usize = 600_000;
const LOADED_AT: usize = 0x40_0000;
const MODULES: &str = "path\texample.org/app/cmd
mod\texample.org/app\t(devel)\t
dep\tgithub.com/Upper/case\tv2.0.1+incompatible\th1:a=
dep\texample.org/old\tv1.0.0
=>\texample.org/fork\tv1.0.1\th1:b=
dep\texample.org/vendored\tv0.0.0
=>\t../vendored\t(devel)\t
build\t-compiler=gc
";

/// A program with a `.go.buildinfo` section, as Go has written it since 1.18.
fn go_program(toolchain: &str, modules: &str) -> Vec<u8> {
    let mut info = b"\xff Go buildinf:\x08\x02".to_vec();
    info.resize(32, 0);
    let framed = [&[0xf9; 16], modules.as_bytes(), &[0xf2; 16]].concat();
    for text in [
        toolchain.as_bytes(),
        if modules.is_empty() { &[] } else { &framed },
    ] {
        prost::encode_length_delimiter(text.len(), &mut info).unwrap();
        info.extend(text);
    }
    with_section(info)
}

/// A program of Go before 1.18, whose section holds pointers to the strings.
fn old_go_program(toolchain: &str, modules: &str) -> Vec<u8> {
    let framed = [&[0xf9; 16], modules.as_bytes(), &[0xf2; 16]].concat();
    let start = LOADED_AT + SECTION_AT;
    let (first, second) = (start + 64, start + 64 + toolchain.len());
    let numbers = [
        start + 32,
        start + 48,
        first,
        toolchain.len(),
        second,
        framed.len(),
    ];
    let numbers = numbers.map(usize::to_le_bytes).concat();
    with_section(
        [
            b"\xff Go buildinf:\x08\0",
            &*numbers,
            toolchain.as_bytes(),
            &framed,
        ]
        .concat(),
    )
}

fn with_section(info: Vec<u8>) -> Vec<u8> {
    let mut file = static_elf("amd64", "")[..64].to_vec();
    let size = SECTION_AT + info.len();
    let segment = [1, 0, LOADED_AT, LOADED_AT, size, size, 0];
    file.extend(segment.map(usize::to_le_bytes).concat());
    file[32] = 64;
    file[54..58].copy_from_slice(&[56, 0, 1, 0]);
    file.resize(SECTION_AT, 1);
    let mut headers = vec![0; 64];
    for (name, kind, bytes) in [(1, 1, &info[..]), (0, 3, b"\0.go.buildinfo\0")] {
        let fields = [name | kind << 32, 0, 0, file.len(), bytes.len(), 0, 0, 0];
        headers.extend(fields.iter().flat_map(|field| field.to_le_bytes()));
        file.extend(bytes);
    }
    let table = file.len().next_multiple_of(8);
    file.resize(table, 0);
    file[40..48].copy_from_slice(&table.to_le_bytes());
    file[58..64].copy_from_slice(&[64, 0, 3, 0, 2, 0]);
    [file, headers].concat()
}

fn package<'s>(sbom: &'s Value, key: &str, value: &str) -> Option<&'s Value> {
    let mut packages = sbom["packages"].as_array().unwrap().iter();
    packages.find(|package| package[key] == value)
}

/// The purls of what the package of this name contains.
fn contents(sbom: &Value, name: &str) -> BTreeSet<String> {
    let id = &package(sbom, "name", name).unwrap()["SPDXID"];
    let relationships = sbom["relationships"].as_array().unwrap().iter();
    relationships
        .filter(|link| link["spdxElementId"] == *id)
        .map(|link| package(sbom, "SPDXID", link["relatedSpdxElement"].as_str().unwrap()).unwrap())
        .filter_map(|package| package["externalRefs"][0]["referenceLocator"].as_str())
        .map(str::to_owned)
        .collect()
}

#[test]
fn go_programs_list_their_toolchain_and_modules() {
    let project = Project::new();
    let program = go_program("go1.24.4 X:boringcrypto", MODULES);
    project.write_executable("tree/usr/bin/app", &program);
    project.write_executable("tree/usr/bin/old", old_go_program("go1.24.4", MODULES));
    project.write_executable("tree/usr/bin/gopath", go_program("go1.19", ""));
    project.write_executable("tree/usr/bin/other", static_elf("amd64", ""));
    project.write_executable("tree/usr/bin/cut", &program[..program.len() - 70]);
    project
        .recipe("sources: {tree: {path: tree}}")
        .build(&[])
        .succeeds();
    let sbom = project.json(SBOM);
    let expected = [
        "pkg:golang/example.org/app",
        "pkg:golang/example.org/fork@v1.0.1",
        "pkg:golang/example.org/vendored",
        "pkg:golang/github.com/Upper/case@v2.0.1%2Bincompatible",
        "pkg:golang/stdlib@1.24.4",
    ];
    assert!(
        contents(&sbom, "/usr/bin/app").iter().eq(expected),
        "{sbom:#}"
    );
    assert!(
        contents(&sbom, "/usr/bin/gopath")
            .iter()
            .eq(["pkg:golang/stdlib@1.19"])
    );
    assert!(contents(&sbom, "/usr/bin/old").iter().eq(expected));
    let app = package(&sbom, "name", "/usr/bin/app").unwrap();
    assert_eq!(app["checksums"][0]["checksumValue"], sha256(&program));
    for name in ["/usr/bin/other", "/usr/bin/cut"] {
        assert_eq!(package(&sbom, "name", name), None);
    }
}

#[test]
fn both_name_each_input_and_no_mirror() {
    let project = Project::new();
    let gvisor = project.gvisor_mirror("20260817.0");
    project.write("served/a+b", "text");
    let server = Server::directory(project.path("served"));
    let (url, digest) = ("https://example.org/a+b", sha256("text"));
    project.recipe(&format!(
        "sources:
  runsc: {{gvisor: 20260817.0}}
  note: {{url: '{url}', sha256: '{digest}', files: [{{to: /usr/share/note}}]}}"
    ));
    let mirror = format!("https://example.org={}", server.url);
    project
        .build(&["--mirror", &gvisor, "--mirror", &mirror])
        .succeeds();

    let sbom = project.json(SBOM);
    let purls = contents(&sbom, "demo");
    let note = format!(
        "pkg:generic/note?checksum=sha256:{digest}&download_url=https:%2F%2Fexample.org%2Fa%2Bb"
    );
    assert!(purls.contains(&note), "{purls:#?}");
    assert!(
        purls
            .iter()
            .any(|purl| purl.starts_with("pkg:generic/gvisor@20260817.0?"))
    );
    assert_eq!(
        package(&sbom, "name", "note").unwrap()["downloadLocation"],
        url
    );
    assert_eq!(sbom["creationInfo"]["created"], "1970-01-01T00:00:00Z");

    let provenance = project.json(PROVENANCE);
    let inputs = &provenance["predicate"]["buildDefinition"]["resolvedDependencies"];
    let note = json!({"name": "note", "uri": url, "digest": {"sha256": digest}});
    assert!(inputs.as_array().unwrap().contains(&note), "{inputs:#}");
    let files = project.digests("output/demo");
    let subjects = provenance["subject"].as_array().unwrap();
    for subject in subjects {
        assert_eq!(
            subject["digest"]["sha256"],
            files[subject["name"].as_str().unwrap()]
        );
    }
    let index = project.json("output/demo/oci/index.json")["manifests"][0]["digest"].clone();
    let index = index
        .as_str()
        .unwrap()
        .replace("sha256:", "oci/blobs/sha256/");
    for name in ["amd64/demo.raw", "sbom.spdx.json", &index] {
        assert!(
            subjects.iter().any(|subject| subject["name"] == name),
            "{name}"
        );
    }

    // Another path, spelling and cache, and another mirror.
    let recipe = format!("# A comment.\n{}", project.text("demo.yaml"));
    project.write("else/where.yaml", recipe.replace('\n', "\r\n"));
    let mirror = format!("https://example.org={}", project.path("served").display());
    let mirrors = ["--mirror", &gvisor, "--mirror", &mirror];
    let build = [
        "build",
        "else/where.yaml",
        "-o",
        "again",
        "--cache-dir",
        "cold",
    ];
    project.run(&[&build[..], &mirrors].concat()).succeeds();
    assert_eq!(project.digests("again/demo"), files);
}

const COPYRIGHT: &str = "Format: https://www.debian.org/doc/packaging-manuals/copyright-format/1.0/

Files: *
License: GPL-2+ or Artistic, and Expat
 Its text follows here.

Files: lib/*
 debian/patches/*
License: LGPL-2.1 and GPL-3+ with Bison exception

Files: debian/*
License: ISC

License: Zlib
 A text that no file is under.
";

/// The SBOM of an image with the packages `tool` and `plain`, from a suite of this name and origin.
fn with_packages(name: &str, origin: &'static str, base: &str) -> Value {
    let (project, key) = (Project::new(), Key::new());
    let tool =
        "tool 1:2.0-1+b1; Source: toolkit (1:2.0-1); Maintainer: The (Tool) Team <t@example.org>";
    let mut suite = Suite::new("repo", name)
        .with_files(
            tool,
            &[Item::file("./usr/share/doc/tool/copyright", COPYRIGHT)],
        )
        .with_files(
            "plain 1",
            &[Item::file(
                "./usr/share/doc/plain/copyright",
                "License: see below\n\nProse.",
            )],
        );
    suite.origin = origin;
    suite.publish(&project, &key);
    project.write("key", key.armoured());
    let url = format!("file://{}", project.path("repo").display());
    project.recipe(&format!(
        "sources:
  tools:
    apt: [tool, plain]
    security_updates: false
    repository: {{url: '{url}', suite: {name}, keyring: key}}"
    ));
    project.replace("demo.yaml", "{distro: any}", base);
    project.build(&[]).succeeds();
    project.json(SBOM)
}

#[test]
fn a_package_has_its_source_its_supplier_and_the_licences_that_it_states() {
    let sbom = with_packages("trixie", "Debian", "{distro: any}");
    assert!(contents(&sbom, "demo").iter().eq([
        "pkg:deb/debian/plain@1?arch=all&distro=debian-13&upstream=plain",
        "pkg:deb/debian/tool@1:2.0-1%2Bb1?arch=all&distro=debian-13&upstream=toolkit%401:2.0-1",
    ]));
    let tool = package(&sbom, "name", "tool").unwrap();
    assert_eq!(
        tool["supplier"],
        "Organization: The Tool Team (t@example.org)"
    );
    assert_eq!(
        tool["licenseDeclared"],
        "(GPL-2.0-or-later OR LicenseRef-Artistic) AND LGPL-2.1-only \
         AND LicenseRef-GPL-3-or-later-with-Bison-exception AND MIT"
    );
    let others = &sbom["hasExtractedLicensingInfos"];
    assert_eq!(others[0]["licenseId"], "LicenseRef-Artistic");
    assert_eq!(others[1]["name"], "GPL-3+ with Bison exception");
    let plain = package(&sbom, "name", "plain").unwrap();
    assert_eq!(plain.get("licenseDeclared").or(plain.get("supplier")), None);
}

#[test]
fn a_packages_distribution_is_spelled_as_scanners_do() {
    let (any, noble) = ("{distro: any}", "{distro: ubuntu, release: '24.04'}");
    for (suite, origin, base, expected) in [
        (
            "trixie-security",
            "Debian",
            any,
            "debian/plain@1?arch=all&distro=debian-13&",
        ),
        (
            "trixie-backports",
            "Debian Backports",
            any,
            "debian/plain@1?arch=all&distro=debian-13&",
        ),
        ("sid", "Debian", any, "distro=debian-unstable&"),
        ("noble-updates", "Ubuntu", any, "distro=ubuntu-24.04&"),
        ("bionic", "Ubuntu", any, "distro=ubuntu-bionic&"),
        (
            "main",
            "Example",
            noble,
            "example/plain@1?arch=all&distro=ubuntu-24.04&",
        ),
        ("main", "Example", any, "arch=all&upstream"),
    ] {
        let purls = contents(&with_packages(suite, origin, base), "demo");
        testkit::assert_contains(purls.first().unwrap(), &[expected]);
    }
}
