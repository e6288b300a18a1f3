package main

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/txn"
)

const openingBalance = 100

type bank struct {
	pools    [2]*pgxpool.Pool
	db       *picket.DB
	branches [2]txn.Resource[pgx.Tx]
	trail    txn.Resource[*picket.Tx]
	domain   *txn.Domain
}

func (b *bank) openAccounts(ctx context.Context) error {
	for i, first := range "AN" {
		if _, err := b.pools[i].Exec(ctx, fmt.Sprintf(`CREATE TABLE IF NOT EXISTS accounts AS
			SELECT chr(%d + n) AS name, %d::bigint AS balance FROM generate_series(0, 12) n`, first, openingBalance)); err != nil {
			return err
		}
	}
	return nil
}

func (b *bank) transfer(ctx context.Context, from, to string, amount int) error {
	err := b.domain.Update(ctx, func(tx *txn.Tx) error {
		note := func(_ context.Context, trail *picket.Tx) error {
			return trail.Append([]byte("trail/"), fmt.Appendf(nil, "%s %s %d", from, to, amount))
		}
		return errors.Join(b.add(tx, from, -amount), b.add(tx, to, amount), txn.Stage(tx, b.trail, note))
	})
	if err == nil {
		fmt.Println("committed")
	}
	return err
}

func (b *bank) add(tx *txn.Tx, account string, amount int) error {
	branch := b.branches[0]
	if account >= "N" {
		branch = b.branches[1]
	}
	return txn.Stage(tx, branch, func(ctx context.Context, tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, "UPDATE accounts SET balance = balance + $2 WHERE name = $1 AND balance + $2 >= 0", account, amount)
		if err == nil && tag.RowsAffected() == 0 {
			return fmt.Errorf("account %q has too little, or is not one of A to Z", account)
		}
		return err
	})
}

// audit reads three systems, which have no common snapshot, so no transfer may run meanwhile.
func (b *bank) audit(ctx context.Context) error {
	balances, replayed, total, transfers := map[string]int{}, map[string]int{}, 0, 0
	for _, pool := range b.pools {
		var (
			name    string
			balance int
		)
		rows, _ := pool.Query(ctx, "SELECT name, balance FROM accounts") // rows has the error too
		if _, err := pgx.ForEachRow(rows, []any{&name, &balance}, func() error {
			balances[name], replayed[name], total = balance, openingBalance, total+balance
			return nil
		}); err != nil {
			return err
		}
	}
	if err := b.db.View(ctx, func(tx *picket.Tx) error {
		for item, err := range tx.Scan(picket.Prefix([]byte("trail/"))) {
			if err != nil {
				return err
			}
			from, to, amount := "", "", 0
			if _, err := fmt.Sscan(string(item.Value), &from, &to, &amount); err != nil {
				return fmt.Errorf("%s: %w", item.Key, err)
			}
			replayed[from] -= amount
			replayed[to] += amount
			transfers++
		}
		return nil
	}); err != nil {
		return err
	}
	if !maps.Equal(balances, replayed) {
		return fmt.Errorf("the balances are %v, and the trail gives %v", balances, replayed)
	}
	fmt.Printf("total %d, transfers %d, and the trail matches\n", total, transfers)
	return nil
}
