// Command vllm is the simulated engine. It stands in for `vllm serve`.
package main

import (
	"os"

	"catnap.dev/catnap/test/sim/engine"
)

func main() {
	os.Exit(engine.Main(os.Args))
}
