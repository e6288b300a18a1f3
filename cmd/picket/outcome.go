package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/txn"
)

func (a *app) outcomeCommand() *cobra.Command {
	return a.writing(&cobra.Command{
		Use:   "outcome ID",
		Short: "Settle a commit whose outcome was unknown",
		Long: `Print "committed" and exit 0, or "rolled back" and exit 1. Both are final.
If the log has not decided yet, this becomes the writer and rolls the transaction back.`,
		Args: exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := txn.ParseID(args[0])
			if err != nil {
				return usageError{err}
			}
			var revision int64
			ask := func(db *picket.DB) (err error) {
				revision, err = db.Outcome(cmd.Context(), id)
				return err
			}
			err = a.withDB(cmd.Context(), false, ask)
			if errors.Is(err, kv.ErrOtherDatabase) {
				return usagef("%w than that of %s", kv.ErrOtherDatabase, a.target())
			} else if errors.Is(err, picket.ErrUnknown) && !errors.Is(err, picket.ErrTooOld) {
				err = a.withDB(cmd.Context(), true, ask)
			}
			return a.printOutcome(id, revision, err)
		},
	})
}

func (a *app) printOutcome(id txn.ID, revision int64, verdict error) error {
	outcome := "committed"
	switch {
	case errors.Is(verdict, picket.ErrRolledBack):
		outcome = "rolled back"
	case errors.Is(verdict, picket.ErrUnknown):
		return verdict
	case verdict != nil:
		// A script must not take a failure to ask for a rollback.
		return &picket.UnknownError{ID: id, Cause: verdict}
	}
	if !a.json {
		a.printf("%s\n", outcome)
		return verdict
	}
	return errors.Join(verdict, printJSON(a, struct {
		Outcome  string `json:"outcome"`
		Revision int64  `json:"revision,omitzero"`
	}{outcome, revision}))
}
