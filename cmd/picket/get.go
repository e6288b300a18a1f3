package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/tools/transfer"
)

func (a *app) getCommand() *cobra.Command {
	return a.reading(&cobra.Command{
		Use:   "get KEY",
		Short: "Print a key's value",
		Long:  "Print a key's value and a newline. A missing key exits 1.",
		Args:  exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			key := []byte(args[0])
			e, err := a.getEntry(cmd.Context(), key)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(a, entryLine(e))
			}
			a.printf("%s\n", e.Value)
			return nil
		},
	})
}

func (a *app) getEntry(ctx context.Context, key []byte) (found transfer.Entry, err error) {
	if err := kv.CheckKey(key); err != nil {
		return found, fmt.Errorf("get %.80q: %w", key, err)
	}
	q := transfer.EntryQuery{Query: kv.Query{Span: span.Point(keyspace.Stored(key))}, TTLs: a.json}
	err = a.readEntries(ctx, q, func(e transfer.Entry) (bool, error) {
		found = e
		return false, nil
	})
	if err == nil && found.Key == nil {
		err = fmt.Errorf("get %.80q: %w", key, picket.ErrNotFound)
	}
	return found, err
}
