package main

import (
	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/node"
)

func (a *app) initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Make a database",
		Long:  "Make a database with the given cell borders. Without init, the first write makes one with a single cell.",
		Args:  exactly(0),
	}
	borders := cmd.Flags().StringSlice("split-at", nil, "the `keys` at which cells start, with commas between")
	retention := cmd.Flags().Duration("retention", node.DefaultRetention, "how long past revisions can be read")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config := a.settings()
		config.Retention = retention
		config.Borders = keys(*borders)
		made, err := node.Create(cmd.Context(), config)
		if err != nil {
			return err
		}
		if a.json {
			return printJSON(a, struct {
				Database string `json:"database"`
				Cells    int    `json:"cells"`
			}{made.Database, len(made.Cells)})
		}
		a.printf("made a database of %s in %s\n", plural(len(made.Cells), "cell"), config.Store)
		return nil
	}
	return cmd
}
