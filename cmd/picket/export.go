package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/jsonl"
)

func (a *app) exportCommand() *cobra.Command {
	return a.reading(&cobra.Command{
		Use:   "export [PREFIX]",
		Short: "Print one snapshot as JSON Lines",
		Long:  "Print one snapshot in the form that import reads. Bytes that are not UTF-8 go in key_base64 or value_base64.",
		Args:  between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.view(cmd, func(tx *picket.Tx) error {
				bar := newProgress("exporting", -1, !isTerminal(os.Stdout))
				defer bar.end()
				for item, err := range tx.Scan(prefixRange(args)) {
					if err == nil {
						err = printJSON(a, jsonl.NewLine(item.Key, item.Value))
					}
					if err != nil {
						return err
					}
					bar.add(int64(len(item.Key) + len(item.Value)))
				}
				return nil
			})
		},
	})
}
