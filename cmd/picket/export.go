package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/reader"
	"github.com/picketdb/picket/internal/tools/jsonl"
	"github.com/picketdb/picket/internal/tools/transfer"
)

func (a *app) exportCommand() *cobra.Command {
	return a.reading(&cobra.Command{
		Use:   "export [PREFIX]",
		Short: "Print one snapshot as JSON Lines",
		Long: `Print one snapshot in the form that import reads. Bytes that are not UTF-8 go in key_base64 or value_base64.
A key with an etcd lease has the lease's id in lease, and its time to live in lease_ttl.
One that was put to expire has its deadline in expires.`,
		Args: between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			bar := newProgress("exporting", -1, !isTerminal(os.Stdout))
			defer bar.end()
			q := transfer.EntryQuery{Query: kv.Query{Span: prefixSpan(args)}, TTLs: true}
			return a.readEntries(cmd.Context(), q, func(e transfer.Entry) (bool, error) {
				bar.add(int64(len(e.Key) + len(e.Value)))
				return true, printJSON(a, entryLine(e))
			})
		},
	})
}

func entryLine(e transfer.Entry) jsonl.Line {
	if e.Value == nil {
		e.Value = []byte{} // or it would be left out
	}
	line := jsonl.NewLine(e.Key, e.Value)
	line.SetLease(e.Lease, e.TTL)
	line.SetExpires(e.Expires)
	return line
}

// readEntries is for each command whose output import can read. It visits one snapshot, until visit returns false.
func (a *app) readEntries(ctx context.Context, q transfer.EntryQuery, visit func(transfer.Entry) (bool, error)) error {
	db, err := connect(ctx, a, false,
		func(endpoints string, config node.Config) (kv.Reader, error) { return dial(ctx, endpoints, config) },
		func(config node.Config) (kv.Reader, error) { return reader.Open(ctx, config) })
	if err != nil {
		return err
	}
	plain := wait.Plain(ctx)
	snapshot, err := db.Snapshot(plain, kv.Read{At: hlc.Timestamp(a.at)})
	if err == nil {
		err = closeAfter(snapshot, transfer.ReadEntries(plain, snapshot, q, visit))
	}
	return closeAfter(db, err)
}
