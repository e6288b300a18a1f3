package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/picketdb/picket/internal/tools/etcdimport"
)

// importSnapshot reads the whole file before it opens the database, so that a bad one leaves nothing behind.
func (a *app) importSnapshot(ctx context.Context, name string) (err error) {
	info, err := os.Stat(name)
	switch {
	case name == "-" || err == nil && !info.IsDir() && !info.Mode().IsRegular():
		return usagef("a snapshot is not read in order, so it cannot come from a pipe: save it to a file")
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a directory: want a snapshot, or the file member/snap/db of etcd's data directory", name)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	spinner := newSpinner("checking")
	snapshot, err := etcdimport.OpenSnapshot(ctx, file, info.Size(), a.settings().ScratchFile)
	spinner.end()
	if err != nil {
		return fmt.Errorf("%s: %w\nNothing was written", name, err)
	}
	return closeAfter(snapshot, a.copyIn(ctx, snapshot.Import))
}
