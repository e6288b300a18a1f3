package main

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/tools/inspect"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "Test the store's conditional writes, then verify every object",
		Long: `Test the store's conditional writes, then read every object that the database needs
and replay every log. It takes no lease, changes no data, and exits 1 if anything is wrong.`,
		Args: exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			location, err := a.location()
			if err != nil {
				return err
			}
			if err := inspect.CheckConditions(cmd.Context(), location); err != nil {
				return fmt.Errorf("store %s: %w", location, err)
			}
			if !a.json {
				a.printf("conditional writes: ok\n")
			}
			if err := a.out.Flush(); err != nil {
				return err
			}
			bar := newProgress("verifying", -1, true)
			report, err := inspect.Check(cmd.Context(), a.settings(), bar.add)
			bar.end()
			if err != nil {
				return err
			}
			return a.printCheck(report)
		},
	}
}

func (a *app) printCheck(report inspect.Report) (err error) {
	var problems []string
	for _, damage := range report.Damage {
		problems = append(problems, damage.Error())
	}
	if len(problems) > 0 {
		err = fmt.Errorf("the check found %s", plural(len(problems), "problem"))
	}
	if a.json {
		return errors.Join(err, printJSON(a, struct {
			Objects  int      `json:"objects"`
			Bytes    int64    `json:"bytes"`
			Problems []string `json:"problems"`
		}{report.Objects, report.Bytes, problems}))
	}
	for _, problem := range problems {
		a.printf("%s\n", problem)
	}
	if err == nil {
		a.printf("%s, %s: ok\n", plural(report.Objects, "object"), humanize.IBytes(uint64(report.Bytes)))
	}
	return err
}
