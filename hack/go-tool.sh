#!/usr/bin/env bash
# Builds a Go program at the version that ends its file's name.
#
#   go-tool.sh DIR/NAME-VERSION PACKAGE
set -euo pipefail

file=$(realpath -m "${1:?usage: go-tool.sh DIR/NAME-VERSION PACKAGE}")
GOBIN=$file.build go install "$2@v${file##*-v}"
mv "$file.build"/* "$file"
rmdir "$file.build"
