# The command line.

usage() {
	cat <<END
Installs the system extension $name on this node.

usage: install.sh [install] [IMAGE]   check, install and prove it, or put back what was there
       install.sh check [IMAGE]       only the checks that come before any change
       install.sh status [--probe]    whether this image is installed and works; --probe proves it again
       install.sh labels              print the labels that are true of the version that runs
       install.sh rollback            return to the version that the last upgrade replaced
       install.sh remove              undo the installation, of whatever version

IMAGE is the .raw file. Without it, the one that came with this script is used.

  --root DIR      change the files of an image that is being baked, and run nothing; DIR may be /
  --arch A        the architecture of DIR, where its programs do not tell
  --socket PATH   the container runtime's CRI socket, where it is not found
  --force         go on although running pods would suffer
  --allow CHECK   waive a check, or with CHECK=GLOB waive it for some paths; the checks are
                  $(joined "$check_names")

exit status:
  0  done; for status, this image is installed and works
  1  failed, and the node is as it was; for status, this image is installed and does not work
  2  wrong command line
  3  for status, the extension is not installed
  4  for status, another image of this name is installed
  5  the image is not for this node, or a named check refuses it
  6  running pods would suffer
END
}

# take_option OPTION VALUE
take_option() {
	[ -n "$2" ] || die $misused "$1 needs a value"
	case $1 in
	--root) root=$2 baking=yes ;;
	--arch) arch=$2 ;;
	--socket) named_socket=${2#unix://} ;;
	--allow)
		is_among "${2%%=*}" "$check_names" || die $misused "there is no check '${2%%=*}'" "the checks are $(joined "$check_names")"
		waivers=$waivers$2$newline
		;;
	esac
}

read_arguments() {
	mode='' image='' root='' baking='' arch='' named_socket='' waivers='' force='' probes=''
	while [ $# -gt 0 ]; do
		case $1 in
		--root=* | --arch=* | --socket=* | --allow=*) take_option "${1%%=*}" "${1#*=}" ;;
		--root | --arch | --socket | --allow) take_option "$1" "${2-}" && shift ;;
		--force) force=yes ;;
		--probe) probes=yes ;;
		-h | --help) usage && exit ;;
		-*) die $misused "there is no option $1" "see install.sh --help" ;;
		*)
			case $mode:$image:$1 in
			::install | ::check | ::status | ::rollback | ::remove | ::labels | ::prove-all | ::renew-labels) mode=$1 ;;
			::?* | install::?* | check::?*) image=$1 ;;
			*) die $misused "unexpected argument '$1'" "see install.sh --help" ;;
			esac
			;;
		esac
		shift
	done
	[ -z "$arch" ] || [ -n "$baking" ] || die $misused "--arch needs --root"
	[ -z "$probes" ] || [ "$mode" = status ] || die $misused "--probe goes with status"
	[ -z "$baking" ] || [ -z "$probes$named_socket" ] || die $misused "--probe and --socket need a running node, not --root"
	if [ -n "$baking" ]; then
		case $root in /*) ;; *) root=./$root ;; esac
		[ -d "$root" ] || die $failed "$root is not a directory"
		root=$(cd -P "$root" && pwd -P) || exit $failed
		root=${root%/}
	fi
}
