#!/usr/bin/env bash
# Runs a command beside a throwaway cluster of two real nodes, with KUBECONFIG, REGISTRY and
# kubectl set for it. Everything lives in namespaces with no route out, and ends with the command.
#
#   with-cluster.sh COMMAND...
set -euo pipefail
source "$(dirname "$0")/common.sh"

(($# > 0)) || die "usage: $0 COMMAND..."
"$here/check-host.sh"

mkdir -p "$scratch"
exec 9>"$scratch.lock"
flock --nonblock 9 || die "This checkout's cluster is already running."
"$here/install.sh" "$programs"
rm -rf "$logs"
mkdir "$logs"

cgroup=catnap-e2e-$(cksum <<<"$root" | cut -d' ' -f1)
remove_cgroups() {
	local parent
	for parent in $(hierarchies); do
		[[ ! -d $parent/$cgroup ]] || find "$parent/$cgroup" -depth -type d -delete || return
	done
}
end_cluster() {
	# The end of a namespace's first process is the end of all in it.
	kill -KILL "$hub" 2>/dev/null || true
	wait "$hub" 2>/dev/null || true
	await "the cluster's processes to end" remove_cgroups
}

libraries=$programs/debian/usr/lib/$(uname -m)-linux-gnu
export PATH=$root/bin/kubernetes:$programs/conda/bin:$PATH:$programs/debian/usr/bin:$programs/debian/bin
export LD_LIBRARY_PATH=$libraries XTABLES_LIBDIR=$libraries/xtables
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

isolate "$cgroup" "$here/hub.sh" "$@" <&0 &
hub=$!
trap end_cluster EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
wait "$hub"
