//! Packages from a base's own apt sources, less those that it has.

mod choices;
mod dpkg;
mod releases;

use std::fs;

use testkit::apt_repository::{Key, Suite};
use testkit::{Project, Reply, Server};

const LIST: &str = "root/etc/apt/sources.list";
const STATUS: &str = "root/var/lib/dpkg/status";
const EXPIRED: &str = "Valid-Until: Wed, 01 Jan 2020 00:00:00 UTC\n";

/// A base of the release `one`, which trusts `key` and lists the server's `/repo`.
struct Fixture {
    project: Project,
    server: Server,
    key: Key,
}

fn suite() -> Suite {
    Suite::new("repo", "one").with(&[
        "tool 1; Depends: lib (>= 2), libc6",
        "lib 2",
        "libc6 1; Essential: yes",
    ])
}

fn status(packages: &[&str]) -> String {
    let stanza = |package: &&str| {
        let words: Vec<_> = package.split(' ').collect();
        let (name, version, arch, state) = (words[0], words[1], words[2], words[3]);
        format!(
            "Package: {name}\nStatus: install ok {state}\nVersion: {version}\nArchitecture: {arch}\n\n"
        )
    };
    packages.iter().map(stanza).collect()
}

impl Fixture {
    fn new() -> Self {
        let (project, key) = (Project::new(), Key::new());
        let server = Server::directory(project.root().to_owned());
        suite().publish(&project, &key);
        project
            .write(
                "root/usr/lib/os-release",
                "ID=debian\nVERSION_ID=13\nVERSION_CODENAME=one\n",
            )
            .write("root/etc/apt/trusted.gpg.d/archive.asc", key.armoured())
            .write(LIST, format!("deb {}/repo one main\n", server.url))
            .write(STATUS, status(&["libc6 1 amd64 installed"]));
        let fixture = Self {
            project,
            server,
            key,
        };
        fixture.want("[tool]");
        fixture
    }

    fn want(&self, rest: &str) {
        let head = "schema: 1\nname: demo\narch: amd64\nbase: {rootfs: root}\n";
        self.project.write(
            "demo.yaml",
            format!("{head}sources:\n  tools:\n    apt: {rest}\n"),
        );
    }

    /// Writes a recipe with another base, and one source with these keys. `@` is the server's address.
    fn recipe(&self, base: &str, source: &str) -> &Self {
        let head = format!("schema: 1\nname: demo\narch: amd64\nbase: {{{base}}}\n");
        self.write(
            "demo.yaml",
            &format!("{head}sources:\n  tools: {{{source}}}\n"),
        )
    }

    /// Like [`Self::recipe`], with a `repository` for some suites of the server's `/repo`.
    fn recipe_with_suites(&self, base: &str, suites: &str, source: &str) -> &Self {
        let keyring = "root/etc/apt/trusted.gpg.d/archive.asc";
        let repository = format!("{{url: '@/repo', suite: {suites}, keyring: {keyring}}}");
        self.recipe(base, &format!("{source}, repository: {repository}"))
    }

    fn publish(&self, suite: Suite) -> &Self {
        suite.publish(&self.project, &self.key);
        self
    }

    /// Writes a file, with the server's address in place of `@`.
    fn write(&self, name: &str, text: &str) -> &Self {
        self.project
            .write(name, text.replace('@', &self.server.url));
        self
    }

    fn build_afresh(&self) -> testkit::Run {
        fs::remove_file(self.project.path("demo.lock")).ok();
        self.project.build(&[])
    }

    #[track_caller]
    fn assert_takes(&self, expected: &[&str]) -> testkit::Ended {
        let ended = self.build_afresh().succeeds();
        let image = self.project.image();
        let package =
            |path: &String| format!("{} {}", path.split('/').nth(3).unwrap(), image.text(path));
        assert_eq!(
            image.payload().iter().map(package).collect::<Vec<_>>(),
            expected
        );
        ended
    }
}

#[test]
fn what_the_base_has_is_left_out() {
    let base = Fixture::new();
    let libc = "libc6 1 amd64 installed";
    for (installed, expected) in [
        (
            &[libc, "lib 2 all installed", "tool 1 all installed"][..],
            &["tool 1"][..],
        ),
        (&[libc, "lib 1 all installed"], &["lib 2", "tool 1"]),
        (&[libc, "lib 2 all config-files"], &["lib 2", "tool 1"]),
        (&[libc, "lib 2 i386 installed"], &["lib 2", "tool 1"]),
        (&["lib 2 all installed"], &["libc6 1", "tool 1"]),
        // A base of another architecture is taken to have the essential packages.
        (
            &["dpkg 1 arm64 installed", "lib 2 amd64 installed"],
            &["lib 2", "tool 1"],
        ),
    ] {
        base.write(STATUS, &status(installed))
            .assert_takes(expected);
    }
}

#[test]
fn every_way_to_list_a_source_gives_the_same_lock() {
    let reference = Fixture::new();
    reference.assert_takes(&["lib 2", "tool 1"]);
    for way in 0..7 {
        let base = Fixture::new();
        let (project, key) = (&base.project, &base.key);
        let deb822 = |uri: &str, signed_by: &str| {
            fs::remove_file(project.path(LIST)).unwrap();
            let text = format!(
                "Types: deb\nURIs: {uri}\nSuites: one\nComponents: main\nSigned-By: {signed_by}\n"
            );
            base.write("root/etc/apt/sources.list.d/a.sources", &text);
        };
        project
            .write("root/keys/a.gpg", key.binary())
            .write("root/keys/b.asc", Key::new().armoured());
        match way {
            0 => deb822("@/repo", "/keys/b.asc /keys/a.gpg"),
            1 => deb822(
                "@/repo",
                &format!(
                    "\n {}",
                    key.armoured().replace("\n\n", "\n.\n").replace('\n', "\n ")
                ),
            ),
            2 => deb822("@/repo", &key.fingerprint()),
            3 => {
                base.write(
                    "root/etc/apt/mirrors",
                    "# Mirrors\n@/repo\tpriority:2\n@/gone\tpriority:1\n",
                );
                deb822("mirror+file:///etc/apt/mirrors", "/keys/a.gpg");
            }
            4 => deb822(
                &format!("file:{}", project.path("repo").display()),
                "/keys/a.gpg",
            ),
            5 => {
                fs::rename(project.path("repo"), project.path("root/inside")).unwrap();
                deb822("file:///inside", "/keys/a.gpg");
            }
            _ => {
                let text = format!(
                    "\u{feff}deb [signed-by=/keys/a.gpg] {}/repo/ one main \r\n",
                    base.server.url
                );
                project.write(
                    LIST,
                    text.encode_utf16()
                        .flat_map(u16::to_le_bytes)
                        .collect::<Vec<_>>(),
                );
            }
        }
        base.assert_takes(&["lib 2", "tool 1"]);
        assert_eq!(
            project.text("demo.lock"),
            reference.project.text("demo.lock"),
            "{way}"
        );
    }
}

#[test]
fn signed_by_shuts_out_other_keys_and_trusted_yes_waives_nothing() {
    let base = Fixture::new();
    let other = Key::new();
    base.project
        .write("root/etc/apt/trusted.gpg", other.binary());
    for signed_by in ["/etc/apt/trusted.gpg", &other.fingerprint()] {
        base.write(
            LIST,
            &format!("deb [trusted=yes signed-by={signed_by}] @/repo one main"),
        );
        base.build_afresh()
            .fails(&["no trusted key", "trusted=yes"]);
    }
}

#[test]
fn the_base_may_waive_the_dates() {
    let base = Fixture::new();
    let mut old = suite();
    old.fields = EXPIRED.into();
    old.publish(&base.project, &base.key);
    base.build_afresh().fails(&["has expired"]);
    base.write(LIST, "deb [check-valid-until=no] @/repo one main")
        .build_afresh()
        .succeeds();
    base.write(
        "root/etc/apt/apt.conf.d/99snapshot",
        "Acquire::Check-Valid-Until \"false\";",
    );
    base.write(LIST, "deb [check-valid-until=yes] @/repo one main")
        .build_afresh()
        .fails(&["has expired"]);
    base.write(LIST, "deb @/repo one main")
        .build_afresh()
        .succeeds();
    base.want(&format!(
        "[tool]\n    repository: {{url: \"{}/repo\", suite: one}}",
        base.server.url
    ));
    base.write(LIST, "").assert_takes(&["lib 2", "tool 1"]);
}

#[test]
fn the_bases_proxy_and_login_are_used_and_never_shown() {
    let base = Fixture::new();
    let (root, origin) = (base.project.root().to_owned(), base.server.url.clone());
    let proxy = Server::new(move |request| match request.headers.get("authorization") {
        // This is `me:secret` in base64.
        Some(login) if login == "Basic bWU6c2VjcmV0" => {
            fs::read(root.join(&request.path[origin.len() + 1..]))
                .map_or(Reply::status(404), Reply::ok)
        }
        _ => Reply::status(401),
    });
    base.write(
        "root/etc/apt/apt.conf",
        &format!("Acquire::http::Proxy \"{}\";", proxy.url),
    );
    base.build_afresh().fails(&["401"]);
    base.write(
        "root/etc/apt/auth.conf.d/90no-extension",
        "machine @/repo login me password secret",
    );
    let ended = base.project.build(&["-v"]).succeeds();
    assert!(!(ended.stderr + &base.project.text("demo.lock")).contains("secret"));
    assert!(base.server.take_paths().is_empty());
}

#[test]
fn third_parties_are_asked_only_for_what_the_distribution_lacks() {
    let base = Fixture::new();
    let vendor = Key::new();
    base.project.write("root/vendor.asc", vendor.armoured());
    Suite::new("vendor", "stable")
        .with(&["extra 1; Depends: lib", "lib 9", "tool 9"])
        .publish(&base.project, &vendor);
    Suite::new("repo", "one-security")
        .with(&["lib 3"])
        .publish(&base.project, &base.key);
    Suite::new("ppa", "one")
        .with(&["tool 8"])
        .publish(&base.project, &base.key);
    let list = "deb @/ppa one main\n\
        deb @/dead stable main\n\
        deb [signed-by=/vendor.asc] @/dead-too one main\n\
        deb [signed-by=/vendor.asc] @/vendor stable main\n\
        deb s3://bucket stable main\n\
        deb @/repo one main\n\
        deb @/repo one-security main\n";
    base.write(LIST, list).assert_takes(&["lib 3", "tool 1"]);
    assert!(
        base.server
            .take_paths()
            .iter()
            .all(|path| path.starts_with("/repo/"))
    );

    base.want("[extra]");
    base.assert_takes(&["extra 1", "lib 3"])
        .says(&["warning", "/dead/", "/dead-too/", "`s3`"]);
    base.want("[absent]");
    base.build_afresh()
        .fails(&["no package `absent`", "/dead/"]);

    base.want("[tool]");
    fs::remove_file(base.project.path("repo/dists/one-security/InRelease")).unwrap();
    base.build_afresh().fails(&["one-security"]);
}

#[test]
fn the_base_supplies_what_a_repositorys_package_needs_but_not_the_package() {
    let base = Fixture::new();
    Suite::new("vendor", "stable")
        .with(&["extra 1; Depends: lib"])
        .publish(&base.project, &base.key);
    let repository = format!(
        "\n    repository: {{url: \"{}/vendor\", suite: stable}}",
        base.server.url
    );
    base.want(&format!("[extra]{repository}"));
    base.assert_takes(&["extra 1", "lib 2"]);
    base.want(&format!("[tool]{repository}"));
    base.build_afresh().fails(&["no package `tool`"]);
}

#[test]
fn the_lock_outlives_a_mirror_and_the_keys_but_not_the_installed_packages() {
    let base = Fixture::new();
    base.assert_takes(&["lib 2", "tool 1"]);
    fs::rename(base.project.path("repo"), base.project.path("moved")).unwrap();
    fs::remove_dir_all(base.project.path("moved/dists")).unwrap();
    fs::remove_dir_all(base.project.path("root/etc/apt/trusted.gpg.d")).unwrap();
    base.write(LIST, "deb @/moved one main");
    base.project
        .build(&["--locked", "--cache-dir", "other"])
        .succeeds();
    base.write(STATUS, &status(&["libc6 2 amd64 installed"]));
    base.project
        .build(&["--locked"])
        .fails(&["stale", "`tools`"]);
}

#[test]
fn a_base_with_no_sources_asks_for_a_repository() {
    let base = Fixture::new();
    base.write(LIST, "# Nothing")
        .build_afresh()
        .fails(&["no apt source", "`repository`"]);
    base.project.recipe("sources: {tools: {apt: [tool]}}");
    base.build_afresh()
        .fails(&["no apt sources", "`repository`"]);
}
