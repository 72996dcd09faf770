# Beside an image, under a name that systemd passes over.
previous() {
	printf '%s\n' "${1%/*}/.${1##*/}.previous"
}

# What a run that was killed set aside is the last image known to work, and stays.
set_aside() {
	exists "$1" && ! exists "$(previous "$1")" || return 0
	if [ -h "$1" ]; then cp -P "$1" "$(previous "$1")"; else ln "$1" "$(previous "$1")"; fi
}

bring_back() {
	if exists "$(previous "$1")"; then mv -f "$(previous "$1")" "$1" 2>/dev/null; else withdraw "$1"; fi
	forget "$1"
}

withdraw() {
	! exists "$1" || rm -f "$1"
}

forget() {
	withdraw "$(previous "$1")"
}

is_settled() {
	! exists "$(previous "$1")"
}

# roll_back REASON
roll_back() {
	trap '' HUP INT TERM
	say "error: $1"
	rm -f "$partial"
	each_file bring_back
	[ -z "$adds_reload_unit" ] || remove_reload_unit
	if [ -z "$baking" ] && ! { merge && { [ -z "$restarted" ] || restart_runtime; }; }; then
		die $failed "the files are back, but the node could not be brought back to how it ran" "see journalctl -b"
	fi
	[ -n "$baking" ] || control_units start
	say "the node is as it was"
	exit $failed
}

begin_change() {
	partial=$extensions/.$name.raw.partial restarted='' was_wired=''
	! is_wired || was_wired=yes
	each_file set_aside || die $failed "cannot set the installed image aside"
	trap 'roll_back "interrupted"' HUP INT TERM
}

end_change() {
	trap - HUP INT TERM
	each_file forget
}

place() {
	make_folder "$extensions" && rm -f "$partial" && (umask 077 && cat <"$image" >"$partial") &&
		[ "$(sha256_of "$partial")" = "$sha256" ] && { sync "$partial" 2>/dev/null || sync; } &&
		{ ! is_installed || has_this_image || each_sidecar withdraw; } &&
		mv -f "$partial" "$extensions/$name.raw" &&
		{ has_root_hash || { echo "$root_hash" >"$partial" && mv -f "$partial" "$extensions/$name.roothash"; }; } &&
		withdraw "$root/etc/extensions/$name.raw" && withdraw "$root/run/extensions/$name.raw"
}

run_checks() {
	choose_architecture
	check_image
	check_system
	check_role
	check_signer
	check_ownership
	[ -x "$root/usr/bin/systemd-sysext" ] || [ -h "$root/usr/bin/systemd-sysext" ] || [ -x "$root/bin/systemd-sysext" ] ||
		die $unfit "this system has no systemd-sysext" "bake the files in with nodegraft node install --root DIR --copy"
	[ -n "$baking" ] || check_requirements $unfit
}

run_install() {
	run_checks
	! lacks_reload_unit || adds_reload_unit=yes
	if has_this_image && has_root_hash && each_file is_settled && [ -z "$adds_reload_unit" ] && { [ -n "$baking" ] || [ -z "$(fault)" ]; }; then
		echo "$title is installed already"
		return
	fi
	# After systemd-sysupdate, the image is in place and the old version is still merged.
	if ! has_this_image || ! is_this_version_merged; then check_no_pods; fi
	begin_change
	place || roll_back "cannot write $extensions/$name.raw"
	[ -z "$adds_reload_unit" ] || add_reload_unit || roll_back "cannot add $reload_unit"
	if [ -z "$baking" ]; then
		merge || roll_back "systemd cannot merge $title"
		is_merged || roll_back "systemd passed over $title"
		restart_runtime || roll_back "$runtime does not start with $title"
		why=$(fault)
		[ -z "$why" ] || roll_back "$title does not work: $why"
		control_units restart
		[ -n "$runtime" ] || ! is_wired || say "no container runtime is running: the handlers come with its next start"
		if [ -d /var/lib/dpkg ] || [ -d /var/lib/dnf ]; then
			say "/usr is read-only while extensions are merged, for the package manager too"
		fi
	fi
	end_change
	echo "$title is installed"
}

run_status() {
	is_installed || check_ownership
	is_installed || { echo "$name is not installed" && exit $absent; }
	choose_architecture
	has_this_image || { echo "another image of $name is installed" && exit $other_image; }
	if [ -z "$baking" ]; then
		runtime=${runtime:-${runtime_units%% *}}
		why=$(fault)
		[ -z "$why" ] || { echo "$title does not work: $why" && exit $failed; }
		check_requirements $failed
	fi
	echo "$title is installed${handlers:+, with the handlers $handlers}"
}

others_remain() {
	for other in "$root"/usr/lib/nodegraft/v1/* ${baking:+"$extensions"/*.raw "$root"/etc/extensions/*.raw}; do
		exists "$other" && [ "$other" != "$data" ] && return
	done
	return 1
}

run_remove() {
	check_ownership
	if ! is_installed && { [ -n "$baking" ] || ! is_merged; }; then
		echo "$name is not installed"
		return
	fi
	check_no_pods
	begin_change
	each_file withdraw || roll_back "cannot remove the image"
	if [ -z "$baking" ]; then
		control_units stop
		merge || roll_back "systemd cannot merge the other extensions"
		! is_merged || roll_back "$name is still merged"
		restart_runtime || roll_back "$runtime does not start without $name"
	fi
	end_change
	# What the provisioning files and `nodegraft node install` add.
	rm -f "$root/etc/kubernetes/node-feature-discovery/features.d/nodegraft-$name" \
		"$unit_folder/kubelet.service.d/90-nodegraft-$name.conf" "$root"/etc/rancher/*/config.yaml.d/"90-nodegraft-$name.yaml"
	for folder in "$root/var/lib/nodegraft/images/$name" "$root/opt/extensions/$name" "$root/etc/sysupdate.$name.d"; do
		rm -f "$folder/$name"[._]* && rmdir "$folder" 2>/dev/null
	done
	others_remain || remove_reload_unit
	[ -n "$baking" ] || systemctl daemon-reload
	echo "$name is removed"
}

runtime='' adds_reload_unit=''
if [ -z "$baking" ]; then
	[ -d /run/systemd/system ] || die $failed "systemd is not running here" "for an image that is being baked, use --root"
	[ "$(id -u)" = 0 ] || die $failed "only root can do this"
fi
# `nodegraft node` takes the same lock.
if command -v flock >/dev/null; then
	exec 9<"${root:-/}"
	flock -n 9 || { say "waiting for another installation" && flock 9; }
fi
[ -n "$baking" ] || find_runtime
case $mode in
check) run_checks && echo "$title suits this node" ;;
status) run_status ;;
remove) run_remove ;;
*) run_install ;;
esac
