#!/usr/bin/env bash
# Fails if `make generate` changes anything. It works in a tree with uncommitted changes too.
set -euo pipefail
cd "$(dirname "$0")/.."

fingerprint() { find api charts config docs/api.md -type f -print0 | sort -z | xargs -0 sha256sum; }

before=$(fingerprint)
make generate
if ! diff <(echo "$before") <(fingerprint); then
	echo "These generated files were out of date. make generate has rewritten them; commit the result." >&2
	exit 1
fi
