# shellcheck shell=sh
# Runs the node's command line with more arguments, to ask containerd a question.
# The command may be any wrapper, so whatever it leaves running is ended.

answer_seconds=20

# ask FILE ARGUMENT...: runs `lead` with the arguments. Its answer goes to the file, and its errors to $run/errors.
# A pipe would not do, because a wrapper's background job could hold it open for ever.
ask() {
	read_clock
	too_late=$((now + answer_seconds))
	ask_once "$@"
	read_clock
	# A SIGKILL that is not the time limit's says nothing about the question.
	if [ "$outcome" = 137 ] && [ "$now" -lt $too_late ]; then ask_once "$@"; fi
	return "$outcome"
}

# Sets `outcome` to the command's exit status.
ask_once() {
	answer_file=$1
	shift
	quote "$@"
	set -- "$lead $quoted"
	if command -v timeout >/dev/null; then set -- "timeout -s KILL $answer_seconds $1"; fi
	(
		unset LC_ALL
		eval "$restore_unit_environment"
		unset NOTIFY_SOCKET
		# containerd is done too soon to need its garbage collected.
		export GOGC=off NODEGRAFT_ASKS="${INVOCATION_ID-}"
		PATH=$PATH:/usr/bin:/bin
		eval "exec $1"
	) </dev/null >"$answer_file" 2>"$run/errors" &
	asked=$!
	echo $asked >"$run/asked"
	wait $asked 2>/dev/null
	outcome=$?
	end_group $asked
	exit_if_abandoned
}

# Under KillMode=process the composer outlives a start that has ended, and must not disturb the next one.
exit_if_abandoned() {
	kill -0 "${SYSTEMD_EXEC_PID:-$$}" 2>/dev/null || exit
}

# `timeout` leads a process group of its own.
end_group() {
	kill -KILL "-$1" 2>/dev/null
}

last_error() {
	tail -n 1 "$run/errors"
}

# Ends the daemons that a wrapper started instead of answering. Shims that they started belong to pods, and stay.
end_stray_daemons() {
	# A daemon that has just been forked does not have its name yet.
	sleep 0.5
	grep -ls "NODEGRAFT_ASKS=$INVOCATION_ID" /proc/[0-9]*/environ | while IFS=/ read -r _ _ process _; do
		read -r process_name <"/proc/$process/comm" || continue
		case $process_name in
		containerd-shim*) ;;
		containerd*) kill -KILL "$process" ;;
		esac
	done 2>/dev/null
}

# Ends a question that was still open when its start ended.
end_open_question() {
	[ -r "$run/asked" ] && read -r asked <"$run/asked" || return 0
	grep -qs "NODEGRAFT_ASKS=$INVOCATION_ID" "/proc/$asked/environ" || return 0
	end_group "$asked" || kill -KILL "$asked"
	end_stray_daemons
}
