package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/tools/jsonl"
	"github.com/picketdb/picket/internal/tools/script"
)

func (a *app) watchCommand() *cobra.Command {
	cmd := a.data(&cobra.Command{
		Use:   "watch [PREFIX]",
		Short: "Print changes as they commit",
		Long: `Print a line for each change: revision, put or del, key and value, with tabs between.
With --json, print a line for each commit. It runs until Ctrl-C, or for --limit commits.`,
		Args: between(0, 1),
	})
	after := cmd.Flags().Int64("after", 0, "start with the first commit above this `revision`; 0 is the very first")
	limit := cmd.Flags().Uint("limit", 0, "stop after this many commits")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withDB(cmd.Context(), false, func(db *picket.DB) (err error) {
			if !cmd.Flags().Changed("after") {
				err = db.View(cmd.Context(), func(tx *picket.Tx) error { *after = tx.Revision(); return nil })
			}
			if err != nil {
				return err
			}
			return a.watch(cmd.Context(), db, prefixRange(args), *after, *limit)
		})
	}
	return cmd
}

func (a *app) watch(ctx context.Context, db *picket.DB, r picket.Range, after int64, limit uint) error {
	count := uint(0)
	for commit, err := range db.Watch(ctx, r, picket.AfterRevision(after)) {
		switch {
		case err == nil:
			err, after = a.printCommit(commit), commit.Revision
		case ctx.Err() != nil:
			return nil // that is how a watch is meant to end
		case !errors.Is(err, picket.ErrTooOld) && !errors.Is(err, picket.ErrFuture):
			return fmt.Errorf("%w\nWhen that is mended, carry on with --after %d", err, after)
		}
		count++
		if err != nil || count == limit {
			return err
		}
	}
	return nil
}

type changeReport struct {
	jsonl.Line
	Deleted bool `json:"deleted,omitzero"`
}

func (a *app) printCommit(commit picket.Commit) error {
	var changes []changeReport
	for _, c := range commit.Changes {
		switch {
		case a.json:
			changes = append(changes, changeReport{jsonl.NewLine(c.Key, c.Value), c.Deleted})
		case c.Deleted:
			a.printf("%d\tdel\t%s\n", commit.Revision, script.Quote(c.Key))
		default:
			a.printf("%d\tput\t%s\t%s\n", commit.Revision, script.Quote(c.Key), script.Quote(c.Value))
		}
	}
	if a.json {
		err := printJSON(a, struct {
			Revision int64          `json:"revision"`
			Changes  []changeReport `json:"changes"`
		}{commit.Revision, changes})
		if err != nil {
			return err
		}
	}
	return a.out.Flush()
}
