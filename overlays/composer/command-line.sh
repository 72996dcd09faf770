#!/bin/sh
# Prints, quoted for the shell, the command line that systemd would run for containerd.service
# without nodegraft's drop-in. Where only systemd can run it, this prints the reason and fails.
# It uses no awk, so that a node without one keeps its command line.

# systemd has already applied Environment= and EnvironmentFile= to this process.
environment=$(export -p)
unset NOTIFY_SOCKET
LC_ALL=C
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
unit=containerd.service
here=${0%/*}
. "$here/quote.sh"
. "$here/unit-files.sh"
. "$here/words.sh"

decline() {
	printf '%s\n' "$1"
	exit 1
}

# `!!` lifts none on a kernel that has ambient capabilities, as all have since Linux 4.3.
lifts_restrictions() {
	case $1 in *!!*) return 1 ;; *[+!]*) ;; *) return 1 ;; esac
}

# Whether this process has less than the full privileges that a `+` or `!` gives the node's command.
is_restricted() {
	privileges='^(Uid|Gid|CapBnd|NoNewPrivs|Seccomp_filters):'
	[ "$(grep -E "$privileges" /proc/self/status)" != "$(grep -E "$privileges" /proc/1/status)" ] ||
		[ "$(readlink /proc/self/ns/mnt)" != "$(readlink /proc/1/ns/mnt)" ]
}

read_unit
# Such a unit may have several commands, and a question would leave a daemon behind.
case $service_type in forking | oneshot) decline "the unit has Type=$service_type" ;; esac
split "$exec_start" take_escape
eval "set -- $words"
[ $# -gt 0 ] || decline "the unit's own command line cannot be found"
prefixes=${1%%[!-@:+!|]*}
fill_specifiers "${1#"$prefixes"}"
shift
if lifts_restrictions "$prefixes" && is_restricted; then
	decline "the unit's ExecStart has the prefix $prefixes, which lifts restrictions that bind the composer"
fi
case $prefixes in
*\|*) quote "$word $*" && printf '/bin/sh -c %s\n' "$quoted" && exit ;;
*@*) shift ;; # The name for argv[0], which a POSIX shell cannot pass on.
esac
program=$(PATH=${search_path:-$PATH} && command -v "$word") || program=$word
quote "$program"
command=$quoted
for argument; do
	fill_specifiers "$argument"
	case $prefixes in
	*:*) quote "$word" && words=" $quoted" ;;
	*) fill_variables "$word" ;;
	esac
	command=$command$words
done
printf '%s\n' "$command"
