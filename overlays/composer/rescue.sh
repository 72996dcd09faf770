# shellcheck shell=sh
# The verb `rescue`, which runs in a unit of its own after each start job of containerd's.
# A unit's root, mounts, limits or environment can keep all of its commands from running the composer.

unit_property() {
	systemctl show --value --property "$1" "$unit"
}

load_state_of_unit() {
	INVOCATION_ID=$(unit_property InvocationID)
	load_state
}

# Fails for a containerd that was started before the extensions were merged.
composer_was_run() {
	case $(unit_property ExecStart) in *" pid=0 "*) return 1 ;; */nodegraft/composer/*) ;; *) return 1 ;; esac
}

rescue() {
	# All is well after nearly every start, and systemd's link for the journal shows that faster than systemctl.
	INVOCATION_ID=$(readlink "/run/systemd/units/invocation:$unit")
	if load_state && [ "$status" != rejected ]; then return 0; fi

	if load_state_of_unit; then
		# The unit's start limit can refuse a retry.
		if [ "$status" = rejected ] && ! has_job any && systemctl is-failed --quiet "$unit"; then abandon_retry; fi
		return 0
	fi
	# A unit that does not notify is active until its command has failed.
	if systemctl is-active --quiet "$unit"; then sleep 3; fi
	if has_job any || ! composer_was_run || load_state_of_unit; then return 0; fi

	reason="the unit's root, mounts, limits or environment keep the composer from running"
	case $(unit_property ActiveState) in
	inactive) ;;
	active) save_fallback "$reason" ;;
	*)
		prepare_own_retry "$reason" || return
		systemctl reset-failed "$unit"
		systemctl restart --job-mode=fail "$unit"
		if ! load_state_of_unit && own_retry_is_prepared; then record_own_retry; fi
		;;
	esac
}
