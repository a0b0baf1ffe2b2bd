// Package chart tests what Catnap is installed from: the chart, the kustomize manifests and the
// archives of make dist. It uses real Helm and a real control plane, and runs with make test-chart.
package chart
