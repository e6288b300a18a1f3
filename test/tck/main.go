// Command tck runs the scenarios of openCypher's Technology Compatibility Kit against Picket's engine.
//
//	tck [-only PATTERN] [-timeout 20s] FOLDER
//
// It prints each failure, and then how many scenarios pass. Its exit code says only whether it could run them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/picketdb/picket"
)

// shownLength is how many characters of a query or a reason are printed.
const shownLength = 1200

type settings struct {
	folder string
	// only is a regular expression for the titles of the scenarios to run.
	only    string
	timeout time.Duration
}

func main() {
	var s settings
	flag.StringVar(&s.only, "only", "", "run only the scenarios whose `FILE:LINE: NAME` matches this regular expression")
	flag.DurationVar(&s.timeout, "timeout", 20*time.Second, "the limit on each scenario")
	flag.Parse()
	s.folder = flag.Arg(0)
	if flag.NArg() != 1 {
		flag.Usage()
		os.Exit(2)
	}
	err := runKit(context.Background(), s, os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, "tck:", err)
		os.Exit(1)
	}
}

func runKit(ctx context.Context, s settings, out io.Writer) (err error) {
	only, err := regexp.Compile(s.only)
	if err != nil {
		return err
	}
	scenarios, err := loadScenarios(s.folder)
	if err != nil {
		return err
	}
	scenarios = slices.DeleteFunc(scenarios, func(sc scenario) bool { return !only.MatchString(sc.title) })
	if len(scenarios) == 0 {
		return fmt.Errorf("there is no scenario to run under %s", s.folder)
	}
	db, err := picket.Open(ctx, "mem://")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	passed := 0
	for i, sc := range scenarios {
		t := &trial{graph: graph{db: db, prefix: fmt.Sprintf("%d/", i)}, folder: sc.folder}
		failure := isolate(ctx, s.timeout, func(ctx context.Context) error { return t.run(ctx, sc.steps) })
		if failure == nil {
			passed++
			continue
		}
		_, err = fmt.Fprintf(out, "FAIL %s\n    query: %s\n    %s\n", sc.title, brief(sc.query()), brief(failure.Error()))
		if err != nil {
			return err
		}
	}
	_, err = fmt.Fprintf(out, "%d of %d scenarios pass\n", passed, len(scenarios))
	return err
}

// isolate turns a panic of work into an error, and leaves work behind if it does not return in time.
func isolate(ctx context.Context, timeout time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer func() {
			cause := recover()
			if cause != nil {
				_, belowPanic, _ := strings.Cut(string(debug.Stack()), "\npanic(")
				done <- fmt.Errorf("panic: %v\npanic(%s", cause, belowPanic)
			}
		}()
		done <- work(ctx)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("it has not ended after %v", timeout)
	}
}

// brief cuts a text short, and indents all its lines but the first.
func brief(text string) string {
	characters := []rune(text)
	if len(characters) > shownLength {
		text = string(characters[:shownLength]) + "..."
	}
	return strings.ReplaceAll(text, "\n", "\n      ")
}
