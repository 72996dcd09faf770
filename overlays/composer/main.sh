#!/bin/sh
# Gives containerd the node's own configuration plus what the installed extensions add.
#   start        prints the `exec` that starts containerd: composed or, if a step fails, the node's own
#   started      makes sure that CRI has loaded the composition
#   stopped      brings containerd back without a composition that it died of
#   run COMMAND  stands in for containerd inside a unit's `sh -c`, and `plan COMMAND` is its `start`

case $1 in
start) own=$(/bin/sh "${0%/*}/command-line.sh") ;;
run) shift && eval "$(/bin/sh "$0" plan "$@")"; exec "$@" ;;
esac

here=${0%/*}
run=/run/nodegraft
composed=$run/containerd.toml
default_config=/etc/containerd/config.toml
unit=containerd.service
# A daemon that exits by itself within this many seconds is taken to have died of the composition.
probation=30
PATH=$PATH:/usr/sbin:/usr/bin:/sbin:/bin
export LC_ALL=C
unset NOTIFY_SOCKET
umask 077
# shellcheck source=quote.sh
. "$here/quote.sh"

warn() {
	printf '<4>nodegraft: %s\n' "$1" >&2
}

read_clock() {
	IFS=. read -r now _ </proc/uptime
}

# Writes the state: status $1, reason $2, and the lines in `facts`.
save_state() (
	umask 022
	mkdir -p "$run" &&
		printf 'schema=1\ninvocation=%s\nstatus=%s\nreason=%s\n%s' \
			"${INVOCATION_ID-}" "$1" "${2%%"$newline"*}" "${facts:+$facts$newline}" >"$run/state.new" &&
		mv -f "$run/state.new" "$run/state"
)

# Reads the state, and fails unless this start of the unit wrote it.
load_state() {
	facts='' invocation='' status='' address='' ctr='' since=0
	[ -r "$run/state" ] || return
	while IFS= read -r line; do
		case $line in
		invocation=*) invocation=${line#*=} ;;
		status=*) status=${line#*=} ;;
		address=*) address=${line#*=} ;;
		ctr=*) ctr=${line#*=} ;;
		since=*) since=${line#*=} ;;
		esac
		case $line in
		schema=* | invocation=* | status=* | reason=*) ;;
		*) facts=${facts:+$facts$newline}$line ;;
		esac
	done <"$run/state"
	[ "$invocation" = "${INVOCATION_ID-}" ]
}

# $2 is for the journal alone: containerd's errors can quote its configuration.
fall_back() {
	warn "containerd starts without the extensions' handlers and settings: $1${2:+: $2}"
	rm -f "$composed"
	facts=${address:+address=$address}
	save_state fallback "$1"
	echo_exec "$own"
}

echo_exec() {
	printf 'exec %s\n' "$1"
	exit
}

is_containerd() {
	case ${1##*/} in containerd | containerd[-_.0-9]*) ;; *) return 1 ;; esac
	case $1 in */*) [ -f "$1" ] && [ -x "$1" ] ;; *) command -v "$1" >/dev/null ;; esac
}

# Only the shell knows what `sh -c SCRIPT` will run, so composing waits until it gets there.
defer_to_shell() {
	lead='' shell='' option=''
	while [ -z "$option" ]; do
		[ $# -gt 1 ] || return
		case $shell:${1##*/} in
		:sh | :bash | :dash | :ash) shell=$1 ;;
		?*:--*) ;;
		?*:[!-]*) [ -f "$1" ] && return ;; # A script file, whose own -c may follow.
		?*:-*c) option=$1 ;;
		esac
		quote "$1"
		lead="$lead $quoted"
		shift
	done
	script=" $1 " program=''
	set -f
	for word in $script; do
		is_containerd "$word" && program=$word
	done
	case $script in *" $program "*) ;; *) program='' ;; esac
	[ -n "$program" ] || fall_back "the unit's shell command does not name containerd"
	shift
	quote "${script%" $program "*} /bin/sh $0 run $program ${script##*" $program "}" "$@"
	echo_exec "$lead $quoted"
}

# Divides a command line into `lead` (wrappers, containerd and its flags but for --config),
# `config`, and `rest` (from the first word that is no flag, where containerd stops reading flags).
divide() {
	program=$1 lead='' config='' address=''
	for word; do
		is_containerd "$word" && program=$word && break
	done
	until quote "$1" && lead="$lead $quoted" && [ "$1" = "$program" ]; do shift; done
	shift
	while case ${1-} in --) false ;; -?*) ;; *) false ;; esac do
		case $1 in
		*=*) flag=${1%%=*} value=${1#*=} && shift ;;
		*) flag=$1 value=${2-} && shift $(($# > 1 ? 2 : 1)) ;;
		esac
		case $flag in
		-c | --c | -config | --config) config=$value && continue ;;
		-a | --a | -address | --address) address=$value ;;
		esac
		quote "$flag" "$value"
		lead="$lead $quoted"
	done
	quote "$@"
	rest=$quoted
}

# A script that does not hand its arguments on would start the daemon when asked for a dump.
takes_arguments() {
	[ "$(head -c 2 "$1" 2>/dev/null)" != '#!' ] || grep -q '\$[{1+"]*[@*]' "$1"
}

# Runs the node's containerd with more arguments. It is over too soon to need its garbage collected.
ask() {
	limit=''
	command -v timeout >/dev/null && limit='timeout 20'
	eval "GOGC=off $limit $lead \"\$@\"" </dev/null 2>"$run/errors"
}

last_error() {
	tail -n 1 "$run/errors"
}

# Sets `dump` to the node's effective configuration.
dump_own() {
	if [ -n "$config" ]; then set -- --config "$config"; fi
	if ! dump=$(ask "$@" config dump); then
		# containerd 1 has no dump without a file.
		[ -z "$config" ] && [ ! -e "$default_config" ] && dump=$(ask config default)
		return
	fi
	# Up to 2.0.5, a dump leaves out what the daemon carries over from schema 2. 2.1 added bin_dirs.
	case $dump in
	*" bin_dirs = "*) ;;
	"version = 3$newline"*) dump=$(ask "$@" config migrate) ;;
	esac
}

plan() {
	address=''
	[ $# -gt 0 ] || { own=containerd && fall_back "the unit's own command line cannot be found"; }
	if [ -e "$run/rejected" ]; then
		read -r reason <"$run/rejected"
		rm -f "$run/rejected"
		divide "$@"
		fall_back "$reason"
	fi
	defer_to_shell "$@"
	divide "$@"
	program=$(command -v "$program")
	takes_arguments "$program" || fall_back "$program does not pass its arguments to containerd"
	command -v awk >/dev/null || fall_back "the node has no awk"
	[ -z "$config" ] || [ -e "$config" ] || fall_back "$config does not exist"
	rm -f "$composed"
	(: >"$composed") || fall_back "$composed cannot be written"
	dump_own || fall_back "containerd cannot print the node's configuration" "$(last_error)"

	ctr=${program%/*}/ctr
	[ -x "$ctr" ] || ctr=$(command -v ctr)
	facts=$(printf '%s\n' "$dump" |
		CONFIG=${config:-$default_config} COMPOSED=$composed ADDRESS=$address CTR=$ctr \
			awk -f "$here/toml.awk" -f "$here/compose.awk" /usr/lib/nodegraft/v1/* 2>"$run/errors") ||
		fall_back "composing failed: $(last_error)"
	dump=$(ask --config "$composed" config dump) ||
		fall_back "containerd refuses the composed configuration" "$(last_error)"

	set -f
	IFS=$newline
	for fact in $facts; do
		case $fact in
		warning=*) warn "${fact#*=}" ;;
		handler=*)
			handler=${fact#*=}
			case $dump in
			*".runtimes.${handler%% *}]"*) ;;
			*) fall_back "containerd does not read the composed configuration" ;;
			esac
			;;
		esac
	done
	[ -s "$composed" ] || fall_back "composing gave an empty configuration"
	read_clock
	facts="config=$composed${newline}ctr=$ctr${newline}since=$now$newline$facts"
	save_state starting '' || fall_back "$run/state cannot be written"
	echo_exec "$lead --config $composed $rest"
}

# Has the next start, and that one alone, leave the composition out. A start job that is waiting
# becomes this restart, so whoever asked for it sees it succeed; a stop job is left alone.
reject() {
	printf '%s\n' "$1" >"$run/rejected" || return
	save_state rejected "$1"
	# The extra start must not use up the unit's limit, unless containerd fails without us too.
	[ -e "$run/fails-alone" ] || systemctl reset-failed "$unit"
	systemctl restart --no-block --job-mode=fail "$unit"
}

is_running() {
	kill -0 "${MAINPID:-0}" 2>/dev/null
}

# Fails if this start has left no state. Only a unit of Type=notify has had the time to.
await_state() {
	until load_state; do
		case $(systemctl show --property Type --property ExecStart "$unit") in
		*Type=notify*/nodegraft/composer/* | */nodegraft/composer/*Type=notify*) return 1 ;;
		'' | */nodegraft/composer/*) may_wait || return ;;
		*)
			facts='' reason="a drop-in of the node's sorts after nodegraft's and replaces ExecStart"
			warn "containerd runs without the extensions' handlers and settings: $reason"
			save_state fallback "$reason"
			return 1
			;;
		esac
	done
}

may_wait() {
	read_clock
	is_running && [ "$now" -lt "$deadline" ] && sleep 0.1
}

started() {
	read_clock
	deadline=$((now + probation))
	await_state || return 0
	[ "$status" = starting ] || return 0
	# Without ctr, the composition makes CRI a required plugin, and containerd exits if it fails.
	while [ -n "$ctr" ] && ! plugins=$("$ctr" --address "$address" --connect-timeout 1s --timeout 5s plugins ls 2>/dev/null); do
		may_wait && continue
		is_running || return 0
		warn "cannot ask containerd at $address whether CRI is up"
		break
	done
	if [ -n "${plugins-}" ] && ! printf '%s\n' "$plugins" | grep -Eq '^io\.containerd\.grpc\.v1 +cri .* ok *$'; then
		reject "CRI did not load with the composed configuration; containerd's log says why"
	else
		[ ! -e "$run/fails-alone" ] || rm -f "$run/fails-alone"
		save_state composed ''
	fi
}

stopped() {
	load_state && [ "${SERVICE_RESULT-}" != success ] || return 0
	# containerd can fail because it was told to stop while it was starting.
	case $(systemctl list-jobs --no-legend "$unit") in *" stop "* | *" restart "*) return ;; esac
	read_clock
	case $status:${EXIT_CODE-}:$((now - since < probation)) in
	starting:* | composed:exited:1) reject "containerd failed with the composed configuration; its log says why" ;;
	fallback:*) : >"$run/fails-alone" ;;
	esac
}

case $1 in
start)
	(umask 022 && mkdir -p "$run")
	[ -z "$own" ] || printf 'exec %s\n' "$own" >"$run/own-command"
	eval "plan $own"
	;;
plan) shift && quote "$@" && own=$quoted && plan "$@" ;;
started) started ;;
stopped) stopped ;;
esac
