package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/tools/jsonl"
	"github.com/picketdb/picket/internal/tools/script"
	"github.com/picketdb/picket/reconcile"
)

func (a *app) conflictsCommand() *cobra.Command {
	var ancestors bool
	cmd := a.data(&cobra.Command{
		Use:   "conflicts [PREFIX]",
		Short: "List the keys that are in conflict, with all their versions",
		Long: `Print a line for each version: key, id, "shown" or "hidden", and value, with tabs between.
A delete has the id "deleted", and no value. With --json, print a line for each key.`,
		Args: between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withDB(cmd.Context(), false, func(db *picket.DB) error {
				for c, err := range reconcile.Conflicts(cmd.Context(), db, prefixRange(args)) {
					if err == nil {
						err = a.printConflict(c, ancestors)
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
		},
	})
	cmd.Flags().BoolVar(&ancestors, "ancestors", false, `also print the value that the versions came from, as "ancestor", where it is known`)
	return cmd
}

// versionID goes by the value, so it is the same at every site, and still means that value if more versions arrive.
func versionID(v reconcile.Version) string {
	if v.Deleted {
		return "deleted"
	}
	return fmt.Sprintf("%.6x", sha256.Sum256(v.Value))
}

type versionReport struct {
	ID string `json:"id"`
	jsonl.Line
	Deleted bool `json:"deleted,omitzero"`
	Shown   bool `json:"shown,omitzero"`
}

func (a *app) printConflict(c reconcile.Conflict, withAncestor bool) error {
	var versions []versionReport
	for i, v := range c.Versions {
		state, value := "hidden", "\t"+script.Quote(v.Value)
		if i == 0 {
			state = "shown"
		}
		if v.Deleted {
			value = ""
		}
		if a.json {
			versions = append(versions, versionReport{versionID(v), jsonl.NewLine(nil, v.Value), v.Deleted, i == 0})
		} else {
			a.printf("%s\t%s\t%s%s\n", script.Quote(c.Key), versionID(v), state, value)
		}
	}
	var ancestor *versionReport
	if withAncestor && c.Ancestor != nil {
		ancestor = &versionReport{ID: versionID(*c.Ancestor), Line: jsonl.NewLine(nil, c.Ancestor.Value)}
	}
	if !a.json {
		if ancestor != nil {
			a.printf("%s\t%s\tancestor\t%s\n", script.Quote(c.Key), ancestor.ID, script.Quote(c.Ancestor.Value))
		}
		return nil
	}
	return printJSON(a, struct {
		jsonl.Line
		Versions []versionReport `json:"versions"`
		Ancestor *versionReport  `json:"ancestor,omitzero"`
	}{jsonl.NewLine(c.Key, nil), versions, ancestor})
}

func (a *app) resolveCommand() *cobra.Command {
	cmd := a.writing(&cobra.Command{
		Use:   "resolve K",
		Short: "Settle the conflict on a key",
		Long: `Settle the conflict on a key, and drop its other versions. With no flag, the key keeps what it shows.
The next syncs take the settlement to the other databases.`,
		Args: exactly(1),
	})
	flags := cmd.Flags()
	keep := flags.String("keep", "", "keep the version with this `id`, as picket sync conflicts lists it")
	value := flags.String("value", "", "give the key this value")
	remove := flags.Bool("delete", false, "delete the key")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		given := []bool{flags.Changed("keep"), flags.Changed("value"), *remove}
		if i := slices.Index(given, true); slices.Contains(given[i+1:], true) {
			return usagef("give only one of --keep, --value and --delete")
		}
		return a.resolve(cmd, args[0], func(c reconcile.Conflict) (reconcile.Version, error) {
			if flags.Changed("value") || *remove {
				return reconcile.Version{Value: []byte(*value), Deleted: *remove}, nil
			}
			i := slices.IndexFunc(c.Versions, func(v reconcile.Version) bool { return !flags.Changed("keep") || versionID(v) == *keep })
			if i < 0 {
				return reconcile.Version{}, fmt.Errorf("it has no version %q: picket sync conflicts lists their ids", *keep)
			}
			return c.Versions[i], nil
		})
	}
	return cmd
}

// resolve says what it has dropped, since no history has the versions that were hidden.
func (a *app) resolve(cmd *cobra.Command, key string, choose reconcile.Merge) error {
	var (
		conflict reconcile.Conflict
		chosen   reconcile.Version
	)
	a.config.Existing = true
	err := a.withDB(cmd.Context(), true, func(db *picket.DB) error {
		return reconcile.Resolve(cmd.Context(), db, []byte(key), func(c reconcile.Conflict) (_ reconcile.Version, err error) {
			conflict = c
			chosen, err = choose(c)
			return chosen, err
		})
	})
	if err != nil {
		return err
	}
	for _, v := range conflict.Versions {
		if !v.Deleted && versionID(v) != versionID(chosen) {
			fmt.Fprintf(os.Stderr, "picket: dropped the value %.200q\n", v.Value)
		}
	}
	if !a.json {
		return nil
	}
	if chosen.Deleted {
		chosen.Value = nil
	}
	return printJSON(a, changeReport{jsonl.NewLine(conflict.Key, chosen.Value), chosen.Deleted})
}
