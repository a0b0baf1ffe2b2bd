package convert

import (
	"cmp"
	"regexp"
	"strings"

	"catnap.dev/catnap/internal/vllm"
)

// idleFlags are retired flags that no release which Catnap runs needs.
var idleFlags = map[string]arity{
	"--disable-log-requests": noValue, "--enable-reasoning": noValue, "--use-v2-block-manager": noValue,
	"--disable-frontend-multiprocessing": noValue, "--disable-async-output-proc": noValue,
	"--swap-space": oneValue, "--num-scheduler-steps": oneValue, "--max-seq-len-to-capture": oneValue,
	"--max-context-len-to-capture": oneValue, "--preemption-mode": oneValue, "--device": oneValue,
}

// successors has the flag that took the place of each other retired flag.
var successors = map[string]string{
	"--task": "--runner or --convert", "--guided-decoding-backend": "--structured-outputs-config.backend",
	"--rope-scaling": "--hf-overrides", "--rope-theta": "--hf-overrides", "--override-pooler-config": "--pooler-config",
	"--speculative-model": "--speculative-config", "--num-speculative-tokens": "--speculative-config",
	"--cuda-graph-sizes": "--cudagraph-capture-sizes", "--disable-mm-preprocessor-cache": "--mm-processor-cache-gb=0",
	"--worker-use-ray": "--distributed-executor-backend",
}

// retiredVariables has the flag that took the place of each variable that vLLM no longer reads.
var retiredVariables = map[string]string{
	"VLLM_ATTENTION_BACKEND": "--attention-backend", "VLLM_ALL2ALL_BACKEND": "--all2all-backend", "VLLM_TORCH_PROFILER_DIR": "--profiler-config",
}

var secretFlag = regexp.MustCompile(`^--(api-key|hf-token)`)

// reviewRetired notes a flag that a newer release refuses, and reports whether it did.
func (c *conversion) reviewRetired(f flag) bool {
	name := f.name()
	_, isIdle := idleFlags[name] // Such a flag comes here only from a config file or a script's variable.
	switch values, _ := f.split(oneValue); {
	case c.retiredRank == Detail:
		return false
	case isIdle && !vllm.TakesFlag(name):
		c.note(c.retiredRank, name, "vLLM %s does not start with this flag; remove it", testedVersion)
	case successors[name] != "":
		c.note(c.retiredRank, name, "vLLM %s does not start with this flag; use %s in its place", testedVersion, successors[name])
	case name == "--limit-mm-per-prompt" && len(values) == 1 && strings.Contains(values[0].text, "="):
		c.note(c.retiredRank, name, `vLLM %s takes only JSON here, such as {"image": 2}`, testedVersion)
	case (name == "--quantization" || name == "-q" || name == "--load-format") && len(values) == 1 && values[0].text == "bitsandbytes":
		c.change(name, "vLLM %s no longer has bitsandbytes built in; see that the image has a plugin for it", testedVersion)
	default:
		return false
	}
	return true
}

// reviewSpelling notes a long flag that vLLM's parser would not know.
func (c *conversion) reviewSpelling(f flag) {
	name, _, _ := strings.Cut(f.name(), ".")
	switch behind := f[0].text[len(f.name()):]; {
	case !strings.HasPrefix(name, "--") || f[0].source != "":
	case strings.HasPrefix(behind, " ") && vllm.TakesFlag(name):
		c.stop(name, sharedArgument)
	case c.isTestedImage && (behind == "" || behind[0] == '=') && !vllm.TakesFlag(name):
		// A missing "=" may have joined a secret to its flag's name.
		c.stop(cmp.Or(secretFlag.FindString(name), name), "vLLM %s has no such flag, and does not start with it; check the spelling, or remove it", testedVersion)
	}
}
