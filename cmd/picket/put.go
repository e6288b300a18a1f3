package main

import (
	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
)

func (a *app) putCommand() *cobra.Command {
	return a.writing(&cobra.Command{
		Use:   "put KEY VALUE",
		Short: "Set a key",
		Args:  exactly(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			revision, err := a.update(cmd.Context(), func(tx *picket.Tx) error { return tx.Put([]byte(args[0]), []byte(args[1])) })
			if err != nil {
				return err
			}
			return a.printRevision(revision)
		},
	})
}
