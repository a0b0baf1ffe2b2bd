#!/usr/bin/env bash
# Lints the Python here, against the types of the vLLM installed in PREFIX.
set -euo pipefail

prefix=$(realpath -m "${1:?usage: lint.sh PREFIX}")
cd "$(dirname "$0")"

./install.sh "$prefix"
"$prefix/bin/ruff" check --no-cache
"$prefix/bin/ruff" format --no-cache --check
"$prefix/bin/mypy" --cache-dir "$prefix/cache/mypy"
