package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/picketdb/picket/internal/testing/replay"
)

const (
	simPackage = "internal/testing/sim"
	// runLimit ends a run that is stuck. A seed takes about a second, and a test less, but CI gives them only the processor that is left over.
	runLimit = 15 * time.Minute
)

// smallSizes bring the product's thresholds down to the little data that a seed can afford.
var smallSizes = []replay.Edit{
	// Only a cell with several tables splits by size.
	{File: "internal/storage/tables/env.go", Old: "tableSize       = 8 << 20", New: "tableSize = 32 << 10"},
	{File: "internal/storage/mvcc/keys.go", Old: "maxInline = 256", New: "maxInline = 3"},
	{File: "internal/storage/mvcc/vacancy.go", Old: "minVacancy = 4", New: "minVacancy = 2"},
	{File: "internal/storage/mvcc/history.go", Old: "headStart = 16", New: "headStart = 0"},
	{File: "internal/cluster/quiet.go", Old: "fewCells = 4", New: "fewCells = 1"},
}

// A workshop builds test binaries under an overlay, in a temporary directory.
type workshop struct {
	// root is the module's, and dir the temporary one.
	root, dir string
	overlay   replay.Overlay
}

func newWorkshop(ctx context.Context) (*workshop, error) {
	goroot, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("find the toolchain: %w", err)
	}
	w := new(workshop)
	if w.overlay, err = replay.Toolchain(strings.TrimSpace(string(goroot))); err != nil {
		return nil, err
	}
	if w.root, err = os.Getwd(); err != nil {
		return nil, err
	}
	for _, edit := range smallSizes {
		if err := w.overlay.Apply(w.root, edit); err != nil {
			return nil, err
		}
	}
	w.dir, err = os.MkdirTemp("", "picket-simulate")
	return w, err
}

func (w *workshop) close() error { return os.RemoveAll(w.dir) }

// A binary is the tests of one package.
type binary struct {
	path, pkg string
	env       []string
}

// build makes a binary that replays, and checks the invariants. It takes a package's path from the root of the module.
func (w *workshop) build(ctx context.Context, pkg string, flags ...string) (binary, error) {
	b, err := w.buildWith(ctx, w.overlay, pkg, append(flags, "-tags", replay.Tag+",picket_invariants")...)
	b.env = replay.Environment
	return b, err
}

func (w *workshop) buildWith(ctx context.Context, files replay.Overlay, pkg string, flags ...string) (binary, error) {
	overlay, err := files.Save(w.dir)
	if err != nil {
		return binary{}, err
	}
	b := binary{path: filepath.Join(w.dir, strings.ReplaceAll(pkg, "/", "-")+".test"), pkg: pkg}
	// A debugger's tables take most of the time of a link, and a stack trace does not need them.
	args := []string{"test", "-c", "-o", b.path, "-overlay", overlay, "-vet", "off", "-ldflags=-w"}
	command := exec.CommandContext(ctx, "go", slices.Concat(args, flags, []string{"./" + pkg})...)
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	command.Env = append(os.Environ(), "GOTMPDIR="+w.dir) // so that a build which is cut short leaves nothing
	if err := command.Run(); err != nil {
		return b, fmt.Errorf("build %s: %w", pkg, err)
	}
	return b, nil
}

// An exit is how a binary ended.
type exit struct {
	// A panic and the race detector write to stderr.
	stdout, stderr string
	failed         bool
	cpu            time.Duration
}

// run returns an error only if the binary did not get to its own end.
func (b binary) run(ctx context.Context, env []string, args ...string) (exit, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, runLimit, fmt.Errorf("it was stuck for %s", runLimit))
	defer cancel()
	command := exec.CommandContext(ctx, b.path, args...)
	command.Dir, command.Env = b.pkg, slices.Concat(os.Environ(), b.env, env)
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); ctx.Err() != nil || err != nil && !exited {
		return exit{}, errors.Join(context.Cause(ctx), err)
	}
	cpu := command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	return exit{stdout: stdout.String(), stderr: stderr.String(), failed: err != nil, cpu: cpu}, nil
}

// An outcome is one run of a seed.
type outcome struct {
	replay.Result
	history string
	cpu     time.Duration
}

func (b binary) runSeed(ctx context.Context, seed uint64, env []string, args ...string) (outcome, error) {
	ended, err := b.run(ctx, append([]string{"GOGC=400"}, env...), append(args, "-test.run", "^TestSeed$", "-seed", fmt.Sprint(seed))...)
	if err != nil {
		return outcome{}, fmt.Errorf("seed %d: %w", seed, err)
	}
	return ended.outcome(), nil
}

// outcome takes a panic, or a report of the race detector, for the seed's failure.
func (e exit) outcome() outcome {
	result, history, err := replay.ParseResult(e.stdout)
	switch {
	case err != nil:
		result.Failure = fmt.Sprintf("%v:\n%.8000s", err, e.stderr+e.stdout)
	case result.Failure == "" && e.failed:
		result.Failure = fmt.Sprintf("its checks passed, but its process failed:\n%.8000s", e.stderr+strings.TrimPrefix(e.stdout, history))
	}
	return outcome{Result: result, history: history, cpu: e.cpu}
}
