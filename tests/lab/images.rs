//! The kernel, unsquashfs, GNU tar, skopeo and containerd read exactly the tree that went in.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use testkit::generated::{Model, Modeller, Seen, Shape, TOP, assert_same, prepare};

use crate::harness::{Job, Suite, Tier, shell, tool};
use testkit::{Item, Project, Run, sha256, tar};

const RAW: &str = "output/demo/amd64/demo.raw";

/// Also holds every owner to root, every time to 0, and every link count to the names that were seen.
fn model_of(root: &Path) -> Model {
    let mut modeller = Modeller::default();
    let mut unseen_names = std::collections::HashMap::new();
    let mut ahead = vec![TOP.to_owned()];
    while let Some(name) = ahead.pop() {
        let path = root.join(&name);
        let stat = fs::symlink_metadata(&path).unwrap();
        assert_eq!((stat.uid(), stat.gid(), stat.mtime()), (0, 0, 0), "{name}");
        if stat.is_dir() {
            assert_eq!(stat.mode() & 0o7777, 0o755, "{name}");
            modeller.add(&name, Seen::Directory);
            let entries = fs::read_dir(path)
                .unwrap()
                .map(|entry| entry.unwrap().file_name());
            ahead.extend(entries.map(|entry| format!("{name}/{}", entry.display())));
        } else if stat.is_symlink() {
            modeller.add(
                &name,
                Seen::Symlink(fs::read_link(path).unwrap().display().to_string()),
            );
        } else {
            *unseen_names.entry(stat.ino()).or_insert(stat.nlink()) -= 1;
            modeller.file(
                &name,
                stat.mode(),
                sha256(fs::read(path).unwrap()),
                stat.ino(),
            );
        }
    }
    assert!(unseen_names.values().all(|count| *count == 0));
    modeller.finish()
}

struct Mounted(PathBuf);

impl Mounted {
    fn new(project: &Project) -> Self {
        shell(
            project.root(),
            &format!("mkdir mounted; mount -o loop,ro {RAW} mounted"),
        )
        .succeeds();
        Self(project.path("mounted"))
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        // A panic here would hide the test's own.
        let _ = tool("umount").arg(&self.0).status();
    }
}

fn the_kernel_and_unsquashfs_read(compression: &str, seed: u64, shape: Shape) {
    let project = Project::new();
    let expected = prepare(
        &project,
        seed,
        shape,
        &format!("{{sysext: {{compression: {compression}}}}}"),
    );
    project.build(&[]).succeeds();
    let mounted = Mounted::new(&project);
    assert_same(
        &model_of(&mounted.0),
        &expected,
        &format!("the kernel, seed {seed}"),
    );
    shell(
        project.root(),
        &format!("unsquashfs -strict-errors -quiet -no-progress -d unpacked {RAW}"),
    )
    .succeeds();
    assert_same(
        &model_of(&project.path("unpacked")),
        &expected,
        &format!("unsquashfs, seed {seed}"),
    );
}

#[test]
fn generated_trees_come_back_from_each_compressor() {
    for (seed, compression) in
        (100..108).zip(["zstd", "gzip", "xz", "lz4", "none"].into_iter().cycle())
    {
        the_kernel_and_unsquashfs_read(compression, seed, Shape::USUAL);
    }
}

/// More entries than the 16 bits that relate an entry's inode number to its header's.
#[test]
fn a_directory_of_forty_thousand_comes_back() {
    let shape = Shape {
        crowd: 40_000,
        ..Shape::USUAL
    };
    the_kernel_and_unsquashfs_read("zstd", 108, shape);
}

#[test]
fn the_kernel_and_fsck_read_erofs() {
    let crowded = Shape {
        crowd: 5000,
        ..Shape::USUAL
    };
    for (seed, compression, shape) in [
        (140, "lz4", Shape::USUAL),
        (142, "lz4", crowded),
        (143, "none", Shape::USUAL),
    ] {
        let project = Project::new();
        let outputs = format!("{{sysext: {{format: erofs, compression: {compression}}}}}");
        let expected = prepare(&project, seed, shape, &outputs);
        project.build(&[]).succeeds();
        let reader = format!("the kernel, seed {seed}");
        assert_same(&model_of(&Mounted::new(&project).0), &expected, &reader);
        let fsck = shell(project.root(), &format!("fsck.erofs --extract {RAW}")).succeeds();
        assert_eq!(fsck.stderr, "");
    }
}

/// Each needs the longer form of an inode.
#[test]
fn erofs_holds_a_file_of_4_gib_and_one_with_70_000_names() {
    let project = Project::new();
    let script = "
        mkdir -p tree/usr/share/names; cd tree/usr/share
        truncate -s 4G huge; echo end >>huge
    ";
    shell(project.root(), script).succeeds();
    let names =
        (1..70_000).map(|n| Item::hard_link(&format!("usr/share/names/{n}"), "usr/share/names/0"));
    let items: Vec<_> = [Item::file("usr/share/names/0", "text")]
        .into_iter()
        .chain(names)
        .collect();
    project.write("names.tar", tar(&items));
    project.recipe("sources: {tree: {path: tree}, names: {path: names.tar}}\noutputs: {sysext: {format: erofs}}");
    project.build(&[]).succeeds();
    let script = "cd usr/share; stat -c '%s %h' huge names/69999; tail -c 4 huge; cat names/7";
    let seen = shell(&Mounted::new(&project).0, script).succeeds().stdout;
    assert_eq!(seen, "4294967300 1\n4 70000\nend\ntext");
    shell(project.root(), &format!("fsck.erofs {RAW}")).succeeds();
}

#[test]
fn skopeo_copies_the_layout_and_tar_unpacks_its_layers() {
    for (seed, compression) in (110..).zip(["zstd", "gzip", "none"]) {
        let project = Project::new();
        let expected = prepare(
            &project,
            seed,
            Shape::USUAL,
            &format!("{{oci: {{compression: {compression}}}}}"),
        );
        project.build(&[]).succeeds();
        let script = "
            skopeo --insecure-policy copy --all --preserve-digests oci:output/demo/oci:latest oci:copy:latest
            skopeo --insecure-policy --override-arch amd64 copy --dest-decompress oci:output/demo/oci:latest dir:plain
            mkdir unpacked
        ";
        shell(project.root(), script).succeeds();
        assert_eq!(
            project.digests("copy/blobs"),
            project.digests("output/demo/oci/blobs")
        );
        let hex = |digest: &serde_json::Value| digest.as_str().unwrap().replace("sha256:", "");
        let config = hex(&project.json("plain/manifest.json")["config"]["digest"]);
        // A decompressed layer is named by its digest, which is therefore the `diff_id`.
        for diff_id in project.json(&format!("plain/{config}"))["rootfs"]["diff_ids"]
            .as_array()
            .unwrap()
        {
            shell(
                project.root(),
                &format!("tar -C unpacked -xf plain/{}", hex(diff_id)),
            )
            .succeeds();
        }
        assert_same(&model_of(&project.path("unpacked")), &expected, compression);
    }
}

#[test]
fn containerd_imports_and_unpacks_the_layout() {
    // The same listing is made of the mounted sysext here, and of containerd's snapshot there.
    let listing = "find usr -type d -printf '%p %m %U\\n' -o -printf '%p %y %m %U %s %n %l\\n' | LC_ALL=C sort
        find usr -type f -print0 | LC_ALL=C sort -z | LC_ALL=C xargs -0 sha256sum -z | tr '\\0' '\\n'";
    let mut job = Job::new(
        r#"
        unpacks() {
          ctr images import --base-name "example.org/$1" "/job/$1.tar"
          mkdir "/run/$1"
          ctr images mount "example.org/$1:latest" "/run/$1"
          (cd "/run/$1" && bash /job/listing) | diff - "/job/$1.expected"
          ctr images unmount "/run/$1"
        }
        for compression in zstd gzip none; do check "$compression" unpacks "$compression"; done
        "#,
    )
    .file("listing", listing);
    for (seed, compression) in (120..).zip(["zstd", "gzip", "none"]) {
        let project = Project::new();
        prepare(
            &project,
            seed,
            Shape::USUAL,
            &format!("{{sysext: {{}}, oci: {{compression: {compression}}}}}"),
        );
        project.build(&[]).succeeds();
        shell(project.root(), "tar -C output/demo/oci -cf layout.tar .").succeeds();
        let expected = shell(&Mounted::new(&project).0, listing).succeeds().stdout;
        assert!(expected.contains(TOP));
        job = job
            .file(&format!("{compression}.tar"), project.bytes("layout.tar"))
            .file(&format!("{compression}.expected"), expected);
    }
    for suite in Suite::ALL {
        job.passes_on(Tier::Container, suite);
    }
}

#[test]
fn inspect_reads_what_mksquashfs_and_mkfs_erofs_write() {
    let project = Project::new();
    prepare(&project, 130, Shape::USUAL, "{sysext: {}}");
    project.build(&[]).succeeds();
    let files = |image| {
        let report = project
            .run(&["inspect", image, "--files", "--json"])
            .succeeds();
        report.json()["files"].take()
    };
    let (ours, mounted) = (files(RAW), Mounted::new(&project));
    for options in [
        "-comp gzip -always-use-fragments",
        "-comp xz -Xbcj x86 -b 1M",
        "-comp lz4 -b 4K",
        "-comp zstd -Xcompression-level 1 -no-fragments -no-exports",
    ] {
        let mut mksquashfs = tool("mksquashfs");
        mksquashfs
            .arg(&mounted.0)
            .arg(project.path("theirs.raw"))
            .arg("-noappend");
        Run::of(mksquashfs.args(options.split(' '))).succeeds();
        assert!(files("theirs.raw") == ours, "{options}");
    }

    // mkfs.erofs 1.5 fails on a name of 255 bytes. A real program gives extents of every kind.
    let script = "
        cp -a mounted copy; cp /bin/bash copy/usr
        find copy -regextype egrep -regex '.*/[a-z]{255}' -delete
        mksquashfs copy copy.raw -comp lz4
    ";
    shell(project.root(), script).succeeds();
    let expected = files("copy.raw");
    for options in [
        "",
        "-E force-inode-extended,noinline_data",
        "--chunksize 8192",
        "--chunksize 65536 -E force-chunk-indexes",
        "-z lz4",
        "-z lz4 -C 65536",
        "-z lz4hc -C 16384 -E ztailpacking",
    ] {
        let script = format!("rm theirs.raw; mkfs.erofs --quiet {options} theirs.raw copy");
        shell(project.root(), &script).succeeds();
        assert!(files("theirs.raw") == expected, "{options}");
    }
}
