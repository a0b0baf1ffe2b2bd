// Package monitoring tests the chart's alert rules and dashboard with a real Prometheus. Its tests
// have the build tag chart.
package monitoring
