extensions=$root/var/lib/extensions
unit_folder=$root/etc/systemd/system
reload_unit=$unit_folder/nodegraft-reload.service
reload_link=$unit_folder/sysinit.target.wants/nodegraft-reload.service
data=$root/usr/lib/nodegraft/v1/$name
units_target=nodegraft-$name.target

# state KEY: what the composer recorded when containerd started.
state() {
	sed -n "s/^$1=//p" /run/nodegraft/state 2>/dev/null
}

exists() {
	[ -e "$1" ] || [ -h "$1" ]
}

# each_place COMMAND: runs it for each path at which systemd looks for the image, first to last.
each_place() {
	"$1" "$root/etc/extensions/$name.raw" && "$1" "$root/run/extensions/$name.raw" && "$1" "$extensions/$name.raw"
}

# each_file COMMAND: also for what systemd reads beside the image, which would not fit another.
each_file() {
	each_place "$1" && each_sidecar "$1"
}

each_sidecar() {
	for suffix in verity roothash roothash.p7s usrhash usrhash.p7s; do
		"$1" "$extensions/$name.$suffix" || return
	done
}

is_vacant() {
	installed=$1
	! exists "$1"
}

# Sets `installed` to the image that systemd would merge.
is_installed() {
	! each_place is_vacant
}

has_this_image() {
	is_installed || return
	case $(readlink "$installed") in /*) installed=$root$(readlink "$installed") ;; esac
	[ -f "$installed" ] && [ "$(sha256_of "$installed")" = "$sha256" ]
}

# Without it, systemd leaves an unsigned hash tree unused.
has_root_hash() {
	[ -z "$root_hash" ] || grep -qsx "$root_hash" "$extensions/$name.roothash"
}

is_merged() {
	grep -qsxF "$name" /usr/.systemd-sysext/extensions
}

is_this_version_merged() {
	is_merged && [ "$(os_release SYSEXT_VERSION_ID "/usr/lib/extension-release.d/extension-release.$name")" = "$version" ]
}

# Whether the merged version has anything to tell the runtime.
is_wired() {
	for file in "$data"/*; do
		[ -e "$file" ] && [ "$file" != "$data/manifest.json" ] && return
	done
	return 1
}

# Sets `runtime` to the unit that runs the node's containers, if one does.
find_runtime() {
	for runtime in $runtime_units; do
		# One that is still starting has read its configuration already.
		case $(systemctl is-active "$runtime") in active | activating | reloading) return ;; esac
	done
	runtime=''
}

# The unit has the node's image policy, and before systemd 257 it alone gets SELinux labels right.
merge() {
	if [ "$(systemctl show --property CanReload --value systemd-sysext.service)" = yes ] || [ -e /sys/fs/selinux/enforce ]; then
		systemctl reset-failed systemd-sysext.service 2>/dev/null
		systemctl reload-or-restart systemd-sysext.service || {
			journalctl --quiet --output cat --lines 8 --unit systemd-sysext.service >&2
			return 1
		}
		# The unit does nothing when there is no extension left.
		is_installed || ! is_merged || systemd-sysext refresh >&2
	else
		systemd-sysext refresh >&2
	fi && systemctl daemon-reload
}

restart_runtime() {
	[ -n "$runtime" ] && [ -n "$restarted$was_wired$(is_wired && echo yes)" ] || return 0
	restarted=yes
	systemctl reset-failed "$runtime"
	systemctl restart "$runtime"
}

# control_units VERB: for the units that the merged version starts.
control_units() {
	[ -e "/usr/lib/systemd/system/$units_target" ] || return 0
	sed -n 's/^Wants=//p' "/usr/lib/systemd/system/$units_target" | while read -r unit; do
		systemctl "$1" --no-block "$unit"
	done
}

# Prints why the extension does not work, or nothing.
fault() {
	if ! is_merged; then
		echo "systemd has not merged it"
	elif ! is_this_version_merged; then
		echo "another version is merged"
	elif is_wired && [ -n "$runtime" ]; then
		runtime_fault
	fi
}

runtime_fault() {
	if ! systemctl is-active --quiet "$runtime"; then
		echo "$runtime is not running"
	elif [ "$runtime" = containerd.service ]; then
		composer_fault
	else
		cri_fault
	fi
	printf '%s' "$programs" | while read -r program; do
		[ -x "$program" ] || echo "there is no program $program"
	done
}

composer_fault() {
	if [ "$(state invocation)" != "$(systemctl show --property InvocationID --value "$runtime")" ]; then
		echo "containerd was started without it"
	elif [ "$(state status)" != composed ]; then
		echo "containerd runs without it: $(state reason)"
	elif ! state extension | grep -qxF "$name"; then
		echo "containerd was started before it was merged"
	elif [ -n "$refuses_selinux" ] && [ -e /sys/fs/selinux/enforce ] && grep -q '^ *enable_selinux *= *true' "$(state config)"; then
		echo "containerd gives pods SELinux labels, which $refuses_selinux refuses: set containerd.enable_selinux to false"
	else
		for handler in $handlers; do
			state handler | grep -q "^$handler $name " || echo "containerd does not have its handler $handler"
		done
	fi
}

# A runtime that reads the handlers itself leaves no state, and only crictl can ask it.
cri_fault() {
	crictl=$(PATH=$PATH:/var/lib/rancher/rke2/bin && command -v crictl) || {
		say "there is no crictl to ask $runtime for its handlers"
		return
	}
	for pause in 0 1 2 4 8 16 32; do
		sleep $pause
		answer=$("$crictl" --runtime-endpoint "unix://$socket" info 2>/dev/null) || continue
		for handler in $handlers; do
			case $answer in
			*"\"$handler\": {"* | *"\"name\": \"$handler\""*) ;;
			*) echo "$runtime does not have the handler $handler" ;;
			esac
		done
		return
	done
	echo "$runtime does not answer at $socket"
}

# The unit both starts systemd-sysext and has an older systemd read the units that it merged.
lacks_reload_unit() {
	! exists "$reload_link" || return
	[ -z "$baking" ] || return 0
	[ "${systemd:-0}" -lt 255 ] || ! systemctl is-enabled --quiet systemd-sysext.service || return
	[ ! -w "$unit_folder" ] || return 0
	say "warning: $unit_folder is read-only, so this will not last past a reboot"
	return 1
}

# make_folder PATH: follows no link out of the root.
make_folder() {
	existing=$1
	until exists "$existing"; do existing=$(dirname "$existing"); done
	case $(cd -P "$existing" && pwd -P)/ in
	"$root"/*) mkdir -p "$1" ;;
	*) say "$existing leads out of ${root:-/}" && return 1 ;;
	esac
}

add_reload_unit() {
	make_folder "${reload_link%/*}" && rm -f "$reload_unit" && printf '%s' "$reload_unit_text" >"$reload_unit" &&
		ln -s "../${reload_unit##*/}" "$reload_link"
}

remove_reload_unit() {
	rm -f "$reload_link" "$reload_unit"
}
