# What a node needs in /etc to come up with its extensions.
unit_directory=/etc/systemd/system
reload_unit=$unit_directory/nodegraft-reload.service
reload_link=$unit_directory/sysinit.target.wants/nodegraft-reload.service
sysext_link=$unit_directory/sysinit.target.wants/systemd-sysext.service

is_enabled() {
	for units in $unit_directory /usr/lib/systemd/system /lib/systemd/system; do
		! stands "$units/sysinit.target.wants/$1" || return 0
	done
	return 1
}

# Prints the files that the next boot would lack. The reload unit starts systemd-sysext too, and
# Flatcar has a reload unit of its own.
missing_for_boot() {
	! is_enabled nodegraft-reload.service || return 0
	is_enabled systemd-sysext.service || echo $sysext_link
	[ "${systemd:-0}" -lt 255 ] && ! is_enabled ensure-sysext.service || return 0
	has $reload_unit || echo $reload_unit
	echo $reload_link
}

check_boot() {
	obstacles=$(
		resolve $unit_directory/systemd-sysext.service
		[ "$real" != /dev/null ] || echo "systemd-sysext.service is masked"
		for file in $(missing_for_boot); do
			can_change "$file" || echo "$file is missing, and its directory is read-only"
		done
	)
	[ -n "$obstacles" ] || return 0
	message="$title would not last past a reboot: $(joined "$obstacles" '; ')"
	is_waived lost-at-reboot || refuse lost-at-reboot "$message" "install it with --root where the node's image is made"
	say warning "$message"
}

prepare_boot() {
	units_have_changed=''
	for file in $(missing_for_boot); do
		can_change "$file" || continue
		case $file in
		"$sysext_link") add_link /usr/lib/systemd/system/systemd-sysext.service "$file" ;;
		"$reload_link") add_link $reload_unit "$file" ;;
		*) add_file "$file" "$reload_unit_text" ;;
		esac || return
		units_have_changed=yes
	done
	follow_runtime || say warning "Node Feature Discovery's file will not follow the runtime's starts"
	[ -n "$baking" ] || [ -z "$units_have_changed" ] || systemctl daemon-reload
}

# add_link TARGET PATH
add_link() {
	note_added "file$tab$2" && make_directories_above "$2" && locate "$2" && ln -sT "$1" "$root$real"
}

# add_file PATH TEXT
add_file() {
	note_added "file$tab$1" && write_file "$1" "$2"
}

# Whether an image of nodegraft's is merged or on disk.
has_own_image() {
	for data in $(list_directory $data_root); do
		! is_merged "${data##*/}" || return 0
	done
	for other in $(all_images); do
		! is_ours "${other#*"$tab"}" "${other%"$tab"*}" || return 0
	done
	return 1
}

# Deletes what the installer has added, and its journal last.
take_back_additions() {
	foreign=$(all_images | head -n 1) added=$(read_file $store/added)
	files=$(below "file$tab" "$added")
	# Provisioning files add the reload unit too, and leave no note.
	[ "${action-}" != remove ] || files=$files$newline$reload_link$newline$reload_unit
	case $baking:$files in :*nodegraft-labels.service*) systemctl stop nodegraft-labels.service 2>/dev/null ;; esac
	for file in $files; do
		if stands "$file" && ! can_change "$file"; then
			say note "$file stays, since its directory is read-only"
		elif [ "$file" = $sysext_link ] && [ -n "$foreign" ]; then
			say note "$file stays, since the extension ${foreign%"$tab"*} needs it"
		else
			delete "$file"
		fi
	done
	if [ -z "$baking" ]; then
		[ -z "$files" ] || systemctl daemon-reload
		[ -n "$(list_directory $data_root)" ] || rm -rf /run/nodegraft $proof_directory
	fi
	directories=$(below "directory$tab" "$added" | sort -r)
	for directory in $store/versions $store/images $directories; do prune "$directory"; done
	delete $store/added && delete $journal_file || return
	for directory in $store $directories; do prune "$directory"; done
}

mention_package_manager() {
	for manager in apt dnf yum zypper pacman; do
		has_program $manager || continue
		say note "/usr is read-only while an extension is merged, so $manager cannot change packages; an image made with 'nodegraft node install --root DIR --copy' has no such limit"
		return
	done
}
