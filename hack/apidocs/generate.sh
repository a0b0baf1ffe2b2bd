#!/usr/bin/env bash
# Writes docs/api.md from the comments in api/.
set -euo pipefail
cd "$(dirname "$0")/../.."

tool=bin/tools/crd-ref-docs-v0.3.0
[[ -x $tool ]] || hack/go-tool.sh $tool github.com/elastic/crd-ref-docs
$tool --source-path=api --config=hack/apidocs/config.yaml --templates-dir=hack/apidocs/templates \
	--renderer=markdown --output-path=docs/api.md --log-level=ERROR
