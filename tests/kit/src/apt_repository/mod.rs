//! Signed apt repositories, made in a project's directory.

mod key;

use std::collections::BTreeMap;

pub use key::Key;

use crate::{Item, Project};

/// One suite with the component `main`. Change its fields, then publish it.
pub struct Suite {
    /// The repository's root, in the project.
    pub directory: String,
    /// One that ends in `/` makes a flat repository.
    pub name: String,
    pub origin: &'static str,
    /// Further lines of the `Release`.
    pub fields: String,
    /// The index's form: `.xz`, `.gz`, `.zst`, `.bz2` or nothing.
    pub extension: &'static str,
    /// `SHA256`, `SHA512`, or another field that is filled with 32 hex digits.
    pub digest: &'static str,
    packages: Vec<Package>,
}

struct Package {
    arch: String,
    control: String,
    path: String,
    deb: Vec<u8>,
}

impl Suite {
    pub fn new(directory: &str, name: &str) -> Self {
        Self {
            directory: directory.to_owned(),
            name: name.to_owned(),
            origin: "Example",
            fields: String::new(),
            extension: ".xz",
            digest: "SHA256",
            packages: Vec::new(),
        }
    }

    /// Adds packages written as `NAME VERSION[ ARCH][; Field: value]…`. The default is `all`.
    /// Each holds `/usr/share/NAME/version`, and lies at `pool/NAME_VERSION_ARCH.deb`.
    pub fn with(self, packages: &[&str]) -> Self {
        packages.iter().fold(self, |suite, package| {
            let words: Vec<_> = package.split([' ', ';']).collect();
            let file = format!("./usr/share/{}/version", words[0]);
            suite.with_files(package, &[Item::file(&file, words[1])])
        })
    }

    pub fn with_files(mut self, package: &str, items: &[Item]) -> Self {
        let mut parts = package.split("; ");
        let words: Vec<_> = parts.next().unwrap().split(' ').collect();
        let (name, version, arch) = (words[0], words[1], *words.get(2).unwrap_or(&"all"));
        let mut control = format!("Package: {name}\nVersion: {version}\nArchitecture: {arch}\n");
        control.extend(parts.map(|field| format!("{field}\n")));
        self.packages.push(Package {
            arch: arch.to_owned(),
            path: format!("pool/{name}_{version}_{arch}.deb"),
            deb: crate::deb(&control, items),
            control,
        });
        self
    }

    /// The path, in the project, of a file beside the `Release`.
    pub fn path(&self, name: &str) -> String {
        if self.name.ends_with('/') {
            format!("{}/{}{name}", self.directory, self.name)
        } else {
            format!("{}/dists/{}/{name}", self.directory, self.name)
        }
    }

    /// Writes all but the `Release`, whose text it returns.
    pub fn write_unsigned(&self, project: &Project) -> String {
        let mut indexes = BTreeMap::new();
        for arch in ["amd64", "arm64"] {
            let mut index = String::new();
            let is_served = |package: &&Package| [arch, "all"].contains(&&*package.arch);
            for package in self.packages.iter().filter(is_served) {
                let Package {
                    control, path, deb, ..
                } = package;
                project.write(&format!("{}/{path}", self.directory), deb);
                let (size, field, digest) = (deb.len(), self.digest, self.digest_of(deb));
                index += &format!("{control}Filename: {path}\nSize: {size}\n{field}: {digest}\n\n");
            }
            let directory = if self.name.ends_with('/') {
                String::new()
            } else {
                format!("main/binary-{arch}/")
            };
            *indexes.entry(directory).or_insert_with(String::new) += &index;
        }
        let mut release = format!(
            "Origin: {}\nSuite: {}\nComponents: main\nArchitectures: amd64 arm64\n{}{}:\n",
            self.origin, self.name, self.fields, self.digest
        );
        for (directory, index) in indexes {
            let bytes = match self.extension {
                ".xz" => crate::xz(index.as_bytes()),
                ".gz" => crate::gzip(index.as_bytes()),
                ".zst" => crate::zstd(index.as_bytes()),
                ".bz2" => crate::bzip2(index.as_bytes()),
                _ => index.into_bytes(),
            };
            let (name, digest) = (
                format!("{directory}Packages{}", self.extension),
                self.digest_of(&bytes),
            );
            release += &format!(" {digest} {} {name}\n", bytes.len());
            let place = if self.fields.contains("Acquire-By-Hash: yes") {
                format!("{directory}by-hash/{}/{digest}", self.digest)
            } else {
                name
            };
            project.write(&self.path(&place), bytes);
        }
        release
    }

    pub fn publish(&self, project: &Project, key: &Key) {
        let release = self.write_unsigned(project);
        project.write(&self.path("InRelease"), Key::clear_sign(&[key], &release));
    }

    fn digest_of(&self, bytes: &[u8]) -> String {
        match self.digest {
            "SHA256" => crate::sha256(bytes),
            "SHA512" => crate::sha512(bytes),
            _ => crate::sha256(bytes)[..32].to_owned(),
        }
    }
}
