package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/picketdb/picket"
)

// A load's transaction ends at whichever of these comes first.
const loadBytes, loadRows = 4 << 20, 20_000

// A row is one thing to write, and about how many bytes that is.
type row[T any] struct {
	value      T
	line, size int
}

// A loader commits a file's rows in order, a few megabytes at a time.
type loader[T any] struct {
	noun  string
	parse func(context.Context, io.Reader) iter.Seq2[row[T], error]
	put   func(*picket.Tx, T) error

	// What has been committed.
	rows, line int
	revision   int64
}

// loadFile takes - for stdin.
func (l *loader[T]) loadFile(ctx context.Context, a *app, name string) (err error) {
	file, size := os.Stdin, int64(-1)
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, file.Close()) }()
	}
	if info, err := file.Stat(); err != nil {
		return err
	} else if info.IsDir() {
		return fmt.Errorf("%s is a directory: want a file", file.Name())
	} else if info.Mode().IsRegular() {
		size = info.Size()
	}
	err = a.withDB(ctx, true, func(db *picket.DB) error {
		bar := newProgress("importing", size, true)
		defer bar.end()
		return l.load(ctx, db, io.TeeReader(file, bar))
	})
	switch {
	case err == nil:
		return nil
	case l.rows > 0:
		return fmt.Errorf("%w\nCommitted before that: %s, through line %d", err, plural(l.rows, l.noun), l.line)
	}
	return fmt.Errorf("%w\nNothing was committed before that", err)
}

// A chunk is the rows of one transaction, and the error that ended the input after them, if any.
type chunk[T any] struct {
	rows []row[T]
	err  error
}

// load parses each chunk while the one before it commits.
func (l *loader[T]) load(ctx context.Context, db *picket.DB, r io.Reader) error {
	reading, stop := context.WithCancel(ctx)
	chunks := make(chan chunk[T])
	go func() {
		defer close(chunks)
		l.readChunks(reading, r, chunks)
	}()
	defer func() {
		stop()
		for range chunks { // draining lets the reader end
		}
	}()
	for c := range chunks {
		if len(c.rows) > 0 {
			if err := l.commit(ctx, db, c.rows); err != nil {
				return err
			}
		}
		if c.err != nil {
			return c.err
		}
	}
	return nil
}

func (l *loader[T]) commit(ctx context.Context, db *picket.DB, rows []row[T]) error {
	last := rows[len(rows)-1].line
	revision, err := commit(ctx, db, func(tx *picket.Tx) error {
		for _, r := range rows {
			if err := l.put(tx, r.value); err != nil {
				return fmt.Errorf("line %d: %w", r.line, err)
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("lines %d to %d: %w", rows[0].line, last, err)
	}
	l.rows, l.line, l.revision = l.rows+len(rows), last, revision
	return nil
}

func (l *loader[T]) readChunks(ctx context.Context, r io.Reader, chunks chan<- chunk[T]) {
	var (
		c    chunk[T]
		size int
	)
	for next, err := range l.parse(ctx, r) {
		if c.err = err; err != nil {
			break
		}
		if c.rows, size = append(c.rows, next), size+next.size; size >= loadBytes || len(c.rows) >= loadRows {
			chunks <- c
			c, size = chunk[T]{}, 0
		}
	}
	chunks <- c
}
