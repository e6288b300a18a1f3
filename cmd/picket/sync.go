package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/tools/jsonl"
	"github.com/picketdb/picket/internal/tools/script"
	"github.com/picketdb/picket/reconcile"
)

func (a *app) syncCommand() *cobra.Command {
	s := &syncer{app: a}
	cmd := &cobra.Command{
		Use:   "sync A B",
		Short: "Exchange changes between two databases, both ways",
		Long: `Give each of two databases what has been written in the other. A and B are stores, or nodes as
HOST:PORT,... If one of the two stores is empty, a database is made there.

Writes of one key that knew nothing of each other are a conflict, and all are kept until
picket sync resolve settles it. A sync that is cut short loses nothing: run it again.`,
		Args: exactly(2),
	}
	flags := cmd.Flags()
	flags.StringVar(&s.prefix, "prefix", "", "sync only the keys that start with this")
	flags.BoolVar(&s.dry, "dry-run", false, "list the keys that would change, and write nothing")
	follow := flags.Bool("follow", false, "go on until Ctrl-C, through any failure")
	interval := flags.Duration("interval", time.Second, "how often --follow looks for changes")
	a.addWait(cmd)
	a.addCredentials(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s.places = [2]string(args)
		switch {
		case flags.Changed("store"):
			return usagef("sync takes its two databases as arguments, and no --store")
		case slices.ContainsFunc(args, halfEndpoint.MatchString):
			return usagef("give nodes as HOST:PORT, with no scheme, and a directory of such a name as ./NAME")
		case s.same():
			return usagef("the two are the same database")
		case *follow && s.dry:
			return usagef("give --dry-run or --follow, not both")
		case *interval <= 0:
			return usagef("--interval must be above zero")
		case *follow:
			return s.follow(cmd.Context(), *interval)
		}
		return s.once(cmd.Context(), true)
	}
	cmd.AddCommand(a.conflictsCommand(), a.resolveCommand())
	return cmd
}

type syncer struct {
	*app
	places [2]string
	prefix string
	dry    bool
}

var (
	// endpointList tells nodes from a store. A directory with such a name is written ./NAME.
	endpointList = regexp.MustCompile(`^[^/\\]*:\d+$`)
	halfEndpoint = regexp.MustCompile(`^(localhost|\d+(\.\d+){3}|[^/\\]{2,}:|https?://.*)$`)
)

// same goes by the places alone, since the one store could not be opened twice.
func (s *syncer) same() bool {
	a, errA := os.Stat(s.places[0])
	b, errB := os.Stat(s.places[1])
	return path.Clean(s.places[0]) == path.Clean(s.places[1]) || errA == nil && errB == nil && os.SameFile(a, b)
}

// at returns the app with one of the places for its database.
func (s *syncer) at(i int, existing bool) *app {
	a := *s.app
	a.config.Store = s.places[i]
	a.config.Existing = existing
	if endpointList.MatchString(s.places[i]) {
		a.endpoints = s.places[i]
	}
	return &a
}

// withBoth makes a database only beside one that is there.
func (s *syncer) withBoth(ctx context.Context, write bool, fn func(a, b *picket.DB) error) error {
	first, second := 0, 1
	db, err := s.at(first, true).openDB(ctx, write)
	swapped := write && errors.Is(err, picket.ErrNoDatabase) && !s.config.Existing
	if swapped {
		first, second = second, first
		db, err = s.at(first, true).openDB(ctx, write)
	}
	if err != nil {
		return err
	}
	return closeAfter(db, s.at(second, s.config.Existing).withDB(ctx, write, func(other *picket.DB) error {
		if swapped {
			return fn(other, db)
		}
		return fn(db, other)
	}))
}

// once syncs, and prints the report if always is set or anything has changed.
func (s *syncer) once(ctx context.Context, always bool) error {
	var report reconcile.Report
	err := s.withBoth(ctx, !s.dry, func(a, b *picket.DB) (err error) {
		var printErr error
		bar := newCounter("syncing", always && !s.dry)
		defer bar.end()
		options := []reconcile.Option{reconcile.WithPrefix([]byte(s.prefix)), reconcile.OnChange(func(reconcile.Change) { bar.add(1) })}
		if s.dry {
			options = append(options, reconcile.DryRun(), reconcile.OnChange(func(c reconcile.Change) { printErr = cmp.Or(printErr, s.printChange(c)) }))
		}
		report, err = reconcile.Sync(ctx, a, b, options...)
		return cmp.Or(err, printErr)
	})
	if errors.Is(err, picket.ErrUnknown) {
		// Its outcome is of no interest, since the next sync does what it has not.
		return fmt.Errorf("%s\nRun the sync again", err.Error())
	} else if err != nil || !always && report.ToA+report.ToB == 0 {
		return err
	}
	return cmp.Or(s.printReport(report), s.out.Flush())
}

func (s *syncer) printChange(c reconcile.Change) error {
	to, what := s.places[1], "put"
	if c.ToA {
		to = s.places[0]
	}
	if c.Conflict {
		what = "conflict"
	} else if c.Deleted {
		what = "del"
	}
	if s.json {
		return printJSON(s.app, struct {
			To     string `json:"to"`
			Change string `json:"change"`
			jsonl.Line
		}{to, what, jsonl.NewLine(c.Key, nil)})
	}
	s.printf("%s\t%s\t%s\n", to, what, script.Quote(c.Key))
	return nil
}

func (s *syncer) printReport(r reconcile.Report) error {
	if s.json {
		return printJSON(s.app, struct {
			ToA       int  `json:"to_a"`
			ToB       int  `json:"to_b"`
			Conflicts int  `json:"conflicts"`
			DryRun    bool `json:"dry_run,omitzero"`
		}{r.ToA, r.ToB, r.Conflicts, s.dry})
	}
	verb := "sent"
	if s.dry {
		verb = "would send"
	}
	s.printf("%s %s to %s and %d to %s; %s\n", verb, plural(r.ToB, "change"), s.places[1], r.ToA, s.places[0], plural(r.Conflicts, "conflict"))
	return nil
}

const (
	// A follower syncs at least this often, so that its marks stay within the retention.
	followRefresh = 5 * time.Minute
	// After a failure it waits twice as long as before, up to this.
	followBackoff = 30 * time.Second
)

// follow holds a store's lease only while it syncs, so that other commands can write in between.
func (s *syncer) follow(ctx context.Context, interval time.Duration) error {
	backoff := wait.Backoff{First: interval, Longest: followBackoff}
	for first := true; ; first = false {
		err := s.once(ctx, first)
		if err == nil {
			backoff.Reset()
			// A store that goes missing now is a disk that is not mounted, and no place for a new database.
			s.config.Existing = true
			err = s.awaitChange(ctx, interval)
		}
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // that is how it is meant to end
		case err == nil:
			continue
		case first && (isWrongCall(err) || errors.Is(err, picket.ErrNoDatabase)):
			return err
		}
		pause := backoff.Next()
		fmt.Fprintf(os.Stderr, "picket: %v\nTrying again in %s\n", err, pause)
		_ = wait.Sleep(ctx, pause) // the next sync sees that ctx has ended
	}
}

func (s *syncer) awaitChange(ctx context.Context, interval time.Duration) error {
	return s.withBoth(ctx, false, func(a, b *picket.DB) error {
		for began := time.Now(); time.Since(began) < followRefresh; {
			if err := wait.Sleep(ctx, interval); err != nil {
				return err
			}
			if r, err := reconcile.Sync(ctx, a, b, reconcile.WithPrefix([]byte(s.prefix)), reconcile.DryRun()); err != nil || r.ToA+r.ToB > 0 {
				return err
			}
		}
		return nil
	})
}
