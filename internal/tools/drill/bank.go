package drill

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/oklog/ulid/v2"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/tools/script"
)

const (
	bankCells, accounts = 4, 40
	openingBalance      = 1000
	tellers             = 8
	kills               = 5
	// A writer is killed after up to twice this many transfers.
	transfersPerLife = 30

	receiptPrefix = "receipt/"
)

func account(i int) string { return fmt.Sprintf("account/%02d", i) }

// Bank shows that transfers between cells are all or nothing, and stay, when their writer is killed.
func Bank(ctx context.Context, s Stage) error {
	if err := openAccounts(ctx, s); err != nil {
		return err
	}
	s.say("%d accounts in %d cells hold %d in all.", accounts, bankCells, accounts*openingBalance)
	var acknowledged []string
	for range kills {
		receipts, err := liveAndDie(ctx, s)
		if err != nil {
			return err
		}
		acknowledged = append(acknowledged, receipts...)
		if err := audit(ctx, s, acknowledged); err != nil {
			return err
		}
	}
	s.say("A last writer recovers what was in doubt, and rewrites every account.")
	err := using(ctx, s.config("bank"), func(db *picket.DB) error {
		return runScript(ctx, db, accounts, func(i int) string { return "add " + account(i) + " 0" })
	})
	if err != nil {
		return err
	}
	return audit(ctx, s, acknowledged)
}

func runScript(ctx context.Context, db *picket.DB, n int, line func(int) string) error {
	ops := make([]script.Op, n)
	for i := range ops {
		var err error
		if ops[i], err = script.Parse(line(i)); err != nil {
			return err
		}
	}
	return db.Update(ctx, func(tx *picket.Tx) error {
		_, err := script.Run(tx, ops)
		return err
	})
}

func openAccounts(ctx context.Context, s Stage) error {
	var borders []string
	for i := 1; i < bankCells; i++ {
		borders = append(borders, account(i*accounts/bankCells))
	}
	return using(ctx, s.config("bank", borders...), func(db *picket.DB) error {
		return runScript(ctx, db, accounts, func(i int) string { return fmt.Sprintf("put %s %d", account(i), openingBalance) })
	})
}

// transfer moves money between cells, and leaves a receipt in the same transaction.
func (a *actor) transfer(ctx context.Context) {
	const perCell = accounts / bankCells
	for ctx.Err() == nil {
		from, amount := rand.N(accounts), 1+rand.N(50)
		to := (from - from%perCell + perCell + rand.N(accounts-perCell)) % accounts
		receipt := receiptPrefix + ulid.Make().String()
		lines := []string{
			fmt.Sprintf("add %s %d", account(from), -amount),
			fmt.Sprintf("add %s %d", account(to), amount),
			fmt.Sprintf("put %s %s %s %d", receipt, account(from), account(to), amount),
		}
		a.report(receipt, runScript(ctx, a.db, len(lines), func(i int) string { return lines[i] }))
	}
}

// liveAndDie returns the receipts of all the transfers that one writer acknowledged.
func liveAndDie(ctx context.Context, s Stage) (receipts []string, err error) {
	p, err := s.start(ctx, role{Name: "bank", Lease: node.DefaultLease})
	if err != nil {
		return nil, err
	}
	defer p.kill()
	if err := p.send(order{Action: actTransfer}); err != nil {
		return nil, err
	}
	for range transfersPerLife + rand.N(transfersPerLife) {
		r, err := p.succeed()
		if err != nil {
			return nil, err
		}
		receipts = append(receipts, r.Key)
	}
	if err := p.cmd.Process.Kill(); err != nil {
		return nil, err
	}
	// What is still in the pipe was acknowledged too.
	for r := (report{}); p.reports.Decode(&r) == nil && r.Error == ""; {
		receipts = append(receipts, r.Key)
	}
	s.say("A writer (pid %d) with %d tellers acknowledges %d transfers, and gets kill -9.", p.pid(), tellers, len(receipts))
	return receipts, nil
}

// audit requires each balance to be what the receipts make it, so that half a transfer would show.
func audit(ctx context.Context, s Stage, acknowledged []string) error {
	all, err := s.read(ctx)
	if err != nil {
		return err
	}
	for _, receipt := range acknowledged {
		if _, ok := all[receipt]; !ok {
			return broken("the acknowledged transfer %s is missing", receipt)
		}
	}
	moved := map[string]int{}
	for key, value := range all {
		if !strings.HasPrefix(key, receiptPrefix) {
			continue
		}
		var (
			from, to string
			amount   int
		)
		if _, err := fmt.Sscan(value, &from, &to, &amount); err != nil {
			return broken("%s reads %q", key, value)
		}
		moved[from] -= amount
		moved[to] += amount
	}
	total := 0
	for i := range accounts {
		balance, err := strconv.Atoi(all[account(i)])
		if want := openingBalance + moved[account(i)]; err != nil || balance != want {
			return broken("%s holds %q, and its receipts make it %d", account(i), all[account(i)], want)
		}
		total += balance
	}
	s.say("A reader finds a total of %d, all %d acknowledged transfers, and each balance as its receipts make it.",
		total, len(acknowledged))
	return nil
}
