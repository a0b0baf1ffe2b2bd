package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"catnap.dev/catnap/internal/stats"
	"catnap.dev/catnap/test/localcluster"
	"catnap.dev/catnap/test/sim/engine"
)

const (
	runnerRounds = 3
	// runnerModel's tokenizer comes with bin/vllm-env. vllm bench serve needs one.
	runnerModel    = "HuggingFaceTB/SmolLM2-135M-Instruct"
	runnerDelays   = `{"firstTokenDelay":"400ms","tokenDelay":"10ms"}`
	runnerRequests = 200
	runnerRate     = "16"
)

// runnerRoute is a route, as each generator names it.
type runnerRoute struct{ flag, backend, path string }

var runnerRoutes = []runnerRoute{{"completions", "openai", "/v1/completions"}, {"chat", "openai-chat", "/v1/chat/completions"}}

var runnerSection = section{
	name: "runner", measure: measureRunner,
	simulated: "The engine that the load generators measure: 400 ms to the first token, and 10 ms for each further one.",
}

// servingRun is one generator's turn. Both write the keys of vllm bench serve.
type servingRun struct {
	Completed  int     `json:"completed"`
	Tokens     float64 `json:"total_output_tokens"`
	TTFT       float64 `json:"median_ttft_ms"`
	TPOT       float64 `json:"median_tpot_ms"`
	Throughput float64 `json:"output_throughput"`
	// The CPU seconds that went into making prompts, and into sending, reading and summing up.
	// Ours makes each prompt as it sends it, so it has only the second.
	preparing, serving float64
}

func measureRunner(ctx context.Context, r *rig) ([]figure, error) {
	root, err := localcluster.FindRoot(".")
	if err != nil {
		return nil, err
	}
	bin := filepath.Join(root, "bin")
	vllm := filepath.Join(bin, "vllm-env", "bin", "vllm-on-cpu")
	if _, err := os.Stat(vllm); err != nil {
		return nil, fmt.Errorf("vLLM is not installed (run `test/vllm/install.sh bin/vllm-env`): %w", err)
	}
	address, _, err := r.startServer(ctx, func(address string) ([]string, error) {
		host, port, err := net.SplitHostPort(address)
		return []string{"env", engine.BehaviourEnv + "=" + runnerDelays,
			filepath.Join(bin, "sim", "vllm"), "serve", runnerModel, "--host", host, "--port", port}, err
	})
	if err != nil {
		return nil, err
	}
	var figures []figure
	for _, route := range runnerRoutes {
		ours, theirs, err := takeRunnerTurns([2]func() (servingRun, error){
			func() (servingRun, error) {
				return runCatnapBench(ctx, filepath.Join(bin, "catnap"), "http://"+address, route)
			},
			func() (servingRun, error) { return runVLLMBench(ctx, vllm, "http://"+address, route, r.dir) },
		})
		if err != nil {
			return nil, err
		}
		figures = append(figures, runnerFigures(route.flag, ours, theirs)...)
	}
	return figures, nil
}

func takeRunnerTurns(generators [2]func() (servingRun, error)) (ours, theirs []servingRun, _ error) {
	var runs [2][]servingRun
	for round := range runnerRounds {
		for turn := range generators {
			i := (round + turn) % len(generators)
			run, err := generators[i]()
			if err != nil {
				return nil, nil, err
			}
			runs[i] = append(runs[i], run)
		}
	}
	return runs[0], runs[1], nil
}

// generatorCommand leaves both with their default lengths, which are the same. Arrivals are
// even, since the two cannot draw the same random gaps.
func generatorCommand(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, append(args, "--model", runnerModel, "--burstiness", "inf")...)
	command.Stderr = new(bytes.Buffer)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

// runCatnapBench is charged for its whole process, less one that only starts.
func runCatnapBench(ctx context.Context, program, url string, route runnerRoute) (servingRun, error) {
	command := generatorCommand(ctx, program, "bench", "--url", url, "--route", route.flag,
		"--requests", strconv.Itoa(runnerRequests), "--rates", runnerRate, "--output", "vllm-json")
	result, err := command.Output()
	if err != nil {
		return servingRun{}, fmt.Errorf("catnap bench: %w\n%s", err, command.Stderr)
	}
	idle := exec.CommandContext(ctx, program, "bench", "--help")
	if err := idle.Run(); err != nil {
		return servingRun{}, err
	}
	run, err := parseServingRun(result)
	run.serving = cpuSeconds(command.ProcessState) - cpuSeconds(idle.ProcessState)
	return run, err
}

func cpuSeconds(ended *os.ProcessState) float64 {
	return (ended.UserTime() + ended.SystemTime()).Seconds()
}

// vllmMilestones are lines of vLLM's output, at which its CPU time is read. Before the first it
// imports modules and loads its tokenizer. Between the second and the third it warms up, and
// refits its prompts to the simulated tokenizer. Neither is charged to it, nor is its exit.
var vllmMilestones = []string{"Sampling input_len", "tokenizer mismatch", "Starting main benchmark run", "Serving Benchmark Result"}

func runVLLMBench(ctx context.Context, program, url string, route runnerRoute, dir string) (servingRun, error) {
	resultFile := filepath.Join(dir, "vllm-bench.json")
	command := generatorCommand(ctx, program, "bench", "serve", "--base-url", url, "--num-prompts", strconv.Itoa(runnerRequests), "--request-rate", runnerRate,
		"--backend", route.backend, "--endpoint", route.path,
		"--dataset-name", "random", "--num-warmups", "1", "--disable-tqdm", "--save-result", "--result-filename", resultFile)
	command.Env = append(os.Environ(), "PYTHONUNBUFFERED=1")
	cpu, err := cpuAtLines(command, vllmMilestones)
	if err != nil {
		return servingRun{}, fmt.Errorf("vllm bench serve: %w\n%s", err, command.Stderr)
	}
	result, err := os.ReadFile(resultFile)
	if err != nil {
		return servingRun{}, err
	}
	// Python spells an infinite burstiness in a way that is not JSON.
	run, err := parseServingRun(bytes.ReplaceAll(result, []byte("Infinity"), []byte("null")))
	run.preparing, run.serving = cpu[1]-cpu[0], cpu[3]-cpu[2]
	return run, err
}

// cpuAtLines runs a command, and returns the CPU seconds that it had used when it printed each of some texts.
func cpuAtLines(command *exec.Cmd, texts []string) (seconds []float64, err error) {
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return nil, err
	}
	process, err := procfs.NewProc(command.Process.Pid)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if err == nil && len(seconds) < len(texts) && strings.Contains(lines.Text(), texts[len(seconds)]) {
			var stat procfs.ProcStat
			stat, err = process.Stat()
			seconds = append(seconds, stat.CPUTime())
		}
	}
	if err = cmp.Or(command.Wait(), err); err == nil && len(seconds) < len(texts) {
		err = fmt.Errorf("it never printed %q", texts[len(seconds)])
	}
	return seconds, err
}

func parseServingRun(result []byte) (run servingRun, err error) {
	if err = json.Unmarshal(result, &run); err == nil && run.Completed != runnerRequests {
		err = fmt.Errorf("%d of %d requests completed", run.Completed, runnerRequests)
	}
	return run, err
}

// runnerFigures compare within each round, so that a change in the machine's load meets both sides.
func runnerFigures(route string, ours, theirs []servingRun) []figure {
	compare := func(name, unit string, of func(servingRun) float64) figure {
		var a, b, ratios []float64
		for round := range ours {
			a, b = append(a, of(ours[round])), append(b, of(theirs[round]))
			ratios = append(ratios, a[round]/b[round])
		}
		return figure{
			name: "Runner, " + route + ": " + name, value: stats.Percentile(ratios, 50), format: "%.2f",
			basis: fmt.Sprintf("%.2f%s ÷ %.2f%s; rounds from %.3f to %.3f",
				stats.Percentile(a, 50), unit, stats.Percentile(b, 50), unit, stats.Percentile(ratios, 0), stats.Percentile(ratios, 100)),
		}
	}
	figures := []figure{
		compare("median TTFT", "ms", func(r servingRun) float64 { return r.TTFT }),
		compare("median TPOT", "ms", func(r servingRun) float64 { return r.TPOT }),
		compare("output throughput", " tok/s", func(r servingRun) float64 { return r.Throughput }),
	}
	for i := range figures {
		f := &figures[i]
		f.name, f.value, f.format, f.limit = f.name+", off vllm bench serve's by", 100*math.Abs(f.value-1), "%.1f%%", new(5.0)
	}
	cpu := compare("CPU per streamed token ÷ vllm bench serve's", "µs", func(r servingRun) float64 {
		return (r.preparing + r.serving) * microsInSecond / r.Tokens
	})
	cpu.limit = new(0.2)
	return append(figures, cpu, compare("the same, without vLLM's making of prompts", "µs", func(r servingRun) float64 {
		return r.serving * microsInSecond / r.Tokens
	}))
}
