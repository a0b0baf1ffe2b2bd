#!/usr/bin/env bash
# Installs pinned programs from conda-forge into PREFIX/bin, unless they are there already.
#
#   conda.sh PREFIX [--no-deps] PACKAGE=VERSION...
set -euo pipefail

prefix=$(realpath -m "${1:?usage: conda.sh PREFIX [--no-deps] PACKAGE=VERSION...}")
shift
stamp=$prefix/.installed

# Parallel runs take turns.
mkdir -p "$(dirname "$prefix")"
exec 9>"$prefix.lock"
flock 9
[[ -f $stamp && $(<"$stamp") == "$*" ]] && exit

if ! conda=$(type -P micromamba || type -P mamba || type -P conda); then
	echo "Found none of micromamba, mamba and conda, to install: ${*#--no-deps}" >&2
	exit 1
fi
echo "Installing from conda-forge: ${*#--no-deps}" >&2
# A private cache works for a user who cannot write to the shared one.
cache=$prefix.cache
trap 'rm -rf "$cache"' EXIT
rm -rf "$prefix"
MAMBA_ROOT_PREFIX=$cache/mamba CONDA_PKGS_DIRS=$cache/packages CONDA_REGISTER_ENVS=false \
	"$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
echo "$*" >"$stamp"
