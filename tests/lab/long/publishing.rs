//! `publish`, killed at each of its renames, and judged by gpgv and sha256sum after the next run.

use crate::harness::shell;
use testkit::{Project, nodegraft};

const SCRIPT: &str = r#"
export GNUPGHOME=$PWD/gnupg NODEGRAFT_CACHE_DIR=$PWD/cache
mkdir -m 700 gnupg
trap 'gpgconf --kill gpg-agent' EXIT
gpg --batch --pinentry-mode loopback --passphrase '' --quick-generate-key site ed25519 sign
gpg --export-secret-keys >key
flags=(--url https://example.org/site --gpg-key key)
renames=rename,renameat,renameat2
"$nodegraft" publish 1/demo first "${flags[@]}" >&2

for ((rename = 1; ; rename++)); do
  rm -rf site
  cp -a first site
  status=0
  strace -o /dev/null -e trace=$renames -e inject=$renames:signal=KILL:when=$rename \
    "$nodegraft" publish 2/demo site "${flags[@]}" >&2 || status=$?
  ((status)) || break
  [[ $status == 137 ]]
  "$nodegraft" publish 3/demo site "${flags[@]}" >&2
  gpgv --keyring "$PWD/site/demo.pubring.gpg" site/SHA256SUMS{.gpg,}
  (cd site && LC_ALL=C ls -A | grep -v ^SHA256SUMS | xargs sha256sum | cmp - SHA256SUMS)
  case $(grep -c ' demo_2' site/SHA256SUMS || true) in
  0) echo discarded ;;
  "$(grep -c ' demo_3' site/SHA256SUMS)") echo finished ;;
  *) echo partial ;;
  esac
done"#;

#[test]
fn a_publish_that_is_killed_at_any_rename_is_repaired_by_the_next() {
    let project = Project::new();
    for version in ["1", "2", "3"] {
        project.recipe(&format!(
            "version: {version}\nhandlers: {{extra: {{type: runc}}}}"
        ));
        project.build(&["-o", version]).succeeds();
    }
    let script = format!("nodegraft='{}'{SCRIPT}", nodegraft());
    let printed = shell(project.root(), &script).succeeds().stdout;
    let mut outcomes = Vec::from_iter(printed.lines());
    println!("{} kills", outcomes.len());
    outcomes.dedup();
    assert_eq!(outcomes, ["discarded", "finished"]);
}
