package vllm

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const (
	gib        = 1 << 30
	infoLine   = "(Worker_TP0 pid=7) INFO 12-25 09:48:01 [gpu_worker.py:123] "
	errorHead  = "(EngineCore pid=7) ERROR 12-25 09:48:01 [core.py:718] "
	workerDied = errorHead + "Worker proc VllmWorker-1 died unexpectedly"
	coreDied   = "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}"
)

func readLog(read func(*Log, string), text string) *Log {
	log := new(Log)
	for line := range strings.SplitSeq(text, "\n") {
		read(log, line)
	}
	return log
}

var weightLogs = map[string]int64{
	infoLine + "Model loading took 0.5 GiB memory and 1.250000 seconds":                                  gib / 2,
	"\x1b[1;36m(EngineCore_DP0 pid=7)\x1b[0;0m INFO Model loading took 14.2500 GiB and 3.100000 seconds": 14*gib + gib/4,
	"INFO 02-20 10:00:00 model_runner.py:1115] Loading model weights took 2.0000 GB":                     2 * gib,
	`{"levelname": "INFO", "message": "Model loading took 1.0 GiB memory and 2.000000 seconds"}`:         gib,
	strings.Repeat(infoLine+"Model loading took 1.5 GiB memory and 2.000000 seconds\n", 2):               3 * gib,
	infoLine + "Loading weights took 0.52 seconds":                                                       0,
}

func TestLogWeights(t *testing.T) {
	for text, want := range weightLogs {
		NewWithT(t).Expect(readLog((*Log).ReadStartupLine, text).WeightBytes).To(Equal(want), text)
	}
}

func TestLogActivationPeak(t *testing.T) {
	const line = infoLine + "Memory after warmup: 60.1 GiB free, 0.5 GiB committed to the KV cache, 3.0 GiB kept for transient activations (%s GiB allocated at peak, " +
		"3.0 GiB of torch reservation growth); 100 KV cache blocks (40.0 GiB) fit within the requested 64.0 GiB. Torch may reserve up to 30.0 GiB.\n"
	peak := readLog((*Log).ReadStartupLine, fmt.Sprintf(line+line, "2.0", "0.5")).ActivationPeak
	NewWithT(t).Expect(Margin(peak)).To(BeEquivalentTo(gib + gib/2))
}

func TestLogCountsWorkersThatDoNotTellOfTheirWeights(t *testing.T) {
	const (
		joined  = "world_size=16 rank=9 local_rank=1 distributed_init_method=tcp://leader:29501 backend=nccl\n"
		weighed = infoLine + "Model loading took 27.5 GiB memory and 90.000000 seconds\n"
	)
	for _, telling := range []int{1, 8} {
		for _, atDebugLevel := range []string{"", "DEBUG 12-25 09:48:01 [parallel_state.py:1] " + joined} {
			log := readLog((*Log).ReadStartupLine, strings.Repeat(atDebugLevel+infoLine+joined, 8)+strings.Repeat(weighed, telling))
			NewWithT(t).Expect(log).To(SatisfyAll(HaveField("Workers", 8), HaveField("SilentWorkers", 8-telling), HaveField("WeightBytes", int64(220*gib))), "%d tell", telling)
		}
	}
}

const sleepLines = infoLine + "CuMemAllocator: sleep freed 5.00 GiB memory in total, of which 1.00 GiB is backed up in CPU and the rest 4.00 GiB is discarded directly.\n" +
	infoLine + "Sleep mode freed 5.25 GiB memory, 1.5 GiB memory is still in use.\n" +
	infoLine + "Sleep mode freed 4.75 GiB memory, 0.50 GiB memory is still in use.\n" +
	infoLine + "It took 0.104000 seconds to fall asleep."

func TestLogSumsASleepOverWorkers(t *testing.T) {
	NewWithT(t).Expect(readLog((*Log).ReadServingLine, sleepLines).Sleep).To(Equal(SleepLog{Workers: 2, FreedBytes: 10 * gib, InUseBytes: 2 * gib}))
}

var failedStarts = map[string]string{
	errorHead + "    raise ValueError(\n" + errorHead + "ValueError: Free memory on device is too low.\n" + coreDied: "ValueError: Free memory on device is too low.",
	"\x1b[1;36m(APIServer pid=1)\x1b[0;0m huggingface_hub.errors.GatedRepoError: 401 Client Error.\r":                "huggingface_hub.errors.GatedRepoError: 401 Client Error.",
	"pydantic_core._pydantic_core.ValidationError: 1 validation error for ModelConfig\n" +
		"  Value error, max_model_len is too large\n    For further information visit pydantic's pages": "Value error, max_model_len is too large",
	"usage: vllm [-h]\nvllm: error: unrecognized arguments: --purr":                                     "error: unrecognized arguments: --purr",
	"WARNING 12-25 09:48:01 [x.py:1] Failed to import: ImportError: no _C\n" + coreDied:                 coreDied,
	"Loading safetensors checkpoint shards:  50%\n\n":                                                   "its log names no error, and ends with: Loading safetensors checkpoint shards:  50%",
	errorHead + "Failed to import Triton kernels. Error: No module named 'triton_kernels'\n" + coreDied: coreDied,
	workerDied + " (exit code: -9), shutting down executor.\n" + coreDied:                               "its worker VllmWorker-1 was killed by signal 9",
	"": "",
}

func TestLogFindsWhyAStartFailed(t *testing.T) {
	for text, want := range failedStarts {
		NewWithT(t).Expect(readLog((*Log).ReadStartupLine, text).StartupError()).To(Equal(want), text)
	}
}

func TestLogKeepsDeviceErrorsAndNoPrompts(t *testing.T) {
	g := NewWithT(t)
	for _, cause := range []string{
		"torch.AcceleratorError: CUDA error: an illegal memory access was encountered",
		"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.",
		"RuntimeError: NCCL error: unhandled system error",
	} {
		g.Expect(readLog((*Log).ReadServingLine, errorHead+cause).ServingError()).To(Equal(cause))
	}
	for _, line := range []string{
		errorHead + "ValueError: cannot render 'my private CUDA question'",
		infoLine + "Received request: prompt: 'ERROR RuntimeError: CUDA error: my private question'",
	} {
		g.Expect(readLog((*Log).ReadServingLine, line).ServingError()).To(BeEmpty(), line)
	}
}

func TestLogNamesAWorkerThatDied(t *testing.T) {
	const outOfMemory = "torch.OutOfMemoryError: CUDA out of memory."
	for text, want := range map[string]string{
		workerDied + " (exit code: -9), shutting down executor.":                      "its worker VllmWorker-1 was killed by signal 9",
		workerDied + " (exit code: 1), shutting down executor.":                       "its worker VllmWorker-1 exited with status 1",
		workerDied + " (exit code: None), shutting down executor.":                    "its worker VllmWorker-1 died",
		errorHead + outOfMemory + "\n" + workerDied:                                   outOfMemory,
		errorHead + "ValueError: 'Worker proc my-private-question died unexpectedly'": "",
	} {
		NewWithT(t).Expect(readLog((*Log).ReadServingLine, text).ServingError()).To(Equal(want), text)
	}
}

func FuzzLog(f *testing.F) {
	f.Add(sleepLines)
	f.Add(inUse + "\n" + notInUse)
	f.Add(errorHead + "RuntimeError: CUDA error: unknown")
	for text := range weightLogs {
		f.Add(text)
	}
	for text := range failedStarts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		starting, serving := readLog((*Log).ReadStartupLine, text), readLog((*Log).ReadServingLine, text)
		if min(starting.WeightBytes, serving.Sleep.FreedBytes, serving.Sleep.InUseBytes) < 0 {
			t.Errorf("a size is negative: %+v, %+v", starting, serving)
		}
		if starting.Workers == 0 && starting.WeightBytes > 0 || serving.Sleep.Workers == 0 && serving.Sleep != (SleepLog{}) {
			t.Errorf("a size came from no worker: %+v, %+v", starting, serving)
		}
		plain := colourCode.ReplaceAllString(text, "")
		isQuoted := strings.Contains(plain, starting.StartCause) || strings.HasPrefix(starting.StartCause, "its worker VllmWorker-")
		if !isQuoted || !strings.Contains(plain, serving.deviceCause) {
			t.Errorf("an error is not in the log: %+v, %+v", starting, serving)
		}
		if serving.Backend != (BackendLog{}) {
			t.Errorf("a line without the start's key was believed: %+v", serving.Backend)
		}
		if serving.StartupError() != "" {
			t.Errorf("a line that may quote a prompt was kept: %q", serving.StartupError())
		}
	})
}
