package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
)

// A load's transaction ends at whichever of these comes first.
const loadBytes, loadRows = 4 << 20, 20_000

// A row is one thing to write, and about how many bytes that is.
type row[T any] struct {
	value T
	at    place
	size  int
}

// A place is where a row is in its file, such as line 7.
type place struct {
	unit   string
	number int
}

func onLine(number int) place { return place{"line", number} }

func (p place) String() string { return fmt.Sprint(p.unit, " ", p.number) }

// A committer writes rows in one transaction, and returns its revision.
type committer[T any] func(context.Context, []row[T]) (int64, error)

// A loader commits a file's rows in order, a few megabytes at a time.
type loader[T any] struct {
	noun  string
	parse func(context.Context, io.Reader) iter.Seq2[row[T], error]
	// connect opens the database for the length of load.
	connect func(ctx context.Context, load func(committer[T]) error) error

	// What has been committed.
	rows     int
	through  place
	revision int64
}

// withFile opens a file for the length of fn, and takes - for stdin. The size of what is no regular file is -1.
func withFile(name string, fn func(file *os.File, size int64) error) (err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, file.Close()) }()
	}
	info, err := file.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s is a directory: want a file", file.Name())
	case info.Mode().IsRegular():
		return fn(file, info.Size())
	}
	return fn(file, -1)
}

// loadFile takes - for stdin.
func (l *loader[T]) loadFile(ctx context.Context, name string) error {
	return withFile(name, func(file *os.File, size int64) error { return l.loadFrom(ctx, file, size) })
}

func (l *loader[T]) loadFrom(ctx context.Context, file io.Reader, size int64) error {
	err := l.connect(ctx, func(write committer[T]) error {
		bar := newProgress("importing", size, true)
		defer bar.end()
		return l.load(ctx, write, io.TeeReader(file, bar))
	})
	switch {
	case err == nil:
		return nil
	case l.rows > 0:
		return fmt.Errorf("%w\nCommitted before that: %s, through %s", err, plural(l.rows, l.noun), l.through)
	}
	return fmt.Errorf("%w\nNothing was committed before that", err)
}

// A chunk is the rows of one transaction, and the error that ended the input after them, if any.
type chunk[T any] struct {
	rows []row[T]
	err  error
}

// load parses each chunk while the one before it commits.
func (l *loader[T]) load(ctx context.Context, write committer[T], r io.Reader) error {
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
			if err := l.commit(ctx, write, c.rows); err != nil {
				return err
			}
		}
		if c.err != nil {
			return c.err
		}
	}
	return nil
}

func (l *loader[T]) commit(ctx context.Context, write committer[T], rows []row[T]) error {
	first, last := rows[0].at, rows[len(rows)-1].at
	revision, err := write(ctx, rows)
	if err != nil {
		return fmt.Errorf("%ss %d to %d: %w", first.unit, first.number, last.number, err)
	}
	l.rows, l.through, l.revision = l.rows+len(rows), last, revision
	return nil
}

func (l *loader[T]) readChunks(ctx context.Context, r io.Reader, chunks chan<- chunk[T]) {
	var (
		c    chunk[T]
		size int
	)
	for next, err := range l.parse(ctx, r) {
		c.err = err
		if err != nil {
			break
		}
		c.rows = append(c.rows, next)
		size += next.size
		if size >= loadBytes || len(c.rows) >= loadRows {
			chunks <- c
			c, size = chunk[T]{}, 0
		}
	}
	chunks <- c
}
