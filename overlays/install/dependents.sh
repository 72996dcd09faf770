# Units that require one of the extension's. systemd stops them along with it, and does not start them again.

# Prints those that are active, such as a containerd that requires a snapshotter, and a kubelet that requires containerd.
dependent_units() (
	known=$(units_of "$name" | grep -vxF -e "$(values_below '' "$runtime_units")")
	found=$known
	while [ -n "$found" ]; do
		# shellcheck disable=SC2086 # a list of units
		found=$(systemctl show --value --property RequiredBy,RequisiteOf,BoundBy,ConsistsOf,PropagatesStopTo -- $found |
			tr ' ' '\n' | sed '/^"/{s/"//g; s/\\\\/\\/g;}' | sort -u | grep -vxF -e '' -e "$known")
		known=$known$newline$found
		for unit in $found; do
			! systemctl is-active --quiet -- "$unit" || printf '%s\n' "$unit"
		done
	done
)

# Starts those that the journal names, unless they have gone with the old version. Prints why one does not start.
start_dependents() {
	for unit in $(below "dependent$tab" "$journal"); do
		[ "$(property LoadState "$unit")" = loaded ] || continue
		said=$(systemctl start -- "$unit" 2>&1) && continue
		message="$unit depends on a unit of $name, and does not start again: $said"
		if [ -n "$force" ]; then say warning "$message"; else printf '%s\n' "$message"; fi
	done
}
