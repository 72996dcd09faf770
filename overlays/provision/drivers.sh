# The NVIDIA and Neuron images of EKS install their drivers into /usr at the first boot, which a merge forbids.
driver_units='nvidia-kmod-load.service
neuron-package-install.service'

# On a running node this waits for those units. A baked image would be merged before they run.
check_driver_units() {
	for unit in $driver_units; do
		stands "$unit_directory/multi-user.target.wants/$unit" || continue
		if [ -z "$baking" ]; then
			await_driver_unit "$unit"
		elif ! is_waived blocks-drivers; then
			refuse blocks-drivers "$unit installs drivers into /usr at the first boot, when $title would have made that read-only" \
				"copy the files in with 'nodegraft node install --root DIR --copy'"
		fi
	done
}

await_driver_unit() {
	[ -z "$(property Job "$1")" ] || say note "waiting for $1, which writes to /usr"
	read_clock
	deadline=$((now + 1200))
	while [ -n "$(property Job "$1")" ]; do
		read_clock
		[ "$now" -lt $deadline ] || die $failed "$1 has not finished in 20 minutes" "see journalctl -u $1"
		sleep 1
	done
}
