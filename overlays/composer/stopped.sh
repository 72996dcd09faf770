# shellcheck shell=sh
# The verb `stopped`, which judges how a start of containerd ended.

# A daemon that exits by itself within this many seconds is taken to have died of how it was started.
probation=30
# So many kills in a row are taken for the work of a limit of the unit's, and not of a person.
most_kills=3

# A wrapper that waits for containerd reports a signal as 128 plus its number.
was_killed() {
	case ${SERVICE_RESULT-}:${EXIT_CODE-}:${EXIT_STATUS-} in
	signal:killed:KILL | protocol:killed:* | exit-code:exited:137) ;;
	*) return 1 ;;
	esac
}

exited_early() {
	read_clock
	[ "${EXIT_CODE-}" = exited ] && [ $((now - since)) -lt "$probation" ] && ! was_killed
}

# The command of a unit that forks is no main process, so its failure has no EXIT_CODE.
failed_to_come_up() {
	case ${SERVICE_RESULT-}:${EXIT_CODE-} in timeout:* | protocol:* | exit-code:) ;; *) exited_early ;; esac
}

last_complaint() {
	journalctl --sync
	journalctl --quiet --output cat --lines 200 "_SYSTEMD_INVOCATION_ID=${INVOCATION_ID-}" |
		grep -E '^containerd: |level"?[=:]"?fatal|failed to load plugin.*cri'
} 2>/dev/null

# Handles a start that ended before containerd was seen to be up.
retry_unfinished_start() {
	if was_killed && [ $((kills += 1)) -lt "$most_kills" ]; then
		retry_composed "containerd was killed while it started"
	elif [ "$status:${SERVICE_RESULT-}" = starting:exit-code ] && [ "${EXIT_STATUS:-0}" != 0 ]; then
		retry_without_a_suspect "containerd failed" "$(last_complaint)"
	elif [ "${SERVICE_RESULT-}" = timeout ]; then
		retry_own "the start timed out with the composer; raise the unit's TimeoutStartSec"
	elif [ "$status" = starting ]; then
		retry_own "the unit failed with the composed configuration (${SERVICE_RESULT-}); its log says why"
	else
		retry_own "the composer cannot run in this unit (${SERVICE_RESULT-}, status ${EXIT_STATUS-}); see its restrictions and limits"
	fi
}

# The command of a fallback is only the composer's reading of the unit, and starts late. systemd's own may do better.
judge_fallback() {
	failed_to_come_up || return 0
	if [ -n "$is_retry" ]; then true >"$fails_alone"; else retry_own "$reason"; fi
}

stopped() {
	if ! load_state; then
		end_open_question
		if own_retry_is_prepared; then record_own_retry; fi
	fi
	if [ "$status" = rejected ]; then
		end_open_question
		if has_job stop; then abandon_retry; fi
		return 0
	fi
	[ "${SERVICE_RESULT-}" != success ] || return 0
	# containerd can fail because it was told to stop while it was starting.
	if has_job stop || has_job restart; then return 0; fi

	case $status in
	fallback) judge_fallback ;;
	composed) if exited_early; then retry_without_a_suspect "containerd failed" "$(last_complaint)"; fi ;;
	starting) retry_unfinished_start ;;
	# With no main process, it was an ExecStartPre= or a condition of the node's that failed.
	'') if [ -n "${EXIT_CODE-}${MAINPID-}" ] && composer_starts_the_unit; then retry_unfinished_start; fi ;;
	esac
}
