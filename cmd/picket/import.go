package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/tools/transfer"
)

func (a *app) importCommand() *cobra.Command {
	source := new(etcdSource)
	cmd := a.writing(&cobra.Command{
		Use:   "import FILE | --from-etcd ENDPOINT",
		Short: "Load JSON Lines or a dump of etcd from a file or from stdin with -, or copy an etcd",
		Long: `Load lines like {"key": "k", "value": "v"}. For bytes that are not text, use key_base64
or value_base64. Lines are committed in order, a few megabytes at a time. At a bad line the
import stops, with all before it committed. It is safe to run again. A key that export printed
with a lease gets it again.

It also reads what etcdctl get --prefix "" -w json prints. That does not say how long a lease
lasts, so keys with a lease are left out, and named.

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
	file := new(keyFile)
	l := &loader[transfer.Entry]{noun: "key", parse: file.parse, connect: a.connectForEntries}
	if err := l.loadFile(ctx, name); err != nil {
		return err
	}
	file.printNotes()
	if a.json {
		return printJSON(a, struct {
			Keys     int   `json:"keys"`
			Revision int64 `json:"revision"`
			Leased   int   `json:"leased_keys,omitzero"`
			LeftOut  int   `json:"leased_keys_left_out,omitzero"`
			Partial  bool  `json:"partial_dump,omitzero"`
		}{l.rows, l.revision, file.leased, file.dump.Leased, file.dump.Partial})
	}
	a.printf("imported %s\n", plural(l.rows, "key"))
	return nil
}

func (a *app) connectForEntries(ctx context.Context, load func(committer[transfer.Entry]) error) error {
	return a.withWriter(ctx, func(_ context.Context, db kv.Backend) error {
		return load(func(ctx context.Context, rows []row[transfer.Entry]) (int64, error) {
			entries := make([]transfer.Entry, len(rows))
			for i, r := range rows {
				entries[i] = r.value
			}
			revision, err := transfer.PutEntries(wait.Plain(ctx), db, entries)
			return int64(revision), err
		})
	})
}
