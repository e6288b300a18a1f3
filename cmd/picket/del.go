package main

import (
	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
)

func (a *app) delCommand() *cobra.Command {
	return a.writing(&cobra.Command{
		Use:   "del KEY",
		Short: "Remove a key, if it is there",
		Args:  exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			revision, err := a.update(cmd.Context(), func(tx *picket.Tx) error { return tx.Delete([]byte(args[0])) })
			if err != nil {
				return err
			}
			return a.printRevision(revision)
		},
	})
}
