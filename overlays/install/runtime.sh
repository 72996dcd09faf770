# The node's container runtime, and whether it has taken an extension up.

# property NAME UNIT
property() {
	systemctl show --property "$1" --value -- "$2"
}

# processes_named PATTERN: prints the directories in /proc. The kernel keeps 15 bytes of a name.
processes_named() (
	set +f
	grep -lsxE "$1" /proc/[0-9]*/comm | sed 's|/comm$||'
)

# kind_of_runtime MANIFEST-TABLE: prints a kind of the table `runtimes`.
kind_of_runtime() {
	case $(value_of base.runtime "$1"):$(value_of base.kubernetes "$1") in
	cri-o:*) echo crio ;;
	*:k3s | *:rke2 | *:k0s) value_of base.kubernetes "$1" ;;
	*) echo containerd ;;
	esac
}

# Prints UNIT<tab>STATE for each unit of a container runtime that the node has.
runtime_states() {
	# shellcheck disable=SC2046 # a list of units
	systemctl show --property Id,LoadState,ActiveState $(values_below '' "$runtime_units") |
		awk -F = '$1 == "Id" { id = $2 } $1 == "LoadState" { load = $2 } $1 == "ActiveState" { state = $2 }
			id && load && state { if (load == "loaded") print id "\t" state; id = load = state = "" }'
}

# find_runtime MANIFEST-TABLE
find_runtime() {
	find_runtime_of_kind "$(kind_of_runtime "$1")"
}

# find_runtime_of_kind KIND: sets `runtime` to the unit of that kind of runtime, if one runs, and
# `failed_runtime` to one that has failed.
find_runtime_of_kind() {
	runtime_kind=$1 unit_states=$(runtime_states) runtime='' failed_runtime=''
	for unit in $(below "$runtime_kind$tab" "$runtime_units"); do
		lookup "$unit" "$unit_states"
		# One that is still starting has read its configuration already.
		case $value in
		active | activating | reloading) runtime=${runtime:-$unit} ;;
		failed) failed_runtime=$unit ;;
		esac
	done
	look_at_runtime
}

# A node may run containerd beside any of the others, for Docker, so that one proves nothing.
check_runtime_kind() {
	wanted=$(below "$runtime_kind$tab" "$runtime_units") others='' rival='' has_wanted=''
	for pair in $unit_states; do
		unit=${pair%"$tab"*}
		if is_among "$unit" "$wanted"; then
			has_wanted=yes
		else
			others=$unit
			case $pair in containerd.service*) ;; *"$tab"activ*) rival=$unit ;; esac
		fi
	done
	[ -z "$runtime" ] || return 0
	[ -n "$has_wanted" ] || rival=${rival:-$others}
	[ -z "$rival" ] || die $unfit "$title is built for $(joined "$wanted" ' or '), and this node has $rival" \
		"set the recipe's base.kubernetes or base.runtime to what the node has"
}

# Sets what belongs to this start of the runtime. `state` is the composer's, as a table.
look_at_runtime() {
	invocation='' runtime_pid=0 kill_mode='' state='' socket='' cri_config='' cri_status='' containerd_version=''
	cri_error='no container runtime is running' cri_code=''
	[ -n "$runtime" ] || return 0
	shown=$(systemctl show --property InvocationID,MainPID,KillMode "$runtime" | sed "s/=/$tab/")
	lookup InvocationID "$shown" && invocation=$value
	lookup MainPID "$shown" && runtime_pid=$value
	lookup KillMode "$shown" && kill_mode=$value
	state=$(sed "s/=/$tab/" /run/nodegraft/state 2>/dev/null)
	lookup invocation "$state"
	[ "$value" = "$invocation" ] || state=''
	lookup address "$state"
	socket=${named_socket:-${value:-$(served_socket)}}
	lookup "$runtime_kind" "$runtime_sockets"
	socket=${socket:-$value}
	ask_status
	case $(readlink "/proc/$runtime_pid/exe") in
	*/containerd) [ -n "$containerd_version" ] || containerd_version=$("/proc/$runtime_pid/exe" --version | cut -d ' ' -f 3) ;;
	esac
}

# Waits until a start has settled and CRI answers, which it does once it has found its pods again.
await_runtime() {
	read_clock
	deadline=$((now + 120))
	while look_at_runtime; lookup status "$state"; read_clock; [ "$now" -lt $deadline ]; do
		case $value:$cri_code in
		starting:* | rejected:*) ;;
		*:0 | *:"$unimplemented" | *:"$cannot_ask") return ;;
		esac
		sleep 0.3
	done
}

# Restarts the runtime, and prints why that failed.
restart_runtime() {
	say note "restarting $runtime"
	# Earlier starts must not count against the unit's limit.
	systemctl reset-failed "$runtime" 2>/dev/null
	shielded systemctl restart "$runtime" >/dev/null 2>&1 && return
	echo "$runtime does not start: $(last_lines "$runtime")"
	return 1
}

# last_lines UNIT: prints the end of its log, from a new line.
last_lines() {
	journalctl --sync 2>/dev/null
	printf '\n'
	journalctl --quiet --boot --output cat --lines 200 --unit "$1" 2>&1 | grep -v ' level=\(info\|debug\) ' | tail -n 8 | cut -c -400 | sed 's/^/  /'
}

# extension_fault NAME: prints why the running runtime has not taken the merged extension up, or nothing.
extension_fault() {
	if [ "$runtime_kind" != containerd ]; then
		: # Only the composer says what it has applied.
	elif [ -z "$state" ]; then
		echo "containerd was started without it"
	elif lookup status "$state" && [ "$value" != composed ]; then
		echo "containerd runs without it: $(value_of reason "$state")"
	elif left_out=$(below "left_out$tab$1 " "$state") && [ -n "$left_out" ]; then
		echo "containerd runs without it, or a part of it: $(joined "$left_out" '; ')"
	elif ! is_among "extension$tab$1" "$state"; then
		echo "containerd was started before it was merged"
	fi
	case $cri_code in 0 | "$cannot_ask") ;; *) echo "$cri_error" ;; esac
}

# handler_fault HANDLER MANIFEST-TABLE: prints why the handler cannot work, or nothing.
handler_fault() (
	table=$(handler_in "$1" "$2")
	{
		unmet_needs "$table"
		for program in $(programs_of "$table"); do
			# Under k3s and the like, containerd is a child with programs of its own.
			case $runtime_kind:$program in containerd:* | *:/*) ;; *) continue ;; esac
			find_program "$program" >/dev/null || echo "cannot work: the program $program is missing"
		done
		lookup runtime_type "$table" && type=$value
		if lookup "containerd.runtimes.$1.runtimeType" "$cri_config"; then
			[ "$value" = "$type" ] || echo "has the type $value in $runtime, not $type"
		elif [ -n "$cri_config" ] && [ "$runtime_kind" != crio ]; then
			echo "is not among those of $runtime"
		elif [ -n "$state" ] && [ -z "$(below "handler$tab$1 " "$state")" ]; then
			echo "is not among those of $runtime"
		fi
		if is_among "requires.no_selinux_labels${tab}true" "$table" && [ -e /sys/fs/selinux/enforce ] &&
			is_among "enableSelinux${tab}true" "$cri_config"; then
			echo "refuses the SELinux labels that containerd gives pods: set containerd.enable_selinux to false in the recipe"
		fi
	} | sed "s/^/the handler $1 /"
)

# fault NAME MANIFEST-TABLE: prints all that is wrong with the merged extension, short of a proof.
fault() {
	units_fault "$1"
	image_faults "$1"
	containerd_fault "$1"
	[ -n "$runtime" ] && is_wired "$data_root/$1" || return 0
	why=$(extension_fault "$1")
	if [ -n "$why" ]; then
		printf '%s\n' "$why"
	else
		for handler in $(handlers_in "$2"); do handler_fault "$handler" "$2"; done
	fi
}
