package node

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// LogStore is a folder with one file for each run of each container: NAMESPACE/POD/CONTAINER/RUN.log.
// Nothing is removed from it.
type LogStore string

// Dir is the folder that holds a container's logs.
func (s LogStore) Dir(namespace, pod, container string) string {
	return filepath.Join(string(s), namespace, pod, container)
}

// Read returns the output of all of a container's runs, oldest first.
func (s LogStore) Read(namespace, pod, container string) (string, error) {
	dir := s.Dir(namespace, pod, container)
	runs, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	var all strings.Builder
	for _, run := range runs {
		log, err := os.ReadFile(filepath.Join(dir, run.Name()))
		if err != nil {
			return "", err
		}
		all.Write(log)
	}
	return all.String(), nil
}

func (s LogStore) path(namespace, pod, container string, run int64) string {
	return filepath.Join(s.Dir(namespace, pod, container), fmt.Sprintf("%06d.log", run))
}

func lastLines(text []byte, count int) []byte {
	lines := slices.Collect(bytes.Lines(text))
	return bytes.Join(lines[max(0, len(lines)-count):], nil)
}

// lastBytes drops a character that the cut has split, since the API stores only valid text.
func lastBytes(text []byte, count int) string {
	return strings.ToValidUTF8(string(text[max(0, len(text)-count):]), "")
}
