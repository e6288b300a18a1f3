package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/jsonl"
	"github.com/picketdb/picket/internal/script"
)

func (a *app) scanCommand() *cobra.Command {
	cmd := a.reading(&cobra.Command{
		Use:   "scan [PREFIX]",
		Short: "List keys and values",
		Long: `Print a line for each key: key, tab, value. Either is put in double quotes, with
escapes, if it has a control character, is not UTF-8, or starts with a quote.`,
		Args: between(0, 1),
	})
	reverse := cmd.Flags().Bool("reverse", false, "start from the last key")
	limit := cmd.Flags().Uint("limit", 0, "stop after this many keys")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.view(cmd, func(tx *picket.Tx) error {
			items, count := tx.Scan(prefixRange(args)), uint(0)
			if *reverse {
				items = tx.ScanReverse(prefixRange(args))
			}
			for item, err := range items {
				if err == nil {
					err = a.printItem(item)
				}
				if count++; err != nil || count == *limit {
					return err
				}
			}
			return nil
		})
	}
	return cmd
}

func prefixRange(args []string) picket.Range {
	if len(args) == 0 {
		return picket.Range{}
	}
	return picket.Prefix([]byte(args[0]))
}

func (a *app) printItem(item picket.Item) error {
	if a.json {
		line := jsonl.NewLine(item.Key, item.Value)
		line.Revision = item.Revision
		return printJSON(a, line)
	}
	_, err := fmt.Fprintf(a.out, "%s\t%s\n", script.Quote(item.Key), script.Quote(item.Value))
	return err
}
