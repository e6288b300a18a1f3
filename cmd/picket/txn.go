package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/tools/jsonl"
	"github.com/picketdb/picket/internal/tools/script"
)

func (a *app) txnCommand() *cobra.Command {
	return a.writing(&cobra.Command{
		Use:   "txn [OP...]",
		Short: "Run operations as one transaction",
		Long: `Run one transaction, with an operation in each argument or on each line of stdin:

  get K        print K, a tab and its value; for a missing key, K alone
  put K V      set K
  del K        remove K
  add K N      add a whole number to K, and print the sum; a missing key is 0
  expect K V   fail, and write nothing, unless K has the value V

K is one word and V is the rest of the line. Either may be in double quotes, with
escapes such as \n, \" and \xff. On stdin, a line that starts with # is a comment.`,
		Example: "  picket txn 'add alice -10' 'add zoe 10'",
		RunE: func(cmd *cobra.Command, args []string) error {
			ops, err := readOps(cmd.Context(), args)
			if err != nil {
				return err
			}
			return a.runOps(cmd, ops)
		},
	})
}

func readOps(ctx context.Context, args []string) (ops []script.Op, err error) {
	if len(args) == 0 && !isTerminal(os.Stdin) || slices.Equal(args, []string{"-"}) {
		ops, err = readOpLines(ctx)
		args = nil
	}
	for i, arg := range args {
		op, err := script.Parse(arg)
		if err != nil {
			return nil, usagef("argument %d: %w; each operation is one argument, like 'put k v'", i+1, err)
		}
		ops = append(ops, op)
	}
	if err == nil && len(ops) == 0 {
		err = usagef("there is no operation: give each as an argument, like 'put k v', or on a line of stdin")
	}
	return ops, err
}

func readOpLines(ctx context.Context) (ops []script.Op, err error) {
	size := 0
	for l, err := range lines(ctx, os.Stdin) {
		switch {
		case err != nil:
			return nil, err
		case bytes.HasPrefix(bytes.TrimSpace(l.text), []byte("#")):
			continue
		case !utf8.Valid(l.text):
			return nil, usageError{l.blame(errors.New(`it is not UTF-8: save it as that, or write bytes as "\xff"`))}
		}
		op, err := script.Parse(string(l.text))
		if err != nil {
			return nil, usageError{l.blame(err)}
		}
		size += kv.EntrySize(len(op.Key) + len(op.Value))
		if err := kv.CheckTxSize(size); err != nil {
			return nil, l.blame(err)
		}
		ops = append(ops, op)
	}
	return ops, nil
}

func (a *app) runOps(cmd *cobra.Command, ops []script.Op) (err error) {
	var (
		results  []script.Result
		revision int64
	)
	run := func(tx *picket.Tx) (err error) {
		revision = tx.Revision()
		results, err = script.Run(tx, ops)
		return err
	}
	if slices.ContainsFunc(ops, script.Op.Writes) {
		revision, err = a.update(cmd.Context(), run)
	} else {
		err = a.read(cmd, run)
	}
	if err != nil {
		return err
	}
	if a.json {
		answer := struct {
			Revision int64        `json:"revision"`
			Results  []jsonl.Line `json:"results"`
		}{Revision: revision}
		for _, result := range results {
			answer.Results = append(answer.Results, jsonl.NewLine(result.Key, result.Value))
		}
		return printJSON(a, answer)
	}
	for _, result := range results {
		a.printf("%s", script.Quote(result.Key))
		if result.Value != nil {
			a.printf("\t%s", script.Quote(result.Value))
		}
		a.printf("\n")
	}
	return nil
}
