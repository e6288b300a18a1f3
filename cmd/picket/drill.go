package main

import (
	"context"
	"errors"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/tools/drill"
)

func (a *app) drillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drill fence|coordinator|bank",
		Short: "Stage a failure on your store, and check that the promises hold",
		Long: `Stage a failure under a scratch prefix of the store, narrate it, and exit 0 only if
the promises held. A drill leaves the database alone, and removes what it wrote.`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return usagef("name a drill: fence, coordinator or bank") },
	}
	cmd.AddCommand(
		a.oneDrill("fence", "A stalled writer is replaced, wakes, and cannot commit", drill.Fence),
		a.oneDrill("coordinator", "A stalled coordinator is replaced, wakes, and cannot commit", drill.Coordinator),
		a.oneDrill("bank", "Transfers between cells survive kill -9", drill.Bank),
		&cobra.Command{
			Use: "actor", Hidden: true, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return drill.Act(cmd.Context(), os.Stdin, os.Stdout) },
		},
	)
	return cmd
}

func (a *app) oneDrill(name, short string, run func(context.Context, drill.Stage) error) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Args: exactly(0), RunE: func(cmd *cobra.Command, _ []string) error {
		location, err := a.location()
		if err != nil {
			return err
		}
		self, err := os.Executable()
		if err != nil {
			return err
		}
		var steps []string
		stage := drill.Stage{
			Actor: func(ctx context.Context) *exec.Cmd { return exec.CommandContext(ctx, self, "drill", "actor") },
			Narrate: func(step string) {
				steps = append(steps, step)
				if !a.json {
					a.printf("%s\n", step)
					_ = a.out.Flush() // the last flush reports a failure
				}
			},
		}
		if err = stage.Run(cmd.Context(), location, run); err == nil {
			stage.Narrate("The promises held.")
		}
		if !a.json {
			return err
		}
		return errors.Join(err, printJSON(a, struct {
			Drill string   `json:"drill"`
			Held  bool     `json:"held"`
			Steps []string `json:"steps"`
		}{name, err == nil, steps}))
	}}
}
