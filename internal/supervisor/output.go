package supervisor

import (
	"bytes"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"catnap.dev/catnap/internal/units"
	"catnap.dev/catnap/internal/vllm"
)

const (
	maxLineBytes    = 8 << 10
	maxMessageBytes = 1024
)

// output passes an engine's output through unchanged, and reads it on the way.
type output struct {
	readers sync.WaitGroup

	mu      sync.Mutex
	log     vllm.Log
	serving bool
}

// tee returns a file for the engine to write to. The caller closes it once the engine has it.
func (o *output) tee(to io.Writer) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	o.readers.Go(func() {
		defer reader.Close()
		lines := &lineSplitter{line: o.readLine}
		// The engine must never block on its log, whatever becomes of ours.
		_, _ = io.Copy(io.MultiWriter(lines, lossy{to}), reader)
		lines.flush()
	})
	return writer, nil
}

func (o *output) readLine(line string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.serving {
		o.log.ReadServingLine(line)
	} else {
		o.log.ReadStartupLine(line)
	}
}

func (o *output) startServing() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.serving = true
}

func (o *output) forgetSleep() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.log.Sleep = vllm.SleepLog{}
}

func (o *output) read() vllm.Log {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.log
}

// awaitEnd waits for the last lines of an engine that has been killed.
func (o *output) awaitEnd() {
	done := make(chan struct{})
	go func() {
		o.readers.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

type lossy struct{ io.Writer }

func (l lossy) Write(data []byte) (int, error) {
	_, _ = l.Writer.Write(data)
	return len(data), nil
}

// lineSplitter also splits at carriage returns, which progress bars end their lines with.
type lineSplitter struct {
	line    func(string)
	partial []byte
}

func (l *lineSplitter) Write(data []byte) (int, error) {
	for rest := data; ; {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			l.keep(rest)
			return len(data), nil
		}
		l.keep(rest[:end])
		l.flush()
		rest = rest[end+1:]
	}
}

func (l *lineSplitter) keep(data []byte) {
	l.partial = append(l.partial, data[:min(len(data), maxLineBytes-len(l.partial))]...)
}

func (l *lineSplitter) flush() {
	if len(l.partial) > 0 {
		l.line(string(l.partial))
		l.partial = l.partial[:0]
	}
}

var secretVariable = regexp.MustCompile(`(?i)(^|_)(TOKEN|KEY|SECRET|PASSWORD|PASSWD)($|_)`)

// publishable makes an engine's words fit for status, which more people can read than logs.
func publishable(message string, environ []string) string {
	const shortestSecret = 6
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if value = strings.TrimSpace(value); len(value) >= shortestSecret && secretVariable.MatchString(name) {
			message = strings.ReplaceAll(message, value, "$"+name)
		}
	}
	return units.Clip(message, maxMessageBytes)
}
