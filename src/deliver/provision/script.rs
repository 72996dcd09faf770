//! A shell script for user data, which stops at the first command that fails.

use super::files::ProvisionedFile;
use super::site::Site;
use crate::support::digest::Sha256;
use crate::support::text::shell_word;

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

    pub fn write(&mut self, file: &ProvisionedFile) {
        let directory = file
            .path
            .rsplit_once('/')
            .map_or("/", |(directory, _)| directory);
        self.line(&format!("mkdir -p {}", shell_word(directory)));
        self.write_to(&shell_word(&file.path), &file.text);
    }

    /// Writes `text`, which ends in a newline, to a path that is quoted already.
    pub fn write_to(&mut self, quoted_path: &str, text: &str) {
        // No line of ours or of a serializer's is this marker.
        self.line(&format!(
            "cat >{quoted_path} <<'END OF FILE'\n{text}END OF FILE"
        ));
    }

    /// Makes `$work`, a directory on disk that goes when the script ends.
    pub fn make_work_directory(&mut self) {
        self.line("work=$(mktemp -d /var/tmp/nodegraft.XXXXXX)\ntrap 'rm -rf \"$work\"' EXIT");
    }

    /// Defines `fetch ADDRESS SHA256 NAME`, which leaves a verified file in `$work`.
    pub fn define_fetch(&mut self, site: &Site) {
        self.make_work_directory();
        let (program, ca_flag, arguments) = if site.url.is_s3() {
            (
                "aws s3 cp --only-show-errors",
                "--ca-bundle",
                r#""$1" "$work/$3""#,
            )
        } else {
            (
                "curl -fsSLg --connect-timeout 20 --speed-limit 1 --speed-time 60",
                "--cacert",
                r#"-o "$work/$3" "$1""#,
            )
        };
        let mut trust = String::new();
        if let Some(ca) = &site.ca {
            self.write_to(r#""$work/ca.pem""#, ca);
            trust = format!(r#" {ca_flag} "$work/ca.pem""#);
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

    pub fn fetch(&mut self, site: &Site, published_name: &str, sha256: Sha256, local_name: &str) {
        let address = shell_word(&site.url.file(published_name));
        self.line(&format!(
            "fetch {address} {sha256} {}",
            shell_word(local_name)
        ));
    }

    pub fn finish(self) -> String {
        self.0
    }
}
