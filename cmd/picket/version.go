package main

import (
	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/base/buildinfo"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  exactly(0),
		RunE: func(*cobra.Command, []string) error {
			if a.json {
				return printJSON(a, struct {
					Version string `json:"version"`
				}{buildinfo.Version()})
			}
			a.printf("picket version %s\n", buildinfo.Version())
			return nil
		},
	}
}
