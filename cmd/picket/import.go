package main

import (
	"context"
	"io"
	"iter"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/jsonl"
	"github.com/picketdb/picket/internal/node"
)

func (a *app) importCommand() *cobra.Command {
	source := new(etcdSource)
	cmd := a.writing(&cobra.Command{
		Use:   "import FILE | --from-etcd ENDPOINT",
		Short: "Load JSON Lines from a file or from stdin with -, or copy an etcd",
		Long: `Load lines like {"key": "k", "value": "v"}. For bytes that are not text, use key_base64
or value_base64. Lines are committed in order, a few megabytes at a time. At a bad line the
import stops, with all before it committed. It is safe to run again.

With --from-etcd, copy a running etcd into an empty database instead. That takes no snapshot file.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if source.endpoint != "" {
				return exactly(0)(cmd, args)
			}
			return exactly(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if source.endpoint != "" {
				return a.importEtcd(cmd.Context(), source)
			}
			return a.importFile(cmd.Context(), args[0])
		},
	})
	source.addFlags(cmd.Flags())
	return cmd
}

func (a *app) importFile(ctx context.Context, name string) error {
	l := &loader[picket.Item]{noun: "key", parse: parseItems, put: func(tx *picket.Tx, item picket.Item) error { return tx.Put(item.Key, item.Value) }}
	if err := l.loadFile(ctx, a, name); err != nil {
		return err
	}
	if a.json {
		return printJSON(a, struct {
			Keys     int   `json:"keys"`
			Revision int64 `json:"revision"`
		}{l.rows, l.revision})
	}
	a.printf("imported %s\n", plural(l.rows, "key"))
	return nil
}

func parseItems(ctx context.Context, r io.Reader) iter.Seq2[row[picket.Item], error] {
	return func(yield func(row[picket.Item], error) bool) {
		for l, err := range lines(ctx, r) {
			var item picket.Item
			if err == nil {
				item, err = parseItem(l)
			}
			if !yield(row[picket.Item]{item, l.number, len(item.Key) + len(item.Value)}, err) {
				return
			}
		}
	}
}

func parseItem(l line) (item picket.Item, err error) {
	if item.Key, item.Value, err = jsonl.Parse(l.text); err == nil {
		err = node.CheckWrite(item.Key, item.Value)
	}
	if err != nil {
		return item, l.blame(err)
	}
	return item, nil
}
