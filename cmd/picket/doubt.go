package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket/txn"
)

const doubtHelp = `This is for programs that commit with package txn, which settle their own transactions while they
run and when they start. Use it when one is down and its stages hold locks.

Give each participant under the name that the program uses. A PLACE is a postgres:// URL,
etcd://HOST:PORT,... for etcd or Picket's nodes, or a Picket store.`

const doubtExample = `  picket doubt list --log /var/lib/shop/decisions orders=postgres://db1/shop stock=postgres://db2/shop
  picket doubt resolve --log etcd://127.0.0.1:2379 --domain shop orders=postgres://db1/shop audit=s3://bucket/audit`

func (a *app) doubtCommand() *cobra.Command {
	parent := &cobra.Command{
		Use:   "doubt",
		Short: "List and resolve what a txn domain has in doubt",
		Long:  doubtHelp, Example: doubtExample,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return usagef("say list or resolve") },
	}
	o := &observation{app: a}
	o.addFlags(parent.PersistentFlags())
	list := &cobra.Command{
		Use:   "list NAME=PLACE...",
		Short: "Print each staged transaction: id, start, outcome and participants",
		Long:  doubtHelp, Example: doubtExample,
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.run(cmd.Context(), args, false, a.listDoubts)
		},
	}
	resolve := &cobra.Command{
		Use:   "resolve NAME=PLACE...",
		Short: "End staged transactions as the log says, and roll back those that it has not decided",
		Long:  doubtHelp, Example: doubtExample,
	}
	only := resolve.Flags().StringSlice("id", nil, "resolve only this `transaction`; may be repeated")
	resolve.Flags().DurationVar(&a.config.LeaseWait, "wait", defaultWait, "how long to wait for a Picket store's writer to finish")
	resolve.RunE = func(cmd *cobra.Command, args []string) error {
		wanted := map[txn.ID]bool{}
		for _, text := range *only {
			id, err := txn.ParseID(text)
			if err != nil {
				return usageError{err}
			}
			wanted[id] = true
		}
		return o.run(cmd.Context(), args, true, func(ctx context.Context, d *txn.Domain) error { return a.resolveDoubts(ctx, d, wanted) })
	}
	parent.AddCommand(list, resolve)
	return parent
}

func inDoubt(ctx context.Context, d *txn.Domain) ([]txn.Doubt, error) {
	doubts, err := d.InDoubt(ctx)
	if err == nil && len(doubts) == 0 {
		fmt.Fprintln(os.Stderr, "picket: nothing is staged under this log and these names, which must be those that the program uses")
	}
	return doubts, err
}

func (a *app) listDoubts(ctx context.Context, d *txn.Domain) error {
	doubts, err := inDoubt(ctx, d)
	for _, doubt := range doubts {
		err = errors.Join(err, a.printDoubt(doubt))
	}
	return err
}

// resolveDoubts goes on past a failure, so that all the locks that can be freed are.
func (a *app) resolveDoubts(ctx context.Context, d *txn.Domain, wanted map[txn.ID]bool) error {
	doubts, err := inDoubt(ctx, d)
	all := len(wanted) == 0
	for _, doubt := range doubts {
		if all || wanted[doubt.ID] {
			delete(wanted, doubt.ID)
			err = errors.Join(err, a.resolveDoubt(ctx, d, doubt))
		}
	}
	for id := range wanted {
		err = errors.Join(err, fmt.Errorf("%s is not in doubt on these participants", id))
	}
	return err
}

func (a *app) resolveDoubt(ctx context.Context, d *txn.Domain, doubt txn.Doubt) (err error) {
	if doubt.Outcome, err = d.Resolve(ctx, doubt.ID); err != nil {
		return fmt.Errorf("%s is %s, and is left in doubt: %w", doubt.ID, doubt.Outcome, err)
	}
	return a.printDoubt(doubt)
}

func (a *app) printDoubt(doubt txn.Doubt) error {
	began := doubt.Began.UTC().Format(time.RFC3339)
	if !a.json {
		a.printf("%s\t%s\t%s\t%s\n", doubt.ID, began, doubt.Outcome, strings.Join(doubt.Participants, ","))
		return nil
	}
	return printJSON(a, struct {
		ID           string      `json:"id"`
		Began        string      `json:"began"`
		Outcome      txn.Outcome `json:"outcome"`
		Participants []string    `json:"participants"`
	}{doubt.ID.String(), began, doubt.Outcome, doubt.Participants})
}
