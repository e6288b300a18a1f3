package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher"
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/cypher/syntax"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/tools/results"
)

func (a *app) graphQueryCommand(prefix *string) *cobra.Command {
	cmd := a.reading(&cobra.Command{
		Use:   "query TEXT",
		Short: "Run a statement of openCypher, or one from stdin with -",
		Long: `Run one statement of openCypher in one transaction, and print its rows as a table, or with --json
as an object on each line. A statement that only reads runs beside a writer, and takes --at. One
that writes prints its rows, and what it has changed, once it has committed.`,
		Example: `  picket graph query 'CREATE (:Person {name: $name, age: $age})' --param 'name="Ann"' --param age=31
  picket graph query 'MATCH (p:Person) WHERE p.age > 30 RETURN p.name, p.age'`,
		Args: exactly(1),
	})
	a.addWait(cmd)
	parameters := cmd.Flags().StringArray("param", nil, "a parameter's value, as `NAME=JSON`; give it once for each")
	timeout := cmd.Flags().Duration("timeout", cypher.DefaultTimeout, "how long the statement may run")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if *timeout <= 0 {
			return usagef("--timeout must be above zero, such as 30s or 1h")
		}
		options := cypher.Options{Prefix: *prefix, Timeout: *timeout}
		options.Parameters, err = parseParameters(*parameters)
		if err != nil {
			return usageError{err}
		}
		statement, err := prepareStatement(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if statement.Writes() {
			return withFlagAdvice(a.runWrite(cmd.Context(), statement, options))
		}
		return withFlagAdvice(a.runRead(cmd, statement, options))
	}
	return cmd
}

// prepareStatement takes - for stdin.
func prepareStatement(ctx context.Context, text string) (*cypher.Statement, error) {
	if text == "-" {
		stdin, stop := decoded(ctx, os.Stdin)
		defer stop()
		read, err := io.ReadAll(io.LimitReader(stdin, syntax.MaxLength+1))
		if err != nil {
			return nil, fmt.Errorf("cannot read the statement from stdin: %w", err)
		}
		if len(read) > syntax.MaxLength {
			return nil, usagef("the statement on stdin is longer than the limit of %d MiB", syntax.MaxLength>>20)
		}
		text = string(read)
	}
	statement, err := cypher.Prepare(text)
	if err != nil {
		return nil, usageError{err}
	}
	return statement, nil
}

// withFlagAdvice names the flag that mends an error, if one does.
func withFlagAdvice(err error) error {
	f, isFault := errors.AsType[*fault.Error](err)
	switch {
	case isFault && f.Class == fault.ParameterMissing:
		return usagef("%w\nGive it with --param NAME=JSON", err)
	case isFault && f.Class == fault.Timeout:
		return fmt.Errorf("%w\nTo let it run longer, give --timeout", err)
	}
	return err
}

func (a *app) runRead(cmd *cobra.Command, statement *cypher.Statement, options cypher.Options) error {
	return a.read(cmd, func(tx *picket.Tx) error {
		result, err := statement.Run(cmd.Context(), tx, options)
		if err != nil {
			return err
		}
		if result.Plan != nil {
			return a.printPlan(result.Plan)
		}
		return a.printRows(result)
	})
}

func (a *app) runWrite(ctx context.Context, statement *cypher.Statement, options cypher.Options) error {
	if a.at != moment(kv.Now) {
		return usagef("--at reads the past, and this statement writes")
	}
	var (
		result   *cypher.Result
		revision int64
	)
	options.BuildLater = true
	err := a.withDB(ctx, true, func(db *picket.DB) (err error) {
		revision, err = commit(ctx, db, func(tx *picket.Tx) (err error) {
			result, err = statement.Run(ctx, tx, options)
			return err
		})
		if err != nil || result.Build == nil {
			return err
		}
		return finishSchema(ctx, db, result)
	})
	if err != nil {
		return err
	}
	return a.printWritten(result, revision)
}

func finishSchema(ctx context.Context, db *picket.DB, result *cypher.Result) error {
	spinner := newSpinner("indexing")
	defer spinner.end()
	err := result.Build(ctx, db)
	if err != nil && !errors.Is(err, fault.ErrStatement) {
		return fmt.Errorf("the change of the schema is committed, but not finished: %w\n"+
			"To finish it, run the statement again with IF NOT EXISTS or IF EXISTS", err)
	}
	return err
}

func (a *app) printPlan(plan *cypher.Plan) error {
	if a.json {
		return printJSON(a, plan)
	}
	a.printf("%s", results.PlanText(plan))
	return nil
}

func (a *app) printRows(result *cypher.Result) error {
	if a.json {
		return results.WriteJSON(a.out, result)
	}
	rows, err := results.WriteTable(a.out, result)
	if err != nil {
		return err
	}
	a.printf("(%s)\n", plural(rows, "row"))
	return nil
}

// printWritten never puts rows and a summary in one stream of JSON, where a program could not tell them apart.
func (a *app) printWritten(result *cypher.Result, revision int64) error {
	changes, returns := results.Changes(result.Changes), len(result.Columns) > 0
	if returns {
		err := a.printRows(result)
		if err != nil {
			return fmt.Errorf("the statement has committed, but its rows cannot be printed: %w", err)
		}
	}
	switch {
	case !a.json:
		a.printf("%s\n", changes)
	case returns:
		fmt.Fprintf(os.Stderr, "picket: %s, at revision %d\n", changes, revision)
	default:
		return printJSON(a, struct {
			Revision int64 `json:"revision"`
			results.Changes
		}{revision, changes})
	}
	return nil
}
