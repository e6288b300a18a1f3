package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/tools/script"
	"github.com/picketdb/picket/internal/tools/transfer"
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
		q, count := kv.Query{Span: prefixSpan(args), Reverse: *reverse, Limit: int(min(*limit, maxFirstPage))}, uint(0)
		return a.readEntries(cmd.Context(), transfer.EntryQuery{Query: q, TTLs: a.json}, func(e transfer.Entry) (bool, error) {
			count++
			return count != *limit, a.printEntry(e)
		})
	}
	return cmd
}

// maxFirstPage is the most keys that a scan with a limit asks for at first.
const maxFirstPage = 256

func prefixRange(args []string) picket.Range {
	if len(args) == 0 {
		return picket.Range{}
	}
	return picket.Prefix([]byte(args[0]))
}

// prefixSpan is prefixRange as it is stored.
func prefixSpan(args []string) span.Span { return keyspace.Span(span.Span(prefixRange(args))) }

func (a *app) printEntry(e transfer.Entry) error {
	if a.json {
		line := entryLine(e)
		line.Revision = int64(e.Revision)
		return printJSON(a, line)
	}
	_, err := fmt.Fprintf(a.out, "%s\t%s\n", script.Quote(e.Key), script.Quote(e.Value))
	return err
}
