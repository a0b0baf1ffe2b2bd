#!/usr/bin/env bash
# Puts the programs of a real node in a folder. Debian's packages are unpacked there, not
# installed, so nothing changes on the host and no service starts.
#
#   install.sh DIR
set -euo pipefail

readonly conda_packages=(kubernetes-node=1.34.3 runc=1.4.1 libseccomp=2.6.0 coredns=1.8.4)
# These link to the host's libraries, so they come from the host's release.
readonly host_packages=(containernetworking-plugins iproute2 iptables)
# A claim's devices reach a container through CDI, which needs containerd 1.7. Debian 13 has that,
# and its build runs on Debian 12.
readonly containerd_release=trixie

dir=$(realpath -m "${1:?usage: install.sh DIR}")
"$(dirname "$0")/../../../hack/conda.sh" "$dir/conda" --no-deps "${conda_packages[@]}"

stamp=$dir/debian/.installed
wanted="${host_packages[*]} containerd/$containerd_release"
[[ -f $stamp && $(<"$stamp") == "$wanted" ]] && exit

echo "Unpacking from Debian: $wanted" >&2
work=$dir/apt
trap 'rm -rf "$work"' EXIT
rm -rf "$work" "$dir/debian"
mkdir -p "$work"/{lists,archives}/partial "$dir/debian"
cd "$work/archives"

private_apt() {
	apt-get -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o Dir::Cache::archives="$work/archives" \
		-o Debug::NoLocking=true -o APT::Sandbox::User=root -o Acquire::Retries=3 "$@"
}
private_apt -qq update
private_apt -qq install --download-only --reinstall --no-install-recommends "${host_packages[@]}" >/dev/null
# shellcheck disable=SC2016 # apt expands this.
mirror=$(private_apt indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $containerd_release main" >"$work/containerd.list"
for package in *.deb; do dpkg -x "$package" "$dir/debian"; done

only_containerd=(-qq -o Dir::Etc::SourceList="$work/containerd.list" -o Dir::Etc::SourceParts=-)
private_apt "${only_containerd[@]}" update
private_apt "${only_containerd[@]}" download containerd
dpkg -x containerd_*.deb "$dir/debian"

# The packages' own scripts would make these links.
for name in ip{,6}tables{,-save,-restore}; do ln -sf xtables-nft-multi "$dir/debian/usr/sbin/$name"; done
echo "$wanted" >"$stamp"
