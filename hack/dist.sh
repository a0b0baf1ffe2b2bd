#!/usr/bin/env bash
# Packs a release's source, programs and chart into DIR, beside its image, and lists their checksums.
#
#   dist.sh VERSION PROGRAMS DIR
set -euo pipefail
cd "$(dirname "$0")/.."

usage="usage: dist.sh VERSION PROGRAMS DIR"
version=${1:?$usage} programs=${2:?$usage} dir=${3:?$usage}
name=catnap-$version
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT

# The same files give the same archive, whoever packs them and when.
pack() {
	tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX \
		--directory="$staging" "$1" | gzip --no-name >"$dir/$1.tar.gz"
}

source_files() {
	if [[ -e .git ]]; then
		git ls-files --others --exclude-standard | sed 's/^/Not tracked, so not in the source archive: /' >&2
		git ls-files -z
	else
		find . \( -path ./bin -o -path ./.local -o -name __pycache__ -o -name '.*_cache' \) -prune -o ! -type d -print0
	fi
}

bin/helm/bin/helm package charts/catnap --version="$version" --app-version="$version" --destination="$dir"

mkdir "$staging/$name-source"
source_files | xargs -0 cp --parents --no-dereference --target-directory="$staging/$name-source" --
echo "$version" >"$staging/$name-source/VERSION"
pack "$name-source"

platform=$(go env GOOS)-$(go env GOARCH)
cp -R "$programs" "$staging/$name-$platform"
# kubectl completes a plugin's arguments through a program of this name.
ln -s kubectl-catnap "$staging/$name-$platform/kubectl_complete-catnap"
pack "$name-$platform"

cd "$dir"
sha256sum "$name"{.tgz,-image.tar,-source.tar.gz,"-$platform.tar.gz"} | tee "$name.sha256"
