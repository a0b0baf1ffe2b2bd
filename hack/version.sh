#!/usr/bin/env bash
# Prints this source's version, which is valid both as SemVer and as an image's tag.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ -f VERSION ]]; then # Only the source archive has this file.
	cat VERSION
elif [[ ! -e .git ]] || ! commit=$(git describe --always --exclude '*' --abbrev=12 --dirty); then
	echo 0.0.0-dev
elif described=$(git describe --tags --match 'v[0-9]*.[0-9]*.[0-9]*' --dirty 2>/dev/null); then
	echo "${described#v}"
else
	echo "0.0.0-g$commit"
fi
