// Package test runs the picket command and library against real servers.
package test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// binary is the picket command, built for this run.
var binary string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "picket-test-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	binary = filepath.Join(dir, "picket")
	if _, err := build("picket", "..", "./cmd/picket")(); err != nil {
		return err
	}
	m.Run()
	return nil
}

// build compiles a package at its first use.
func build(name, dir, path string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		program := filepath.Join(filepath.Dir(binary), name)
		cmd := exec.Command("go", "build", "-ldflags=-w", "-o", program, path)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build %s: %w\n%s", name, err, out)
		}
		return program, nil
	})
}

// A cli runs the command on one store, from one machine's cache directory.
type cli struct {
	tb           testing.TB
	store, cache string
	program      string
}

func newCLI(tb testing.TB, store string) cli { return cli{tb, store, tb.TempDir(), binary} }

func (c cli) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.tb.Context(), c.program, args...)
	cmd.Env = append(os.Environ(), "PICKET_STORE="+c.store, "PICKET_CACHE_DIR="+c.cache)
	return cmd
}

// run requires success, and returns stdout.
func (c cli) run(args ...string) string {
	c.tb.Helper()
	var stderr bytes.Buffer
	cmd := c.command(args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(c.tb, err, "%s%s", out, &stderr)
	return string(out)
}

// fail requires exit code 1, and returns all output.
func (c cli) fail(args ...string) string {
	c.tb.Helper()
	cmd := c.command(args...)
	out, err := cmd.CombinedOutput()
	require.EqualError(c.tb, err, "exit status 1", "%s", out)
	return string(out)
}
