package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/tools/inspect"
)

const lossWarning = `Commits that were acknowledged in the last seconds before the failure may be lost, and a
transaction across cells may be left applied in some and not in others. Older data is not affected.
It cannot be taken back, and a disk that is not in reach does not count: start every node that remains first.`

func (a *app) acceptLossCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept-loss [CELL...]",
		Short: "Let cells go on without replicas that are lost for good",
		Long: `A cell with replicas waits if too few of their disks are in reach to be sure of its last commits.
If those disks can come back, run picket serve on them, and nothing is lost. If they cannot, this lets
the cell's next writer go on with what the store and the remaining replicas have.
With no CELL, it is for every cell that waits.

` + lossWarning,
	}
	yes := cmd.Flags().Bool("yes", false, "do it; without this, the cells are only listed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ids := []uint64{}
		err := inspect.AcceptLoss(cmd.Context(), a.settings(), func(cells []inspect.CellStatus) ([]inspect.CellStatus, error) {
			cells, err := waitingCells(cells, args)
			if err != nil {
				return nil, err
			}
			for _, c := range cells {
				ids = append(ids, c.ID)
				if c.View.LossAccepted {
					fmt.Fprintf(os.Stderr, "cell %d has had its loss accepted, and goes on when a node runs\n", c.ID)
					continue
				}
				fmt.Fprintf(os.Stderr, "cell %d needs %d of the disks of %s\n", c.ID, c.View.RecoveryQuorum(), strings.Join(replica.Names(c.View.Members), ", "))
			}
			fmt.Fprintln(os.Stderr, lossWarning)
			if !*yes {
				return nil, errors.New("nothing was changed: to accept that, run it again with --yes")
			}
			return cells, nil
		})
		if err != nil {
			return err
		} else if a.json {
			return printJSON(a, struct {
				Cells []uint64 `json:"cells"`
			}{ids})
		}
		a.printf("accepted for %s: a running node goes on within a heartbeat\n", plural(len(ids), "cell"))
		return nil
	}
	return cmd
}

// waitingCells returns those that are named, or with no names all.
func waitingCells(cells []inspect.CellStatus, names []string) (waiting []inspect.CellStatus, err error) {
	for _, name := range names {
		i := slices.IndexFunc(cells, func(c inspect.CellStatus) bool { return fmt.Sprint(c.ID) == name })
		switch {
		case i < 0:
			return nil, usagef("there is no cell %q: picket status lists them by number", name)
		case cells[i].View == nil:
			return nil, fmt.Errorf("cell %s has all its commits in the store", name)
		case !cells[i].Orphaned():
			return nil, fmt.Errorf("cell %s is held by node %q: if that has died, try again when its lease has run out, in %.0fs",
				name, cells[i].Lease.Node, cells[i].Remaining.Seconds())
		}
	}
	for _, c := range cells {
		if c.Orphaned() && (len(names) == 0 || slices.Contains(names, fmt.Sprint(c.ID))) {
			waiting = append(waiting, c)
		}
	}
	if len(waiting) == 0 {
		return nil, errors.New("no cell is waiting for replicas; one whose writer has only just died counts once its lease has run out")
	}
	return waiting, nil
}
