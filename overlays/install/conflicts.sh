# What the image would take from this node, which a build could not know. `--allow` waives these by name.

# is_waived CHECK [PATH]
is_waived() {
	for waiver in $waivers; do
		# shellcheck disable=SC2254 # the waiver is a glob
		case $1 in "$waiver") return ;; "${waiver%%=*}") case ${2-} in ${waiver#*=}) return ;; esac ;; esac
	done
	return 1
}

# refuse CHECK FINDINGS HINT: does nothing if the list of findings is empty.
refuse() {
	[ -n "$2" ] || return 0
	say check "$1"
	die $unfit "$(joined "$(printf '%s\n' "$2" | awk 'NR <= 10; END { if (NR > 10) print "and " NR - 10 " more" }')" '; ')" \
		"$3, or waive the check with --allow $1"
}

# check_builder HINT
check_builder() {
	refuse foreign-extension "$(
		for place in $places; do
			is_waived foreign-extension "$place" || is_ours "$place" "$name" ||
				echo "nodegraft did not build $place, as far as it can tell"
		done
		[ -n "$places" ] || ! is_merged "$name" || has "$data_root/$name/manifest.json" || is_waived foreign-extension ||
			echo "another builder's extension $name is merged"
	)" "$1"
}

# hidden_by KIND DETAIL PATH: prints what the node has at the path, if the image's entry would hide it.
hidden_by() {
	if [ "$1" = directory ]; then
		if [ -h "$root$3" ]; then echo link; elif [ ! -d "$root$3" ]; then echo file; fi
	elif [ "$1" = link ]; then
		case $2 in /*) resolve "$2" ;; *) resolve "${3%/*}/$2" ;; esac
		target=$real
		resolve "$3"
		[ -h "$root$3" ] && [ "$real" = "$target" ] || echo file
	else
		resolve "$3"
		if [ -d "$root$real" ]; then
			echo directory
		elif [ ! -f "$root$real" ] || [ "$(sha256_of "$root$real")" != "$2" ]; then
			echo file
		fi
	fi
}

# Prints PATH<tab>WHAT for each thing of the node's that the image hides, unless the recipe meant it to.
hidden_files() {
	# systemd follows a link at the top of a hierarchy.
	resolve /usr && usr=$real
	resolve /opt && opt=$real
	passed=//
	printf '%s\n' "$contents" | while IFS=$tab read -r kind detail path; do
		case $path in
		"$passed"/*) continue ;;
		/usr/*) own=$usr${path#/usr} ;;
		/opt/*) own=$opt${path#/opt} ;;
		*) continue ;;
		esac
		if [ ! -e "$root$own" ] && [ ! -h "$root$own" ]; then
			passed=$path
		elif [ "$kind" != directory ] || [ -h "$root$own" ] || [ ! -d "$root$own" ]; then
			passed=$path
			# The version that is merged has put it there.
			[ -z "$is_old_mounted" ] || { [ ! -e "$work/old$path" ] && [ ! -h "$work/old$path" ]; } || continue
			[ "$detail" != meant ] || continue
			what=$(hidden_by "$kind" "$detail" "$own")
			[ -z "$what" ] || printf '%s\t%s\n' "$path" "$what"
		fi
	done
}

check_files() {
	is_old_mounted=''
	if is_merged "$name" && [ -n "$installed" ]; then
		if [ -d "$installed" ]; then
			mkdir -p $work/old && mount --bind "$installed" $work/old
		else
			mount_image "$installed" $work/old
		fi 2>/dev/null && is_old_mounted=yes
	fi
	hidden=$(hidden_files)
	[ -z "$is_old_mounted" ] || unmount $work/old
	refuse shadows-base-file "$(for finding in $hidden; do
		is_waived shadows-base-file "${finding%"$tab"*}" || echo "$title would hide the node's own ${finding#*"$tab"} ${finding%"$tab"*}"
	done)" "leave that out of the image; if it is meant, add 'allow: [shadows-base-file]' to the recipe"
}

# Prints the mount points of the node, or of a root's fstab.
mount_points() {
	if [ -n "$baking" ]; then
		read_file /etc/fstab | awk '$1 !~ /^#/ && $4 !~ /(^|,)noauto(,|$)/ { print $2 }'
	else
		awk '{ print $5 }' /proc/self/mountinfo
	fi | sed 's/\\040/ /g; s|/*$||' | sort -u
}

# Before version 256, systemd mounts the merge over whatever is mounted below /usr. Later versions
# keep such a mount on top, where it hides the image's files.
check_mounts() {
	refuse hides-mount "$(for point in $(mount_points); do
		case $point in
		*/.systemd-sysext*) continue ;;
		/usr/*) ;;
		/opt/*) case $contents in *"$tab/opt/"*) ;; *) continue ;; esac ;;
		*) continue ;;
		esac
		! is_waived hides-mount "$point" || continue
		[ -n "$baking" ] || mountpoint -q "$point" || continue
		if [ "${systemd:-0}" -lt 256 ]; then
			echo "merging $title would hide the file system that is mounted on $point"
		else
			case $contents in *"$tab$point/"*) echo "the file system that is mounted on $point would hide files of $title" ;; esac
		fi
	done)" "mount it elsewhere"
}

# meaning_of HANDLER MANIFEST-TABLE: prints what decides how the handler runs a pod.
meaning_of() {
	handler_in "$1" "$2" | grep -E "^(runtime_type|shim|binary)$tab|^(flags|options|containerd)\."
}

# Prints the handlers that another extension, merged or not, defines in another way.
handlers_of_others() {
	for other in $(all_images; for data in $(list_directory $data_root); do printf '%s\t\n' "${data##*/}"; done); do
		place=${other#*"$tab"} other=${other%"$tab"*}
		[ "$other" != "$name" ] || continue
		theirs=$(if [ -n "$place" ]; then manifest_in "$place" "$other"; else active_manifest "$other"; fi | read_manifest)
		for handler in $(handlers_in "$theirs"); do
			! is_among "$handler" "$1" || [ "$(meaning_of "$handler" "$theirs")" = "$(meaning_of "$handler" "$manifest")" ] ||
				echo "the extension $other has another handler named $handler"
		done
	done | sort -u
}

# Prints the names that `title` is about to take over from the node's own configuration.
replaced_handlers() {
	for handler in $(handlers_in "$manifest"); do
		! lookup "containerd.runtimes.$handler.runtimeType" "$cri_config" ||
			is_among "$handler" "$(for data in $(list_directory $data_root); do
				handlers_in "$(active_manifest "${data##*/}" | read_manifest)"
			done)" || echo "$handler"
	done
}

# Sets `replaced`, and `config_before` for `mention_lost_settings`.
check_handlers() {
	names=$(handlers_in "$manifest") replaced=$(replaced_handlers) config_before=$cri_config
	[ -n "$names" ] && ! is_waived handler-conflict || return 0
	refuse handler-conflict "$(
		handlers_of_others "$names"
		for handler in $replaced; do
			own=$(value_of "containerd.runtimes.$handler.runtimeType" "$cri_config")
			ours=$(value_of runtime_type "$(handler_in "$handler" "$manifest")")
			[ "$own" = "$ours" ] || echo "the node's own handler $handler is of the type $own, and that of $title is $ours"
		done
	)" "give the handler another name"
}

# Names the keys alone, since a value may be a secret.
mention_lost_settings() {
	for handler in $replaced; do
		kept=$(below "containerd.runtimes.$handler." "$cri_config")
		lost=$(for setting in $(below "containerd.runtimes.$handler." "$config_before"); do
			case ${setting#*"$tab"} in '' | false | 0 | '{}' | '[]') continue ;; esac
			is_among "$setting" "$kept" || printf '%s\n' "${setting%%"$tab"*}"
		done | sed 's/\.[0-9]*$//; /^options\./!{ s/\([a-z]\)\([A-Z]\)/\1_\2/g; y/ABCDEFGHIJKLMNOPQRSTUVWXYZ/abcdefghijklmnopqrstuvwxyz/; }' | sort -u)
		[ -z "$lost" ] || say warning "$title replaces the node's own handler $handler, which loses its settings $(joined "$lost")"
	done
}
