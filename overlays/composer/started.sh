# shellcheck shell=sh
# The verb `started`, which runs once systemd takes containerd to be up.

# Pauses, or fails if the main process is gone or the clock has reached $1.
pause_before() {
	read_clock
	is_running && [ "$now" -lt "$1" ] && sleep 0.1
}

is_running() {
	[ -n "${MAINPID-}" ] && kill -0 "$MAINPID" 2>/dev/null
}

is_composing() {
	grep -qs /nodegraft/composer/ "/proc/${MAINPID-}/cmdline"
}

# A unit that does not notify gets here while the composer is still at work, or has yet to be run.
await_state() {
	read_clock
	begun=$now
	until load_state; do
		if is_composing; then patience=$((4 * answer_seconds)); else patience=3; fi
		pause_before $((begun + patience)) || break
	done
	load_state
}

# Makes sure that this start has a state. Fails if there is no more to do.
settle_missing_state() {
	if own_retry_is_prepared; then
		note_success
		record_own_retry
	elif ! composer_starts_the_unit; then
		is_retry=yes
		save_fallback "a drop-in of the node's masks nodegraft's, or sorts after it and replaces ExecStart"
	elif await_state; then
		return 0
	elif is_composing; then
		retry_own "composing did not finish"
	elif is_running; then
		# What runs may be the command line of an earlier start.
		retry_own "the unit's user or restrictions do not let the composer run, or write to $run"
	fi
	return 1
}

# Takes the socket from containerd's arguments, since a wrapper may have added the flag.
read_address_flag() {
	address_flag=$(tr '\0' '\n' <"/proc/${MAINPID-}/cmdline" |
		sed -En '/^--?a(ddress)?$/{N;s/\n/=/;}; s/^--?a(ddress)?=//p' | tail -n 1)
	address=${address_flag:-$address}
} 2>/dev/null

list_plugins() {
	"$ctr" --address "$address" --connect-timeout 1s --timeout 5s plugins ls "$@" 2>/dev/null
}

# Fails only if containerd says that CRI is not up.
cri_has_loaded() {
	read_clock
	deadline=$((now + 30))
	until plugins=$(list_plugins type==io.containerd.grpc.v1,id==cri); do
		read_address_flag
		pause_before $deadline && continue
		if is_running; then warn "cannot ask containerd at $address whether CRI is up"; fi
		return 0
	done
	case $plugins in *" cri "*" ok"*) ;; *) return 1 ;; esac
}

started() {
	load_state || settle_missing_state || return 0
	[ "$status" = starting ] || return 0
	# Without ctr, the composition makes CRI a required plugin, and containerd exits if it fails.
	if [ -n "$ctr" ] && ! cri_has_loaded; then
		retry_without_a_suspect "CRI did not load" "$(list_plugins --detailed 'type~=cri' id==cri | grep Message:)"
	elif ! is_running; then
		return 0
	elif has_several_suspects; then
		convict_last_suspect
		retry_composed "an extension that was left out gets another try"
	else
		note_success
		save_state composed ''
	fi
}
