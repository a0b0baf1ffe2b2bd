#!/usr/bin/env bash
# Copies the CRDs and the RBAC rules from config/ into the chart, whose templates read them.
set -euo pipefail
cd "$(dirname "$0")/.."

to=charts/catnap/generated
rm -rf "$to"
mkdir -p "$to/crds" "$to/rbac"
cp config/crd/bases/*.yaml "$to/crds/"
cp config/rbac/operator/role.yaml "$to/rbac/operator.yaml"
cp config/rbac/gateway/role.yaml "$to/rbac/gateway.yaml"
cp config/rbac/users.yaml "$to/rbac/users.yaml"
