package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/jsonl"
)

func (a *app) getCommand() *cobra.Command {
	return a.reading(&cobra.Command{
		Use:   "get KEY",
		Short: "Print a key's value",
		Long:  "Print a key's value and a newline. A missing key exits 1.",
		Args:  exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.view(cmd, func(tx *picket.Tx) error {
				key := []byte(args[0])
				value, err := tx.Get(key)
				if err != nil {
					return fmt.Errorf("get %.80q: %w", key, err)
				}
				if a.json {
					return printJSON(a, jsonl.NewLine(key, value))
				}
				a.printf("%s\n", value)
				return nil
			})
		},
	})
}
