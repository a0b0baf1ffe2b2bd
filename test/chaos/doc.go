// Package chaos sends traffic to a local cluster while it breaks that cluster's parts, and then
// judges the logs. Its tests need the build tag chaos, and run with `make test-chaos`.
package chaos
