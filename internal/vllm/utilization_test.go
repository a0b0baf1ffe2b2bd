package vllm

import (
	"io/fs"
	"slices"
	"testing"
	"testing/fstest"
)

func bounded(command ...string) (Launch, float64, error) {
	files := fstest.MapFS{"set.yaml": {Data: []byte("gpu_memory_utilization: 0.25")}, "unset.yaml": {Data: []byte("port: 1")}}
	return Launch{Command: command}.Bounded(
		func(name string) string { return map[string]string{"SHARE": "0.35"}[name] },
		func(path string) ([]byte, error) { return fs.ReadFile(files, path) })
}

func TestUtilizationIsReadInEverySpelling(t *testing.T) {
	for want, command := range map[float64][]string{
		0.1:  {"--gpu-memory-utilization", "0.1"},
		0.2:  {"--gpu-memory-utilization=.2"},
		0.3:  {"--gpu_memory-utilization=0.3"},
		0.4:  {"--gpu-memory-utilization=0.9", "--gpu-mem", "0.4"},
		0.5:  {"sh", "-c", "vllm serve --gpu_memory_utilization \\\n '0.5' \"$@\""},
		0.35: {"sh", "-c", `vllm serve --gpu-memory-utilization="${SHARE}" "$@"`},
		0.25: {"--config", "set.yaml"},
		0.6:  {"--gpu-memory-utilization=0.6", "--config", "set.yaml"},
	} {
		launch, got, err := bounded(command...)
		if err != nil || got != want || !slices.Equal(launch.Command, command) {
			t.Errorf("%q: got %v, %q, %v; want %v and no change", command, got, launch.Command, err, want)
		}
	}
}

func TestUnsetUtilizationIsMadeExplicit(t *testing.T) {
	for _, command := range [][]string{{"vllm", "serve", "m"}, {"--config", "unset.yaml"}} {
		launch, got, err := bounded(command...)
		if err != nil || got != SharedUtilization || !slices.Equal(launch.Command, append(command, "--gpu-memory-utilization=0.8")) {
			t.Errorf("%q: got %v, %q, %v", command, got, launch.Command, err)
		}
	}
}

func TestUnreadableUtilizationIsRefused(t *testing.T) {
	for _, command := range [][]string{{"--gpu-mem"}, {"--gpu-mem=0"}, {"--gpu-mem=90"}, {"--gpu-mem=NaN"}, {"--gpu-mem=$UNSET"}, {"--config", "missing.yaml"}} {
		if _, got, err := bounded(command...); err == nil {
			t.Errorf("%q: got %v, want an error", command, got)
		}
	}
}

func FuzzUtilization(f *testing.F) {
	f.Add("--gpu-memory-utilization", "0.5", "")
	f.Add("--config", "file", "gpu-memory-utilization: [1]")
	f.Fuzz(func(t *testing.T, first, second, config string) {
		_, share, err := Launch{Command: []string{first, second}}.Bounded(
			func(string) string { return second }, func(string) ([]byte, error) { return []byte(config), nil })
		if inRange := share > 0 && share <= 1; err == nil && !inRange {
			t.Errorf("accepted a share of %v", share)
		}
	})
}
