package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/tools/script"
)

func (a *app) graphCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph",
		Short: "Load, search and query a graph",
		Args:  cobra.ArbitraryArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("want graph import, graph query, graph neighbors or graph path")
		},
	}
	prefix := cmd.PersistentFlags().String("prefix", graph.DefaultPrefix, "what the graph's keys start with")
	open := func() graph.Graph { return graph.New(*prefix) }
	cmd.AddCommand(a.graphImportCommand(prefix), a.graphQueryCommand(prefix), a.neighborsCommand(open), a.pathCommand(open))
	return cmd
}

// A walk says which edges a search follows.
type walk struct {
	in, both bool
	types    []string
}

func newWalk(cmd *cobra.Command) *walk {
	w := new(walk)
	cmd.Flags().BoolVar(&w.in, "in", false, "follow edges backward")
	cmd.Flags().BoolVar(&w.both, "both", false, "follow edges either way")
	cmd.Flags().StringSliceVar(&w.types, "type", nil, "follow only edges of these `types`")
	return w
}

func (w *walk) direction() graph.Direction {
	switch {
	case w.both:
		return graph.Both
	case w.in:
		return graph.In
	}
	return graph.Out
}

func (a *app) neighborsCommand(open func() graph.Graph) *cobra.Command {
	cmd := a.reading(&cobra.Command{
		Use:   "neighbors V",
		Short: "List the vertices that a vertex's edges lead to",
		Args:  exactly(1),
	})
	w, hops := newWalk(cmd), cmd.Flags().Int("hops", 1, "list every other vertex within this many edges, the nearest first")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *hops < 1 {
			return usagef("--hops must be 1 or more")
		}
		return a.read(cmd, func(tx *picket.Tx) error {
			if err := requireVertices(tx, open(), args); err != nil {
				return err
			}
			return a.printNeighbors(tx, open(), args[0], *hops, w)
		})
	}
	return cmd
}

func (a *app) printNeighbors(tx *picket.Tx, g graph.Graph, v string, hops int, w *walk) error {
	if hops == 1 {
		names, err := g.Neighbors(tx, v, w.direction(), w.types...)
		for i := 0; i < len(names) && err == nil; i++ {
			err = a.printVertex(names[i], 1)
		}
		return err
	}
	for r, err := range g.Expand(tx, v, hops, w.direction(), w.types...) {
		if err == nil {
			err = a.printVertex(r.Vertex, r.Hops)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *app) pathCommand(open func() graph.Graph) *cobra.Command {
	cmd := a.reading(&cobra.Command{
		Use:   "path V W",
		Short: "List the vertices on a shortest path, or exit with 1 if there is none",
		Args:  exactly(2),
	})
	w := newWalk(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.read(cmd, func(tx *picket.Tx) error {
			if err := requireVertices(tx, open(), args); err != nil {
				return err
			}
			path, err := open().Path(tx, args[0], args[1], w.direction(), w.types...)
			if errors.Is(err, graph.ErrNoPath) {
				return fmt.Errorf("%w from %q to %q", err, args[0], args[1])
			}
			for i := 0; i < len(path) && err == nil; i++ {
				err = a.printVertex(path[i], i)
			}
			return err
		})
	}
	return cmd
}

// requireVertices keeps a mistyped name from passing for a vertex with no neighbours.
func requireVertices(tx *picket.Tx, g graph.Graph, names []string) error {
	for _, name := range names {
		missing := fmt.Errorf("there is no vertex %q with an edge", name)
		for _, missing = range g.Edges(tx, name, graph.Both) {
			break
		}
		if missing != nil {
			return missing
		}
	}
	return nil
}

func (a *app) printVertex(name string, hops int) error {
	if a.json {
		return printJSON(a, struct {
			Vertex string `json:"vertex"`
			Hops   int    `json:"hops"`
		}{name, hops})
	}
	a.printf("%s\n", script.Quote([]byte(name)))
	return nil
}
