// Bank keeps accounts A to M in one PostgreSQL and N to Z in another, with an audit
// trail in Picket. Each transfer commits on all of them or on none, by a log in etcd.
//
//	bank [flags] transfer FROM TO AMOUNT
//	bank [flags] audit
//
// With -step a transfer stops at each step, so that you can kill it or any server there.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/txn"
	"github.com/picketdb/picket/txn/etcdtxn"
	"github.com/picketdb/picket/txn/pgtxn"
	"github.com/picketdb/picket/txn/pickettxn"
)

var (
	amURL  = flag.String("am", "postgres://postgres@127.0.0.1:5433/postgres", "the PostgreSQL of accounts A to M")
	nzURL  = flag.String("nz", "postgres://postgres@127.0.0.1:5434/postgres", "the PostgreSQL of accounts N to Z")
	nodes  = flag.String("picket", "127.0.0.1:2381", "the Picket nodes that keep the trail")
	etcd   = flag.String("etcd", "127.0.0.1:2379", "the etcd members that keep the decisions")
	paused = flag.Bool("step", false, "wait for Enter at each step of a transfer")
)

func main() {
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bank:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	switch {
	case len(args) == 1 && args[0] == "audit":
		return withBank(ctx, func(b *bank) error { return b.audit(ctx) })
	case len(args) == 4 && args[0] == "transfer":
		amount, err := strconv.Atoi(args[3])
		if err != nil || amount <= 0 {
			return fmt.Errorf("the amount %q is not a whole number above 0", args[3])
		}
		return withBank(ctx, func(b *bank) error { return b.transfer(ctx, args[1], args[2], amount) })
	}
	return errors.New("usage: bank [flags] transfer FROM TO AMOUNT, or bank [flags] audit; -h lists the flags")
}

func withBank(ctx context.Context, fn func(*bank) error) (err error) {
	b := &bank{}
	for i, url := range []string{*amURL, *nzURL} {
		if b.pools[i], err = pgxpool.New(ctx, url); err != nil {
			return err
		}
		defer b.pools[i].Close()
	}
	if b.db, err = picket.Dial(ctx, *nodes); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.db.Close()) }()
	client, err := clientv3.New(clientv3.Config{Endpoints: strings.Split(*etcd, ","), Logger: zap.NewNop()})
	if err != nil {
		return err
	}
	defer client.Close() //nolint:errcheck // it reports its own cancellation

	b.branches[0], b.branches[1] = pgtxn.New("am", b.pools[0]), pgtxn.New("nz", b.pools[1])
	b.trail = pickettxn.New("trail", b.db)
	store := etcdtxn.Store(client)
	if *paused {
		store = b.pauseAtEachStep(store)
	}

	// Open settles whatever an earlier run left in doubt.
	log := txn.ReplicatedLog(store, "bank", "teller")
	if b.domain, err = txn.Open(ctx, log, []txn.Participant{b.branches[0], b.branches[1], b.trail}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.domain.Close()) }()
	if err := b.openAccounts(ctx); err != nil {
		return err
	}
	return fn(b)
}
