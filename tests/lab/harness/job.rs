//! A script, and what a node is given to run it.

use std::fs;
use std::path::{Path, PathBuf};

use super::{cache, script, shell, tool};
use testkit::{Project, Run, nodegraft};

/// A Debian release that the lab boots.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Suite {
    /// systemd 252, containerd 1.6.
    Bookworm,
    /// systemd 257, containerd 1.7.
    Trixie,
    /// systemd 262, containerd 2.1.
    Forky,
}

impl Suite {
    pub const ALL: [Self; 3] = [Self::Bookworm, Self::Trixie, Self::Forky];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bookworm => "bookworm",
            Self::Trixie => "trixie",
            Self::Forky => "forky",
        }
    }

    /// The node's root file system, which all tests share and none may change.
    pub fn root(self) -> PathBuf {
        Run::of(script("make-node").arg(self.name())).succeeds();
        cache("node").join(self.name())
    }
}

/// How a node is booted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tier {
    /// Two seconds. A writable root with real systemd and containerd, but no pods or loop devices.
    Container,
    /// A minute, and two at a time. A read-only root, pods and dm-verity.
    Vm,
}

/// What becomes `/job` on a node.
pub struct Job {
    directory: Project,
}

impl Job {
    /// A bash script that runs as root once the node is up, after `node/lib.sh`.
    pub fn new(script: &str) -> Self {
        let directory = Project::new();
        directory.write("script.sh", script);
        directory.write("job.sh", "source /job/lab/lib.sh\nsource /job/script.sh\n");
        Self { directory }
    }

    /// Installs a `.raw` file, which the node merges at boot.
    pub fn extension(self, image: impl AsRef<Path>) -> Self {
        let name = image.as_ref().file_name().unwrap().to_str().unwrap();
        self.copy(&format!("extensions/{name}"), &image)
    }

    /// Writes `/job/NAME`.
    pub fn file(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.directory.write(name, bytes);
        self
    }

    /// Copies a file or directory to `/job/NAME`. `root` is laid over the node's root, and `bin` is on `PATH`.
    pub fn copy(self, name: &str, from: impl AsRef<Path>) -> Self {
        let to = self.directory.path(name);
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        Run::of(tool("cp").arg("-aTH").arg(from.as_ref()).arg(to)).succeeds();
        self
    }

    /// Writes a file of the node's root, such as `/etc/containerd/config.toml`.
    pub fn root_file(self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.file(&format!("root{path}"), bytes)
    }

    /// Puts a program of this machine on the job's `PATH`.
    pub fn program(self, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        assert!(path.exists(), "no {path:?}: run tests/lab/install-tools");
        let name = path.file_name().unwrap().to_str().unwrap();
        let target = path.to_str().unwrap();
        self.directory.symlink(&format!("bin/{name}"), target);
        self
    }

    /// Puts the binary under test on the job's `PATH`.
    pub fn nodegraft(self) -> Self {
        self.program(nodegraft())
    }

    /// Adds what `node/cluster.sh` needs: Kubernetes, etcd, and one key for the whole cluster.
    pub fn kubernetes(self) -> Self {
        let make_key = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
            -subj /CN=lab -addext subjectAltName=IP:192.0.2.1 -keyout cluster.key -out cluster.crt";
        shell(self.directory.root(), make_key).succeeds();
        "etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl"
            .split(' ')
            .fold(self, |job, name| job.program(cache("bin").join(name)))
    }

    /// A bash script that runs on this machine before the boot, in the job's directory, with the node's
    /// root in `$ROOT` and the job's programs on its `PATH`.
    pub fn prepare(self, script: &str) -> Self {
        self.file("prepare.sh", format!("PATH=$PWD/bin:$PATH\n{script}"))
    }

    /// Boots a node, and returns the job's output as `stdout` whatever its status.
    pub fn try_on(&self, tier: Tier, suite: Suite) -> Run {
        let tier = match tier {
            Tier::Container => "container",
            Tier::Vm => "vm",
        };
        let mut command = script("run-node");
        Run::of(
            command
                .args([tier, suite.name()])
                .arg(self.directory.root()),
        )
    }

    /// Boots a node and returns the job's output. Fails with that output unless every case passed.
    #[track_caller]
    pub fn passes_on(&self, tier: Tier, suite: Suite) -> String {
        println!("booting {suite:?} as a {tier:?}");
        let output = self.try_on(tier, suite).succeeds().stdout;
        println!("{output}");
        output
    }
}
