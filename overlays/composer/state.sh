# shellcheck shell=sh
# The state file, and the journal. A list is a variable in which each item ends with a newline.

warn() {
	printf '<4>nodegraft: %s\n' "$1" >&2
}

# Sets `now` to the seconds since boot.
read_clock() {
	IFS=. read -r now _ </proc/uptime
}

make_run_directory() {
	[ -d "$run" ] || mkdir -m 755 "$run"
}

# Adds each item of the list $2 to `facts`, as a value of the key $1.
add_facts() {
	items=$2
	while [ -n "$items" ]; do
		facts=$facts$1=${items%%"$newline"*}$newline
		items=${items#*"$newline"}
	done
}

# Writes the state with the status $1 and the reason $2.
save_state() (
	umask 022
	add_facts address "${address:+$address$newline}"
	add_facts culprit "$culprits"
	add_facts suspect "$suspects"
	make_run_directory &&
		printf 'schema=1\ninvocation=%s\nstatus=%s\nreason=%s\n%skills=%s\n' \
			"${INVOCATION_ID-}" "$1" "${2%%"$newline"*}" "$facts" "$kills" >"$run/state.new" &&
		mv -f "$run/state.new" "$run/state"
)

# Forgets what is true of one start alone. `facts` lists the lines of the state that are written back as they are.
forget_start() {
	status='' reason='' address='' facts='' ctr='' since=0 is_retry=''
}

# Forgets what the failed starts before this one have shown.
forget_failures() {
	culprits='' suspects='' kills=0
}

# Reads the state, and fails unless this start of the unit wrote it.
# A start that asked for a retry hands on what it has found out.
load_state() {
	forget_start
	forget_failures
	invocation=''
	[ -r "$run/state" ] || return
	while IFS= read -r line; do
		read_state_line "${line%%=*}" "${line#*=}"
	done <"$run/state"
	[ "$invocation" != "${INVOCATION_ID-}" ] || return 0
	[ "$status" = rejected ] || forget_failures
	forget_start
	return 1
}

read_state_line() {
	case $1 in
	schema) ;;
	invocation) invocation=$2 ;;
	status) status=$2 ;;
	reason) reason=$2 ;;
	address) address=$2 ;;
	kills) kills=$2 ;;
	culprit) culprits=$culprits$2$newline ;;
	suspect) suspects=$suspects$2$newline ;;
	*) facts=$facts$1=$2$newline ;;
	esac
	case $1 in
	ctr) ctr=$2 ;;
	since) since=$2 ;;
	retry) is_retry=$2 ;;
	esac
}

# Records that containerd runs with the node's own command, for the reason $1.
# $2 is for the journal alone, because containerd's errors can quote its configuration.
save_fallback() {
	warn "containerd starts without the extensions' handlers and settings: $1${2:+: $2}"
	rm -f "$composed"
	read_clock
	status=fallback since=$now
	facts=since=$since$newline${is_retry:+retry=yes$newline}
	add_facts left_out "$culprits$suspects"
	save_state fallback "$1"
}
