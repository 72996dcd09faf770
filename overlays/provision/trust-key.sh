# `install.sh trust-key FILE` has systemd-sysupdate trust an OpenPGP public key, beside those that it trusts already.
keyring_stem=/etc/systemd/import-pubring

# systemd reads only the first keyring that it finds. From version 258 on, it looks for `.pgp` first.
run_trust_key() {
	[ -s "${1-}" ] || die $misused "trust-key needs the file of a public key"
	keyring=$keyring_stem.gpg
	if [ -e $keyring_stem.pgp ] && [ "$(systemd_version)" -ge 258 ]; then keyring=$keyring_stem.pgp; fi
	draft=$keyring.nodegraft-new
	mkdir -p "${keyring%/*}"
	for trusted in "$keyring" /usr/lib/systemd/import-pubring.pgp /usr/lib/systemd/import-pubring.gpg /lib/systemd/import-pubring.gpg /dev/null; do
		[ ! -e "$trusted" ] || break
	done
	if cat "$trusted" >"$draft" && add_key "$1" "$draft" && flush "$draft" && mv -f "$draft" "$keyring"; then return; fi
	rm -f "$draft"
	die $failed "cannot add the key to $keyring"
}

# add_key KEY KEYRING
add_key() {
	# gpg makes a new keyring as a keybox, to which only gpg can add.
	if [ "$(bytes_at "$2" 8 4)" = 4b425866 ]; then
		gpg_home=$(mktemp -d) || return
		gpg --homedir "$gpg_home" --batch --quiet --no-autostart --no-default-keyring --keyring "$2" --import "$1"
		gpg_status=$?
		rm -rf "$gpg_home" "$2~"
		return $gpg_status
	fi
	case $(hex_of "$2") in *"$(hex_of "$1")"*) ;; *) cat "$1" >>"$2" ;; esac
}

hex_of() {
	od -An -v -tx1 "$1" | tr -d '\n'
}
