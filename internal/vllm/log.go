package vllm

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	colourCode  = regexp.MustCompile("\x1b\\[[0-9;]*m")
	workerLine  = regexp.MustCompile(`world_size=\d+ rank=\d+ local_rank=\d+ distributed_init_method=`)
	weightsLine = regexp.MustCompile(`(?:Model loading|Loading model weights) took (\d{1,6}(?:\.\d+)?) ?Gi?B(?:.* and (\d{1,6}(?:\.\d+)?) seconds)?`)
	freedLine   = regexp.MustCompile(`Sleep mode freed (\d{1,6}(?:\.\d+)?) GiB memory, (\d{1,6}(?:\.\d+)?) GiB memory is still in use`)
	peakLine    = regexp.MustCompile(`kept for transient activations \((\d{1,6}(?:\.\d+)?) GiB allocated at peak`)
	// errorLine matches a Python exception, a pydantic validation error or an argparse error.
	errorLine = regexp.MustCompile(`(?:^|\s)((?:[\w.]*(?:Error|Exception): |Value error, |error: ).*\S)`)
	// harmlessPrefix matches the start of a line whose error vLLM goes on from.
	harmlessPrefix = regexp.MustCompile(`WARNING|INFO|Failed to import Triton kernels`)
	// wrapperError matches errors that only refer to a cause that was logged earlier.
	wrapperError = regexp.MustCompile(`initialization failed|EngineDeadError|validation errors? for`)
	// deviceError is anchored, since an error that merely mentions CUDA may be quoting a prompt.
	deviceError = regexp.MustCompile(`^[\w.]*(?:OutOfMemoryError: |Error: (?:CUDA|NCCL|HIP) )`)
	// workerDeathLine is the only trace of a worker's death, since vLLM then exits with status 0.
	workerDeathLine = regexp.MustCompile(`Worker proc (VllmWorker-\d{1,6}) died unexpectedly(?: \(exit code: (-?\d{1,3})\))?`)
	// peerLoss matches what Gloo, NCCL and PyTorch raise in the other nodes when one has failed.
	peerLoss = regexp.MustCompile(`Connection (?:closed|reset) by peer|remote process exited|DistNetworkError`)
)

// Log gathers what one run of an engine says only in its log.
type Log struct {
	// WeightBytes is summed over the Workers. In many releases only a node's first worker logs
	// its weights. The others are the SilentWorkers, and are estimated to hold as much each.
	WeightBytes            int64
	Workers, SilentWorkers int
	// LoadTook is the time that the slowest worker took to load its weights.
	LoadTook time.Duration
	// ActivationPeak is the most that any worker allocated for activations while it warmed up.
	ActivationPeak int64
	// HasExtension means that the engine has loaded Catnap's worker extension.
	HasExtension bool
	Backend      BackendLog
	// Sleep is summed over the workers that have reported since it was last cleared.
	Sleep SleepLog
	// StartCause is the last error that was logged before the engine served.
	StartCause string

	deviceCause, workerDeath, lastLine string
	// joined counts the workers that have started, and loaded those that have logged their weights.
	joined, loaded int
	loadedBytes    int64
}

// SleepLog holds vLLM's readings of whole devices around a sleep.
type SleepLog struct {
	Workers    int
	FreedBytes int64
	InUseBytes int64
}

// ReadStartupLine takes a line from before the engine served.
func (l *Log) ReadStartupLine(line string) {
	if line = strings.TrimSpace(colourCode.ReplaceAllString(line, "")); line == "" {
		return
	}
	l.lastLine = line
	if match := weightsLine.FindStringSubmatch(line); match != nil {
		l.loadedBytes += gibibytes(match[1])
		l.loaded++
		l.sumWeights()
		took, _ := time.ParseDuration(match[2] + "s") // Older releases give none.
		l.LoadTook = max(l.LoadTook, took)
	} else if workerLine.MatchString(line) && !strings.Contains(line, "DEBUG") { // vLLM repeats the line at DEBUG.
		l.joined++
		l.sumWeights()
	} else if match := peakLine.FindStringSubmatch(line); match != nil {
		l.ActivationPeak = max(l.ActivationPeak, gibibytes(match[1]))
	} else if strings.Contains(line, backendLinePrefix) {
		l.Backend.read(line, true)
	} else if strings.HasSuffix(line, extensionLoaded) {
		l.HasExtension = true
	} else if death := workerDeathIn(line); death != "" {
		l.StartCause = cmp.Or(l.StartCause, death)
	} else if cause := errorIn(line); cause != "" && (l.StartCause == "" || !wrapperError.MatchString(cause)) {
		l.StartCause = cause
	}
}

func (l *Log) sumWeights() {
	l.Workers = max(l.joined, l.loaded)
	if l.SilentWorkers = l.Workers - l.loaded; l.loaded > 0 {
		l.WeightBytes = l.loadedBytes + l.loadedBytes/int64(l.loaded)*int64(l.SilentWorkers)
	}
}

// ReadServingLine takes a line from after the start. vLLM logs one for each request, so a cheap
// search comes before each regular expression.
func (l *Log) ReadServingLine(line string) {
	switch {
	case strings.Contains(line, "Sleep mode freed"):
		if match := freedLine.FindStringSubmatch(line); match != nil {
			l.Sleep.Workers++
			l.Sleep.FreedBytes += gibibytes(match[1])
			l.Sleep.InUseBytes += gibibytes(match[2])
		}
	case strings.Contains(line, backendLinePrefix):
		l.Backend.read(line, false)
	case strings.Contains(line, "died unexpectedly") && strings.Contains(line, "ERROR"):
		l.workerDeath = cmp.Or(l.workerDeath, workerDeathIn(line))
	case strings.Contains(line, "Error: ") && strings.Contains(line, "ERROR"):
		if cause := errorIn(colourCode.ReplaceAllString(line, "")); deviceError.MatchString(cause) {
			l.deviceCause = cause
		}
	}
}

// StartupError returns the line that best says why a start failed.
func (l *Log) StartupError() string {
	if l.StartCause != "" || l.lastLine == "" {
		return l.StartCause
	}
	return "its log names no error, and ends with: " + l.lastLine
}

// StartWasDisturbed reports whether a start failed because another process freed GPU memory meanwhile.
func (l *Log) StartWasDisturbed() bool {
	return strings.Contains(l.StartCause, "Error in memory profiling")
}

// ServingError returns the last GPU error while serving, or else a worker's death. Other errors from that time are not
// kept, since they can quote a prompt.
func (l *Log) ServingError() string { return cmp.Or(l.deviceCause, l.workerDeath) }

// IsLossOfPeer reports whether an error only says that another node of the engine has failed.
func IsLossOfPeer(cause string) bool { return peerLoss.MatchString(cause) }

func workerDeathIn(line string) string {
	switch match := workerDeathLine.FindStringSubmatch(line); {
	case match == nil:
		return ""
	case match[2] == "":
		return "its worker " + match[1] + " died"
	case match[2][0] == '-':
		return "its worker " + match[1] + " was killed by signal " + match[2][1:]
	default:
		return "its worker " + match[1] + " exited with status " + match[2]
	}
}

func errorIn(line string) string {
	match := errorLine.FindStringSubmatchIndex(line)
	if match == nil {
		return ""
	}
	if harmlessPrefix.MatchString(line[:match[2]]) {
		return ""
	}
	return line[match[2]:match[3]]
}

func gibibytes(number string) int64 {
	value, _ := strconv.ParseFloat(number, 64) // The patterns match only numbers.
	return int64(value * (1 << 30))
}
