package main

import (
	"fmt"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

func (a *app) printf(format string, args ...any) { fmt.Fprintf(a.out, format, args...) }

// printJSON prints one line. Keys and values are in base64 by then if they are not text, so only a message can be mangled.
func printJSON[T any](a *app, value T) error {
	if err := json.MarshalWrite(a.out, value, jsontext.AllowInvalidUTF8(true)); err != nil {
		return err
	}
	return a.out.WriteByte('\n')
}

func (a *app) printRevision(revision int64) error {
	if !a.json {
		return nil
	}
	return printJSON(a, struct {
		Revision int64 `json:"revision"`
	}{revision})
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// A progress is a bar of bytes on a terminal, and nothing elsewhere. A failure to draw it does not stop the work.
type progress struct{ bar *progressbar.ProgressBar }

// newProgress takes a total of -1 if it is not known.
func newProgress(label string, total int64, show bool) progress {
	return newBar(label, total, show, true)
}

// newCounter is a progress of things that are not bytes.
func newCounter(label string, show bool) progress { return newBar(label, -1, show, false) }

// newSpinner shows only that work is going on.
func newSpinner(label string) progress {
	if !isTerminal(os.Stderr) {
		return progress{}
	}
	return progress{progressbar.NewOptions(-1, progressbar.OptionSetDescription(label), progressbar.OptionSetWriter(os.Stderr))}
}

func newBar(label string, total int64, show, bytes bool) progress {
	if !show || !isTerminal(os.Stderr) || total == 0 {
		return progress{}
	}
	return progress{progressbar.NewOptions64(total,
		progressbar.OptionSetDescription(label), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowBytes(bytes),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionFullWidth(),
		progressbar.OptionSetSpinnerChangeInterval(0))}
}

func (p progress) add(bytes int64) {
	if p.bar != nil {
		_ = p.bar.Add64(bytes)
	}
}

// Write counts b.
func (p progress) Write(b []byte) (int, error) {
	p.add(int64(len(b)))
	return len(b), nil
}

func (p progress) end() {
	if p.bar != nil {
		_ = p.bar.Clear()
		_ = p.bar.Exit()
	}
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
