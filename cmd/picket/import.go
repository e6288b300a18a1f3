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
	var snapshot string
	cmd := a.writing(&cobra.Command{
		Use:   "import FILE | --from-etcd ENDPOINT [--follow] | --from-etcd-snapshot FILE",
		Short: "Load JSON Lines or a dump of etcd from a file or from stdin with -, or copy an etcd",
		Long: `Load lines like {"key": "k", "value": "v"}. For bytes that are not text, use key_base64
or value_base64. Lines are committed in order, a few megabytes at a time. At a bad line the
import stops, with all before it committed. It is safe to run again. A key that export printed
with a lease gets it again.

It also reads what etcdctl get --prefix "" -w json prints. That does not say how long a lease
lasts, so keys with a lease are left out, and named.

With --from-etcd or --from-etcd-snapshot, copy an etcd into an empty database instead: its keys,
leases, users and roles. Users and roles come from a running etcd only if --etcd-user is root.

With --follow, etcd stays in use meanwhile. Once the command has caught up, stop all that writes
to etcd, and press Ctrl-C or send SIGTERM. It then says that it is safe to switch and exits with 0,
or says that etcd is still being written to and follows on. A second signal before it answers gives up.`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case source.endpoint != "" && snapshot != "":
				return usagef("give --from-etcd or --from-etcd-snapshot, not both")
			case source.follow && source.endpoint == "":
				return usagef("--follow needs --from-etcd")
			case source.endpoint != "" || snapshot != "":
				return exactly(0)(cmd, args)
			}
			return exactly(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case source.endpoint != "":
				return a.importEtcd(cmd.Context(), source)
			case snapshot != "":
				return a.importSnapshot(cmd.Context(), snapshot)
			}
			return a.importFile(cmd.Context(), args[0])
		},
	})
	source.addFlags(cmd.Flags())
	cmd.Flags().StringVar(&snapshot, "from-etcd-snapshot", "", "load this `file` from etcdctl snapshot save, or a member's snap/db, into an empty database")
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
