// Package supervisor tests bin/catnap-supervisor from outside, with the simulated engine and
// GPU, and with the test as its operator. `make local-cluster` builds what it runs.
//
// To replay seeds of the property test, or to try others:
//
//	CATNAP_SEEDS=7,1234 go test -count=1 -v -run TestInvariantsHold ./test/supervisor
package supervisor
