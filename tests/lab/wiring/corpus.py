"""Starts containerd on each host of a corpus, without the extension and with it, and compares.

A host begins with `=== NAME OPTION...`. The lines after it are /etc/containerd/config.toml, up to a
`--- PATH` that begins another file; a relative PATH is a drop-in of containerd.service. Options:
  on=1.7,2       only for these versions of containerd
  driver=A[,B]   the cgroup driver that handlers must get, on containerd 1 and 2; default cgroupfs
  socket=PATH    where containerd listens
  unconfigured   there is no config.toml
  crlf           its files have a byte order mark where that is legal, and Windows' line ends
  fallback=WORD  the composer must stand back, with this word in its reason
Either every host of a corpus changes the unit, or none does.
"""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

CONFIG = "/etc/containerd/config.toml"
DROP_INS = Path("/etc/systemd/system/containerd.service.d")
TABLES = {
    "@CRI": 'plugins."io.containerd.grpc.v1.cri"',
    "@RUNTIME": 'plugins."io.containerd.cri.v1.runtime"',
    "@IMAGES": 'plugins."io.containerd.cri.v1.images"',
}
OURS = {"aaa", "runsc", "wasm"}
# What differs between any two starts, and what a shell adds.
VOLATILE = {"INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "PWD", "SHLVL", "_"}


def run(*command, check=True, **environment):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert not (check and done.returncode), f"{command}: {done.stderr}"
    return done.stdout.strip()


VERSION = run("containerd", "--version").split()[2].lstrip("v")


class Host:
    def __init__(self, text):
        head, _, body = text.partition("\n")
        self.name, *options = head.split()
        self.options = dict(option.partition("=")[::2] for option in options)
        for short, table in TABLES.items():
            body = body.replace(short, table)
        config, *rest = re.split(r"^--- (.*)\n", body, flags=re.M)
        self.files = {DROP_INS / path: text for path, text in zip(rest[::2], rest[1::2])}
        if "unconfigured" not in self.options:
            self.files[Path(CONFIG)] = config
        self.socket = self.options.get("socket", "/run/containerd/containerd.sock")

    def applies(self):
        return VERSION.startswith(tuple(self.options.get("on", "").split(",")))

    def __enter__(self):
        for path, text in self.files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if "crlf" in self.options:
                text = "\ufeff" * (path.suffix == ".conf") + text.replace("\n", "\r\n")
            path.write_bytes(text.encode())
            path.chmod(0o755 if text.startswith("#!") else 0o644)
        if self.has_units():
            run("systemctl", "daemon-reload")
        return self

    def __exit__(self, *_):
        for path in self.files:
            path.unlink()

    def has_units(self):
        return any("systemd" in path.parts for path in self.files)

    def observe(self):
        """What the running daemon says of itself, and how it was started."""
        run("systemctl", "reset-failed", "containerd")
        run("systemctl", "restart", "containerd")
        ask = lambda *words, **more: run("cri", *words, CRI_SOCKET=self.socket, **more)
        status = ask("status", check=False)
        if not status and self.options.get("fallback") != "disables":
            ask("wait", "15")
            status = ask("status")
        seen = json.loads(status or "{}")
        seen["driver"] = ask("driver") if status and VERSION >= "2" else None
        plugins = run("ctr", "-a", self.socket, "plugins", "ls", "-d")
        plugins = [plugin.split() for plugin in plugins.split("Type:")[1:]]
        seen["plugins"] = {f"{words[0]}.{words[2]}": sorted(words) for words in plugins}
        process = Path("/proc", run("systemctl", "show", "-P", "MainPID", "containerd"))
        variables = (each.split("=", 1) for each in (process / "environ").read_text().split("\0") if each)
        seen["environment"] = {name: value for name, value in variables if name not in VOLATILE}
        seen["program"] = os.readlink(process / "exe")
        seen["umask"] = re.search(r"Umask:\s*(\d+)", (process / "status").read_text())[1]
        seen["arguments"] = arguments((process / "cmdline").read_text().split("\0")[1:-1])
        return seen


def arguments(words):
    """Without the configuration file, and with `--flag=value` as two words."""
    kept = []
    words = iter(part for word in words for part in (word.split("=", 1) if word[:1] == "-" else [word]))
    for word in words:
        if word.lstrip("-") in ("c", "config"):
            next(words)
        else:
            kept.append(word)
    return kept


def leaves(value, path=()):
    """Go shows an empty list or map as null or not, by how it was made. Only a shim's options tell them apart."""
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from leaves(inner, (*path, key))
    elif value not in (None, [], {}) or (value == {} and path[-1] == "options"):
        yield path, value


def compare(host, before, after):
    state = dict(line.split("=", 1) for line in Path("/run/nodegraft/state").read_text().splitlines())
    if "fallback" in host.options:
        assert state["status"] == "fallback" and host.options["fallback"] in state["reason"], state
    else:
        assert state["status"] == "composed" and state["address"] == host.socket, state
        drivers = host.options.get("driver", "cgroupfs").split(",")
        driver = drivers[-1] if VERSION >= "2" else drivers[0]
        assert state["cgroup_driver"] == driver == (before["driver"] or driver), (state, before["driver"])
        check_handlers(after["config"]["containerd"]["runtimes"], driver == "systemd")
        for seen in before, after:
            is_replaced = seen["config"]["containerd"]["defaultRuntimeName"] in OURS
            for name in OURS:
                seen["config"]["containerd"]["runtimes"].pop(name, None)
            for name in OURS | ({""} if is_replaced else set()):
                seen["handlers"].pop(name, None)
    before, after = dict(leaves(before)), dict(leaves(after))
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    assert not changed, "\n".join(f"{key}: {before.get(key)!r} became {after.get(key)!r}" for key in changed)


def check_handlers(runtimes, is_systemd):
    assert runtimes["aaa"]["options"] == {"BinaryName": "/usr/bin/other-runc", "SystemdCgroup": is_systemd}, runtimes
    assert runtimes["wasm"]["options"] == {"SystemdCgroup": is_systemd}, runtimes
    runsc = runtimes["runsc"]
    assert runsc["runtimeType"] == "io.containerd.runsc.v1" and not runsc["PodAnnotations"], runsc
    assert runsc["runtimePath"] == "/usr/bin/containerd-shim-runsc-v1", runsc
    assert set(runsc["options"]) == {"TypeUrl", "ConfigPath"}, runsc
    shim_file = tomllib.loads(Path(runsc["options"]["ConfigPath"]).read_text())
    assert shim_file["runsc_config"]["systemd-cgroup"] == str(is_systemd).lower(), shim_file


def main():
    hosts = map(Host, re.split(r"^=== ", Path(sys.argv[1]).read_text(), flags=re.M)[1:])
    hosts = [host for host in hosts if host.applies()]
    Path(CONFIG).unlink()
    before, failed = {}, set()
    for verb in "unmerge", "merge":
        run("systemd-sysext", verb)
        run("systemctl", "daemon-reload")
        for host in hosts:
            try:
                if host.name not in failed:
                    with host:
                        seen = host.observe()
                        if verb == "merge":
                            compare(host, before[host.name], seen)
                        before[host.name] = seen
            except (AssertionError, OSError, KeyError) as fault:
                failed.add(host.name)
                log = run("journalctl", "-qu", "containerd", "-o", "cat", "-n", "200").splitlines()
                log = [line[:300] for line in log if "level=info" not in line][-5:]
                print(f"FAILED: {host.name}, after {verb}: {fault}", *log, sep="\n    ")
    print(f"{len(hosts) - len(failed)} of {len(hosts)} hosts pass on containerd {VERSION}")
    sys.exit(bool(failed) or not hosts)


main()
