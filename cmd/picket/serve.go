package main

import (
	"bytes"
	"log/slog"
	"math"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/api/etcdapi"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/cluster"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/server"
	"github.com/picketdb/picket/internal/storage/placement"
)

// ballast is never touched, so it takes no memory itself. It keeps a small heap from being collected many times a second.
const ballast = 96 << 20

// serveFlags are those that do not go straight into the settings.
type serveFlags struct {
	server.Config
	borders        []string
	retention      time.Duration
	splitSize      string
	tls            tlsFiles
	clientCertAuth bool
}

func (a *app) serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node",
		Long: `Run a node. Nodes that have the same --store find each other through it and share its cells,
and any of them takes any request. On one machine, each needs its own --name and --listen.
SIGTERM or Ctrl-C hands its cells to the others.

Any flag can also be set in the environment, as PICKET_MAX_LAG for --max-lag, or in the file that --config names.
A flag wins, then the environment, then the file.`,
		Args: exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.serve(a, cmd) },
	}
	flags := cmd.Flags()
	flags.String(configFlag, "", "read settings from this YAML `file`, whose keys are the names of these flags")
	flags.StringVar(&f.Listen, "listen", server.DefaultListen, "the `address` for clients, other nodes and HTTP")
	flags.StringVar(&f.BoltListen, "bolt-listen", "", "serve Cypher to Neo4j's drivers at this `address`, such as 127.0.0.1:7687 (default: off)")
	flags.StringSliceVar(&f.MetricsURLs, "listen-metrics-urls", nil, "further `URLs` at which to serve health and metrics alone, with no client certificate")
	flags.StringVar(&f.Cluster.Address, "advertise", "", "the `address` at which others reach this node (default: that of --listen, or this host's name)")
	flags.StringVar(&a.config.Name, "name", "", "this node's name, which it keeps across restarts (default: this host's)")
	flags.StringSliceVar(&f.borders, "split-at", nil, "the `keys` at which cells start, if this node makes the database")
	flags.StringVar(&f.splitSize, "split-size", humanize.IBytes(uint64(cluster.DefaultSplitting.Size)), "split a cell that has grown to this `size`, at least 32MiB; 0 is never")
	flags.IntVar(&f.Cluster.Splitting.Load, "split-load", cluster.DefaultSplitting.Load,
		"split a cell that has had this many reads and commits a second for a minute, so that other nodes can share them; 0 is never")
	flags.DurationVar(&a.config.Lease, "lease", node.DefaultLease, "how long the cells of a node that has died stay out of service, if no other node can vouch for that")
	flags.DurationVar(&f.Cluster.Heartbeat, "heartbeat", node.DefaultHeartbeat, "how often to compare clocks with the others, and to look at who should have which cell; a short --lease shortens the default")
	flags.DurationVar(&f.Cluster.MaxOffset, "max-offset", node.DefaultMaxOffset, "how far its clock may be from the others'; the same on all nodes")
	flags.IntVar(&f.Cluster.Quorum.Replicas, "replicas", 1,
		"how many nodes keep each cell's last commits on disk, in --cache-dir, so that a commit need not wait for the store")
	flags.IntVar(&f.Cluster.Quorum.Write, "write-quorum", 0, "how many of the replicas must have a commit (default: a majority)")
	flags.DurationVar(&f.Cluster.MaxLag, "max-lag", cluster.DefaultMaxLag,
		"with replicas, how far the store may fall behind before writes wait, from 1s to 1h; it adds to --lease, and so to the wait after all nodes are lost")
	flags.IntVar(&a.config.PutBudget, "put-budget", node.DefaultPutBudget,
		"log PUTs a second, for all of this node's cells together; it does not apply to a directory, and delays no commit while no other PUT is in flight")
	flags.DurationVar(&f.retention, "retention", node.DefaultRetention, "how long past revisions can be read; if given, it is stored with the database")
	flags.DurationVar(&f.ProgressInterval, "watch-progress-notify-interval", etcdapi.DefaultProgressInterval,
		"how often an idle etcd watch that asks for it is told how far it has come")
	flags.StringVar(&f.tls.cert, "cert-file", "", "serve clients by TLS, with this certificate")
	flags.StringVar(&f.tls.key, "key-file", "", "the key of --cert-file")
	flags.StringVar(&f.tls.ca, "trusted-ca-file", "", "require clients to show a certificate from this authority")
	flags.BoolVar(&f.clientCertAuth, "client-cert-auth", false, "require clients to show a certificate from --trusted-ca-file")
	flags.BoolVar(&f.Insecure, "insecure", false, "listen beyond loopback though clients are not authenticated")
	return cmd
}

func (f *serveFlags) serve(a *app, cmd *cobra.Command) error {
	filled, err := fillFlags(cmd.Flags())
	if err != nil {
		return usageError{err}
	}
	if err := f.complete(a, cmd); err != nil {
		return filled.explain(err)
	}
	defer runtime.KeepAlive(make([]byte, ballast))
	s, err := server.Start(cmd.Context(), f.Config)
	if err != nil {
		return filled.explain(err)
	}
	s.Logger.Info("listening", "address", s.Listening, "name", s.Name, "store", a.config.Store, "tls", f.TLS != nil)
	if s.BoltListening != "" {
		s.Logger.Info("listening for Bolt", "address", s.BoltListening)
	}
	if cells := s.Cells(); slices.ContainsFunc(s.Borders, func(key []byte) bool {
		return !bytes.Equal(keyspace.User(cells.Holding(keyspace.Stored(key)).Span.Start), key)
	}) {
		s.Logger.Warn("--split-at is passed over, since the database was made with other borders: see picket split")
	}
	<-cmd.Context().Done()
	s.Logger.Info("stopping")
	return s.Close()
}

func (f *serveFlags) complete(a *app, cmd *cobra.Command) (err error) {
	if cmd.Flags().Changed("write-quorum") && f.Cluster.Quorum.Write == 0 || f.Cluster.Quorum.Replicas == 0 {
		return usagef("--replicas and --write-quorum cannot be 0")
	}
	if f.Cluster.MaxLag == 0 {
		return usagef("--max-lag cannot be 0: for commits that always wait for the store, leave out --replicas")
	}
	if cmd.Flags().Changed("max-lag") && f.Cluster.Quorum.Replicas == 1 {
		return usagef("--max-lag needs --replicas: without them, every commit waits for the store")
	}
	size, err := humanize.ParseBytes(f.splitSize)
	if err != nil {
		return usagef("--split-size %q is not a size such as 512MiB", f.splitSize)
	}
	f.Cluster.Splitting.Size = int64(min(size, math.MaxInt64))
	f.Node = a.settings()
	if f.Cluster.Quorum.Replicas > 1 && f.Node.CacheDir == "" {
		return usagef("--replicas keeps the last commits in --cache-dir: give one that lasts, since the default may be cleared at any time")
	}
	f.Node.Borders = keys(f.borders)
	if cmd.Flags().Changed("retention") {
		f.Node.Retention = &f.retention
	}
	// A node that is silent must be out of the membership by the time that its lease has run out.
	if !cmd.Flags().Changed("heartbeat") {
		f.Cluster.Heartbeat = max(time.Second, min(f.Cluster.Heartbeat, f.Node.Lease/placement.LiveIntervals))
	}
	options := new(slog.HandlerOptions)
	if a.verbose {
		options.Level = slog.LevelDebug
	}
	f.Node.Logger = slog.New(slog.NewTextHandler(os.Stderr, options))
	if a.json {
		f.Node.Logger = slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	f.Node.OnCreate = func() { f.Node.Logger.Info("made a new database", "store", f.Node.Store) }
	f.TLS, err = f.tls.forServer(f.clientCertAuth, f.Node.Logger)
	return err
}
