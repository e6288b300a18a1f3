package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/tools/bench"
)

func (a *app) benchCommand() *cobra.Command {
	load := bench.Default
	cmd := a.writing(&cobra.Command{
		Use:   "bench",
		Short: "Measure a store, or any server that speaks etcd's protocol",
		Long: `Have clients repeat an operation on random keys, and print the rate and the latency.
With --endpoints they use etcd's client, on 8 connections. Otherwise they use Picket's own API.

  put      write a key
  get      read a key
  update   read a key and write it, in one transaction
  pair     the same with two keys, one on each side of the prefix followed by 8
  counter  all clients update the same key

The keys lie under a prefix that must be unused. They are deleted afterwards, and their history stays for the retention.`,
		Args: exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := load.Validate(); err != nil {
				return usageError{err}
			}
			return a.withLoadable(cmd.Context(), func(s bench.SharedStore) error {
				bar := newSpinner("measuring")
				result, err := load.Borrow(cmd.Context(), s)
				bar.end()
				if err != nil {
					return err
				}
				return a.printResult(load, result)
			})
		},
	})
	flags := cmd.Flags()
	flags.StringVar((*string)(&load.Work), "work", string(load.Work), "put, get, update, pair or counter")
	flags.IntVar(&load.Clients, "clients", load.Clients, "how many operations run at once")
	flags.IntVar(&load.Keys, "keys", load.Keys, "how many keys they choose from")
	flags.IntVar(&load.ValueSize, "value-size", load.ValueSize, "the bytes in a value")
	flags.DurationVar(&load.Duration, "duration", load.Duration, "how long to measure")
	flags.StringVar(&load.Prefix, "prefix", load.Prefix, "what the keys start with")
	return cmd
}

func (a *app) withLoadable(ctx context.Context, fn func(bench.SharedStore) error) error {
	if a.endpoints == "" {
		return a.withDB(ctx, true, func(db *picket.DB) error { return fn(bench.DB{DB: db}) })
	}
	config, err := a.tls.load()
	if err := cmp.Or(err, a.login.complete()); err != nil {
		return err
	}
	etcd, err := bench.DialEtcd(ctx, strings.Split(a.endpoints, ","), clientv3.Config{TLS: config, Username: a.login.name, Password: a.login.password})
	if err != nil {
		return err
	}
	return closeAfter(etcd, fn(etcd))
}

func (a *app) printResult(load bench.Load, r bench.Result) error {
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	if a.json {
		return printJSON(a, struct {
			Work       bench.Work `json:"work"`
			Clients    int        `json:"clients"`
			Operations int64      `json:"operations"`
			Rate       float64    `json:"per_second"`
			P50        float64    `json:"p50_ms"`
			P99        float64    `json:"p99_ms"`
			Max        float64    `json:"max_ms"`
		}{load.Work, load.Clients, r.Operations, r.Rate(), ms(r.P50), ms(r.P99), ms(r.Max)})
	}
	a.printf("%s, %s: %.0f a second; p50 %.3f ms, p99 %.3f ms, slowest %.3f ms\n", load.Work, plural(load.Clients, "client"), r.Rate(), ms(r.P50), ms(r.P99), ms(r.Max))
	return nil
}
