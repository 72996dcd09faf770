//! The shell script that brings a published image to a node: short enough for any user data.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Delivery, Image, NodeFile, Site, install_script, sysupdate};
use crate::support::digest::Sha256;
use crate::support::error::Result;
use crate::support::text::shell_word;

/// Stops at the first command that fails.
pub struct Script(String);

impl Script {
    pub fn new(purpose: &str) -> Self {
        Self(format!(
            "#!/bin/sh\n# {purpose}\nset -eu\nPATH=$PATH:/usr/local/bin:/snap/bin:/opt/bin\numask 022\n"
        ))
    }

    pub fn line(&mut self, line: &str) {
        self.0 += line;
        self.0.push('\n');
    }

    pub fn write(&mut self, file: &NodeFile) {
        let folder = file.path.rsplit_once('/').map_or("/", |(folder, _)| folder);
        self.line(&format!("mkdir -p {}", shell_word(folder)));
        let (path, text) = (shell_word(&file.path), &file.text);
        // No line of ours or of a serializer's is this marker.
        self.line(&format!("cat >{path} <<'END OF FILE'\n{text}END OF FILE"));
    }

    /// Makes `$work`, a folder on disk that goes when the script ends.
    pub fn make_work_folder(&mut self) {
        self.line("work=$(mktemp -d /var/tmp/nodegraft.XXXXXX)\ntrap 'rm -rf \"$work\"' EXIT");
    }

    /// Defines `fetch ADDRESS SHA256 NAME`, which leaves a verified file in `$work`.
    pub fn define_fetch(&mut self, site: &Site) {
        self.make_work_folder();
        let (program, ca_flag, arguments) = match site.url.is_s3() {
            true => (
                "aws s3 cp --only-show-errors",
                "--ca-bundle",
                "\"$1\" \"$work/$3\"",
            ),
            false => (
                "curl -fsSLg --connect-timeout 20 --speed-limit 1 --speed-time 60",
                "--cacert",
                "-o \"$work/$3\" \"$1\"",
            ),
        };
        let mut trust = String::new();
        if let Some(ca) = &site.ca {
            self.line(&format!(
                "cat >\"$work/ca.pem\" <<'END OF FILE'\n{ca}END OF FILE"
            ));
            trust = format!(" {ca_flag} \"$work/ca.pem\"");
        }
        self.line(&format!(
            "fetch() {{
  for pause in 0 1 2 4 8 16; do
    sleep $pause
    {program}{trust} {arguments} && break
  done
  echo \"$2  $work/$3\" | sha256sum -c -
}}"
        ));
    }

    pub fn fetch(&mut self, site: &Site, published: &str, sha256: Sha256, name: &str) {
        let address = shell_word(&site.url.file(published));
        self.line(&format!("fetch {address} {sha256} {}", shell_word(name)));
    }

    /// Fetches the image and its installer, runs that, and tells `systemd-sysupdate` of the site.
    pub fn install(
        &mut self,
        delivery: &Delivery<'_>,
        site: &Site,
        image: &Image<'_>,
    ) -> Result<()> {
        let installer = Sha256::of(install_script::published_script(delivery, site, image)?);
        self.define_fetch(site);
        self.fetch(site, &image.installer_name(), installer, "install.sh");
        self.fetch(site, &image.published_name(), image.sha256(), "image.raw");
        self.line("sh \"$work/install.sh\" install \"$work/image.raw\"");
        let definitions = sysupdate::node_files(delivery, site);
        definitions.iter().for_each(|file| self.write(file));
        if let Some(keyring) = site.keyring.as_ref().filter(|_| !definitions.is_empty()) {
            let (key, path) = (BASE64_STANDARD.encode(keyring), sysupdate::KEYRING);
            self.line(&format!("key={key}"));
            self.line(&format!(
                "[ -e {path} ] || [ ! -e {0} ] || cp {0} {path}",
                sysupdate::VENDOR_KEYRING
            ));
            self.line(&format!("echo \"$key\" | base64 -d >>{path}"));
        }
        Ok(())
    }

    pub fn finish(self) -> String {
        self.0
    }
}
