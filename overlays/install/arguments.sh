set -u
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin
export LC_ALL=C
umask 022

usage() {
	cat <<END
Installs the system extension $title on this node.

usage: install.sh [install] [IMAGE]   check, install, merge and confirm, or put back what was there
       install.sh check [IMAGE]       only the checks that come before any change
       install.sh status              whether this image is installed and works
       install.sh remove              undo the installation, of whatever version

IMAGE is the .raw file. Without it, the one that came with this script is used.

  --root DIR   change the files of an image that is being baked, and run nothing; DIR may be /
  --arch A     the architecture of DIR, where its programs do not tell
  --force      upgrade or remove although pods use the handlers

exit status:
  0  done; for status, this image is installed and works
  1  failed, and the node is as it was; for status, this image is installed and does not work
  2  wrong command line
  3  for status, the extension is not installed
  4  for status, another image of this name is installed
  5  the image is not for this node: its architecture, system, role, certificates or kernel
  6  pods use the handlers
END
}

failed=1 misused=2 absent=3 other_image=4 unfit=5 in_use=6

say() {
	printf 'install.sh: %s\n' "$*" >&2
}

# die STATUS MESSAGE [HINT]
die() {
	say "error: $2"
	[ $# -lt 3 ] || say "hint: $3"
	exit "$1"
}

mode='' image='' root='' baking='' arch='' force=''
while [ $# -gt 0 ]; do
	case $1 in
	--root=* | --arch=*)
		option=$1
		shift
		set -- "${option%%=*}" "${option#*=}" "$@"
		continue
		;;
	--root | --arch)
		[ -n "${2-}" ] || die $misused "$1 needs a value"
		if [ "$1" = --root ]; then root=$2 baking=yes; else arch=$2; fi
		shift
		;;
	--force) force=yes ;;
	-h | --help) usage && exit ;;
	-*) die $misused "there is no option $1" "see install.sh --help" ;;
	*)
		case $mode:$image:$1 in
		::install | ::check | ::status | ::remove) mode=$1 ;;
		::?* | install::?* | check::?*) image=$1 ;;
		*) die $misused "unexpected argument '$1'" "see install.sh --help" ;;
		esac
		;;
	esac
	shift
done
[ -z "$arch" ] || [ -n "$baking" ] || die $misused "--arch needs --root"
if [ -n "$baking" ]; then
	case $root in /*) ;; *) root=./$root ;; esac
	[ -d "$root" ] || die $failed "$root is not a folder"
	root=$(cd -P "$root" && pwd -P) || exit $failed
	root=${root%/}
fi
