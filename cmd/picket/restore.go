package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/tools/transfer"
)

func (a *app) restoreCommand() *cobra.Command {
	cmd := a.writing(&cobra.Command{
		Use:   "restore --at MOMENT [PREFIX]",
		Short: "Bring a prefix, or everything, back to how it was",
		Long: `Bring keys back to how they were at a moment within the retention, and delete those that have come since.
These are new commits, so watchers see them, and another restore can undo them. Up to 16 MiB of changes
are one transaction. Stop other writers first, or what they write meanwhile may be kept or overwritten.
It refuses a moment at which there were no such keys. See it beforehand with: picket export --at MOMENT [PREFIX]`,
		Args: between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if hlc.Timestamp(a.at) == kv.Now {
				return usagef("say with --at which moment to go back to")
			}
			var keys span.Span
			if len(args) > 0 {
				keys = span.Prefix([]byte(args[0]))
			}
			a.config.Existing = true
			return a.withWriter(cmd.Context(), func(ctx context.Context, w kv.Backend) error { return a.restore(ctx, w, keyspace.Span(keys)) })
		},
	})
	a.addAt(cmd, "go back to")
	return cmd
}

func (a *app) restore(ctx context.Context, w kv.Backend, keys span.Span) error {
	if err := w.Lineage().CheckMoment(hlc.Timestamp(a.at)); err != nil {
		return err
	}
	bar := newProgress("restoring", -1, true)
	r, err := transfer.Restore(ctx, w, keys, hlc.Timestamp(a.at), bar.add)
	bar.end()
	switch {
	case err != nil && r.Transactions > 0:
		return fmt.Errorf("%w\nOnly %s are restored: run it again to finish", err, plural(int(r.Put+r.Deleted), "key"))
	case err != nil:
		return err
	case a.json:
		return printJSON(a, r)
	}
	a.printf("put back %s and deleted %d, in %s\n", plural(int(r.Put), "key"), r.Deleted, plural(r.Transactions, "transaction"))
	return nil
}
