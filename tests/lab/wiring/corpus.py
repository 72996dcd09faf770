"""Starts containerd on each host of a corpus, without the extension and with it, and compares.

A host begins with `=== NAME OPTION...`. The lines after it are /etc/containerd/config.toml, up to a
`--- PATH` that begins another file; a relative PATH is a drop-in of containerd.service. Options:
  on=1.7,2       only for these versions of containerd
  driver=A[,B]   the cgroup driver that handlers must get, on containerd 1 and 2; default cgroupfs
  socket=PATH    where containerd listens
  unconfigured   there is no config.toml
  crlf           its files have a byte order mark where that is legal, and Windows' line ends
  fallback=WORD  the composer must stand back, with this word in its reason
  rescued        the start that was asked for fails, and containerd comes up by itself afterwards
  long           the host is tried only with the argument `long`, and the others only without it
Either every host of a corpus changes the unit, or none does.
"""

import json
import os
import re
import subprocess
import sys
import time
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
VOLATILE = {"INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "WATCHDOG_PID", "PWD", "SHLVL", "_"}
STATE = Path("/run/nodegraft/state")
SECRET = "hunter2"


def run(*command, check=True, **environment):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=os.environ | environment)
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
        is_wanted = ("long" in self.options) == ("long" in sys.argv[2:])
        return is_wanted and VERSION.startswith(tuple(self.options.get("on", "").split(",")))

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
        # The unit has to be stopped by the same rules by which it was started.
        run("systemctl", "stop", "nodegraft-rescue", check=False)
        run("systemctl", "stop", "containerd")
        for path in self.files:
            path.unlink()

    def has_units(self):
        return any("systemd" in path.parts for path in self.files)

    def start(self, is_merged):
        self.cursor = json.loads(run("journalctl", "-n", "1", "-o", "json"))["__CURSOR"]
        run("systemctl", "reset-failed", "containerd")
        run("systemctl", "start", "containerd", check=not (is_merged and "rescued" in self.options))
        deadline = time.monotonic() + 60
        while is_merged and not has_settled():
            assert time.monotonic() < deadline, f"the start does not settle: {read_state()}"
            time.sleep(0.2)

    def journal(self):
        run("journalctl", "--sync")
        return run("journalctl", "-o", "export", "--after-cursor", self.cursor)

    def observe(self):
        """What the running daemon says of itself, and how it was started."""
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
        daemons = run("pgrep", "-x", "containerd", check=False).split()
        assert len(daemons) == 1, f"{len(daemons)} daemons run"
        process = Path("/proc", daemons[0])
        sockets = re.findall(r" (/\S+\.ttrpc)$", (process / "net/unix").read_text(), flags=re.M)
        seen["ttrpc"] = sorted(set(sockets))
        variables = (each.split("=", 1) for each in (process / "environ").read_text().split("\0") if each)
        seen["environment"] = {name: value for name, value in variables if name not in VOLATILE}
        seen["program"] = os.readlink(process / "exe")
        seen["privileges"] = re.findall(r"^(?:Umask|Uid|Gid|CapBnd|NoNewPrivs):.*", (process / "status").read_text(), flags=re.M)
        seen["arguments"] = arguments((process / "cmdline").read_text().split("\0")[1:-1])
        return seen


def read_state():
    return dict(line.split("=", 1) for line in STATE.read_text().splitlines()) if STATE.exists() else {}


def has_settled():
    state = read_state()
    shown = run("systemctl", "show", "-p", "InvocationID,ActiveState,Job", "containerd").split()
    is_up = sorted(shown) == ["ActiveState=active", f"InvocationID={state.get('invocation')}", "Job="]
    return is_up and state["status"] in ("composed", "fallback")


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
    state, journal = read_state(), host.journal()
    # systemd logs this message when it begins to start a unit.
    begun = [entry for entry in journal.split("\n\n") if "MESSAGE_ID=7d4958e842da4a758f6c1cdc7b36dcc5" in entry]
    starts = sum("\nUNIT=containerd.service" in entry for entry in begun)
    assert 1 <= starts <= (2 if "fallback" in host.options else 1), f"{starts} starts"
    assert not Path("/run/systemd/system/containerd.service.d/~nodegraft.conf").exists(), "the mask stays"
    logs = "".join(path.read_text() for path in Path("/var/log").glob("containerd*"))
    assert SECRET not in journal + logs + STATE.read_text(), "a password has leaked"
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
    run("systemctl", "stop", "containerd")
    before, failed = {}, set()
    for verb in "unmerge", "merge":
        run("systemd-sysext", verb)
        run("systemctl", "daemon-reload")
        for host in hosts:
            try:
                if host.name not in failed:
                    with host:
                        host.start(verb == "merge")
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
