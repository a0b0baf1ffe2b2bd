#!/usr/bin/env bash
# Installs prometheus and promtool into DIR, unless they are there already. It needs no root.
#
#   install.sh DIR
set -euo pipefail

dir=$(realpath -m "${1:?usage: install.sh DIR}")
"$(dirname "$0")/../../hack/conda.sh" "$dir/conda" prometheus=2.34.0
ln -sf conda/bin/prometheus "$dir/prometheus"
[[ -x $dir/promtool ]] && exit

# conda-forge's build lacks promtool, and building it takes minutes. So it is the system's own,
# or the one that the system's release pins.
if promtool=$(type -P promtool); then
	ln -sf "$promtool" "$dir/promtool"
	exit
fi
if ! type -P apt-get >/dev/null; then
	echo "Found no promtool on the PATH, and no apt-get to fetch it with. It comes with every release of Prometheus." >&2
	exit 1
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial
apt=(-qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)")
apt-get "${apt[@]}" update
# Up to Debian 12, it has no package of its own.
apt-get "${apt[@]}" download promtool 2>/dev/null || apt-get "${apt[@]}" download prometheus
dpkg-deb --extract ./*.deb unpacked
mv unpacked/usr/bin/promtool "$dir/promtool"
