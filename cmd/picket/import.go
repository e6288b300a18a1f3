package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/jsonl"
	"github.com/picketdb/picket/internal/node"
)

// An import's transaction ends at whichever of these comes first.
const importBytes, importKeys = 4 << 20, 20_000

func (a *app) importCommand() *cobra.Command {
	source := new(etcdSource)
	cmd := a.writing(&cobra.Command{
		Use:   "import FILE | --from-etcd ENDPOINT",
		Short: "Load JSON Lines from a file or from stdin with -, or copy an etcd",
		Long: `Load lines like {"key": "k", "value": "v"}. For bytes that are not text, use key_base64
or value_base64. Lines are committed in order, a few megabytes at a time. At a bad line the
import stops, with all before it committed. It is safe to run again.

With --from-etcd, copy a running etcd into an empty database instead. That takes no snapshot file.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if source.endpoint != "" {
				return exactly(0)(cmd, args)
			}
			return exactly(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if source.endpoint != "" {
				return a.importEtcd(cmd.Context(), source)
			}
			file := os.Stdin
			if args[0] != "-" {
				if file, err = os.Open(args[0]); err != nil {
					return err
				}
				defer func() { err = errors.Join(err, file.Close()) }()
			}
			return a.importFile(cmd.Context(), file)
		},
	})
	source.addFlags(cmd.Flags())
	return cmd
}

// imported is what has been committed.
type imported struct {
	Keys     int   `json:"keys"`
	Revision int64 `json:"revision"`
	line     int
}

func (a *app) importFile(ctx context.Context, file *os.File) error {
	size := int64(-1)
	if info, err := file.Stat(); err != nil {
		return err
	} else if info.IsDir() {
		return fmt.Errorf("%s is a directory: want a file of JSON Lines", file.Name())
	} else if info.Mode().IsRegular() {
		size = info.Size()
	}
	var done imported
	err := a.withDB(ctx, true, func(db *picket.DB) error {
		bar := newProgress("importing", size, true)
		defer bar.end()
		return done.load(ctx, db, io.TeeReader(file, bar))
	})
	switch {
	case err != nil && done.Keys > 0:
		return fmt.Errorf("%w\nCommitted before that: %s, through line %d", err, plural(done.Keys, "key"), done.line)
	case err != nil:
		return fmt.Errorf("%w\nNothing was committed before that", err)
	case a.json:
		return printJSON(a, done)
	}
	a.printf("imported %s\n", plural(done.Keys, "key"))
	return nil
}

// A chunk is the lines of one transaction, and the error that ended the input after them, if any.
type chunk struct {
	items             []picket.Item
	size, first, last int
	err               error
}

// load parses each chunk while the one before it commits.
func (done *imported) load(ctx context.Context, db *picket.DB, r io.Reader) error {
	reading, stop := context.WithCancel(ctx)
	chunks := make(chan chunk)
	go func() {
		defer close(chunks)
		readChunks(reading, r, chunks)
	}()
	defer func() {
		stop()
		for range chunks { // draining lets the reader end
		}
	}()
	for c := range chunks {
		if len(c.items) > 0 {
			revision, err := commit(ctx, db, c.put)
			if err != nil {
				return fmt.Errorf("lines %d to %d: %w", c.first, c.last, err)
			}
			*done = imported{done.Keys + len(c.items), revision, c.last}
		}
		if c.err != nil {
			return c.err
		}
	}
	return nil
}

func (c chunk) put(tx *picket.Tx) error {
	for _, item := range c.items {
		if err := tx.Put(item.Key, item.Value); err != nil {
			return err
		}
	}
	return nil
}

func readChunks(ctx context.Context, r io.Reader, chunks chan<- chunk) {
	var c chunk
	for l, err := range lines(ctx, r) {
		if c.err = err; err == nil {
			c.err = c.add(l)
		}
		if c.err != nil {
			break
		}
		if c.size >= importBytes || len(c.items) >= importKeys {
			chunks <- c
			c = chunk{}
		}
	}
	chunks <- c
}

func (c *chunk) add(l line) error {
	key, value, err := jsonl.Parse(l.text)
	if err == nil {
		err = node.CheckWrite(key, value)
	}
	if err != nil {
		return l.blame(err)
	}
	if len(c.items) == 0 {
		c.first = l.number
	}
	c.items, c.size, c.last = append(c.items, picket.Item{Key: key, Value: value}), c.size+len(key)+len(value), l.number
	return nil
}
