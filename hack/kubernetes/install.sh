#!/usr/bin/env bash
# Puts the local cluster's control plane and kubectl in a folder.
#
#   install.sh DIR
#
# They come from conda-forge where micromamba, mamba or conda is present.
# Otherwise, or with KUBERNETES_FROM_SOURCE=1, they are built from the Go
# module beside this script.
set -euo pipefail

readonly programs=(etcd kube-apiserver kube-controller-manager kube-scheduler kubectl)
readonly packages=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16)

if [[ $# -ne 1 ]]; then
  echo "usage: $0 DIR" >&2
  exit 2
fi
mkdir -p -- "$1"
dir=$(CDPATH='' cd -- "$1" && pwd)
module=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
staging=$dir/.staging
stamp=$dir/.installed
from_source=${KUBERNETES_FROM_SOURCE:-0}
conda_origin="conda-forge ${packages[*]}"
source_origin="source $(cksum <"$module/go.mod")"

is_installed() {
  local program
  for program in "${programs[@]}"; do
    [[ -x $dir/$program ]] || return 1
  done
  [[ -f $stamp ]] || return 1
  [[ $(<"$stamp") == "$source_origin" ]] || [[ $from_source == 0 && $(<"$stamp") == "$conda_origin" ]]
}

build() (
  echo "Building etcd and Kubernetes from source. This is slow (about 17 CPU-minutes), and happens once." >&2
  cd "$module"
  export CGO_ENABLED=0 GOWORK=off GOFLAGS=
  version=$(go list -m -f '{{.Version}}' k8s.io/kubernetes)
  IFS=. read -r major minor _ <<<"${version#v}"
  # Unstamped, the programs call themselves v0.0.0, which clients and Helm charts refuse.
  ldflags="-s -w"
  for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
    ldflags+=" -X $package.gitVersion=$version -X $package.gitMajor=$major -X $package.gitMinor=$minor"
  done
  go build -buildvcs=false -ldflags "$ldflags" -o "$staging/env/bin/" \
    k8s.io/kubernetes/cmd/{kube-apiserver,kube-controller-manager,kube-scheduler,kubectl}
  go build -buildvcs=false -ldflags "-s -w" -o "$staging/env/bin/etcd" go.etcd.io/etcd/server/v3
)

# Parallel runs take turns.
exec 9>"$dir/.lock"
flock 9
if is_installed; then
  exit 0
fi

trap 'rm -rf "$staging"' EXIT
# Without these, an interrupted download would fall through to the build.
trap 'exit 130' INT
trap 'exit 143' TERM
rm -rf "$staging"
mkdir "$staging"

if [[ $from_source == 0 ]] && "$module/../conda.sh" "$staging/env" --no-deps "${packages[@]}"; then
  origin=$conda_origin
else
  build
  origin=$source_origin
fi

# The stamp is absent while the set is mixed, so an interrupted run starts again.
rm -f "$stamp"
for program in "${programs[@]}"; do
  mv -f "$staging/env/bin/$program" "$dir/$program"
done
echo "$origin" >"$stamp"
