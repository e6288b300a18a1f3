package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/tools/script"
)

func (a *app) splitCommand() *cobra.Command {
	return a.writing(&cobra.Command{
		Use:   "split KEY",
		Short: "Make a cell start at a key",
		Long: `Split the cell that holds KEY, so that a new one starts there. It copies no data, and transactions,
leases and watches carry on. If a cell starts there already, it does nothing. Cells do not merge again.`,
		Args: exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			border := keyspace.Stored([]byte(args[0]))
			if err := node.CheckBorder(border); err != nil {
				return usageError{err}
			}
			a.config.Existing = true
			err := a.withWriter(cmd.Context(), func(ctx context.Context, w kv.Backend) error { return w.Split(ctx, border) })
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(a, struct {
					Start string `json:"start"`
				}{script.Quote([]byte(args[0]))})
			}
			a.printf("a cell starts at %s\n", script.Quote([]byte(args[0])))
			return nil
		},
	})
}
