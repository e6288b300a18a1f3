package main

import (
	"errors"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/garbage"
)

func (a *app) collectCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "collect",
		Short: "Delete the objects that nothing needs",
		Long: `Delete the data of cells that have been split, the uploads of writers that died, and their node leases.
A process that stays up does this by itself. It takes no lease, and is safe at any time.`,
		Args: exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.config.ReadOnly = true // it must not make a database
			store, err := node.OpenStore(cmd.Context(), a.settings())
			if err != nil {
				return err
			}
			freed, err := garbage.Collect(cmd.Context(), store.Bucket)
			err = errors.Join(err, store.Close())
			switch {
			case err != nil:
				return store.Named(err)
			case a.json:
				return printJSON(a, freed)
			}
			a.printf("deleted %s, %s\n", plural(freed.Objects, "object"), humanize.IBytes(uint64(freed.Bytes)))
			return nil
		},
	}
}
