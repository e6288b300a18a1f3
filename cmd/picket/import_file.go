package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"github.com/picketdb/picket/internal/tools/etcddump"
	"github.com/picketdb/picket/internal/tools/etcdfile"
	"github.com/picketdb/picket/internal/tools/jsonl"
	"github.com/picketdb/picket/internal/tools/transfer"
)

// A keyFile is JSON Lines or a dump of etcd, with what has been learned from reading it.
type keyFile struct {
	leased int // lines with a lease
	dump   etcddump.Reader
}

type entryRows = iter.Seq2[row[transfer.Entry], error]

func (f *keyFile) parse(ctx context.Context, file io.Reader) entryRows {
	return func(yield func(row[transfer.Entry], error) bool) {
		text, stop := decoded(ctx, file)
		defer stop()
		buffered := bufio.NewReader(text)
		// The pipe gives a failed read's error again to whichever reads on.
		start, _ := buffered.Peek(etcddump.StartSize)
		switch {
		case etcdfile.IsStart(start):
			yield(row[transfer.Entry]{}, errors.New("the file looks like a snapshot of etcd: give it with --from-etcd-snapshot"))
		case etcddump.IsStart(start):
			f.parseDump(buffered)(yield)
		default:
			f.parseLines(buffered)(yield)
		}
	}
}

func (f *keyFile) parseLines(text io.Reader) entryRows {
	return func(yield func(row[transfer.Entry], error) bool) {
		for l, err := range splitLines(text) {
			if err != nil {
				yield(row[transfer.Entry]{}, err)
				return
			}
			r, err := jsonl.Parse(l.text)
			if err != nil {
				yield(row[transfer.Entry]{}, l.blame(warnOfBase64(err)))
				return
			}
			if r.Lease != 0 {
				f.leased++
			}
			if !yield(entryRow(transfer.Entry{Key: r.Key, Value: r.Value, Lease: r.Lease, TTL: r.TTL, Expires: r.Expires}, onLine(l.number))) {
				return
			}
		}
	}
}

func (f *keyFile) parseDump(text io.Reader) entryRows {
	return func(yield func(row[transfer.Entry], error) bool) {
		for item, err := range f.dump.Items(text) {
			if err != nil {
				yield(row[transfer.Entry]{}, warnOfBase64(err))
				return
			}
			if !yield(entryRow(transfer.Entry{Key: item.Key, Value: item.Value}, place{"item", item.Number})) {
				return
			}
		}
	}
}

// warnOfBase64 is for errors that may lead someone to reshape a file. Once a dump of etcd is cut down to lines of
// "key" and "value", nothing shows that they are base64, and they would be imported as text.
func warnOfBase64(err error) error {
	if strings.Contains(err.Error(), "base64") {
		return err
	}
	return fmt.Errorf(`%w (etcdctl's JSON has keys and values in base64: taken out of it, they go in "key_base64" and "value_base64")`, err)
}

func entryRow(e transfer.Entry, at place) (row[transfer.Entry], error) {
	if err := e.Check(); err != nil {
		return row[transfer.Entry]{}, fmt.Errorf("%s: %w", at, err)
	}
	return row[transfer.Entry]{e, at, len(e.Key) + len(e.Value)}, nil
}

func (f *keyFile) printNotes() {
	if f.leased > 0 {
		fmt.Fprintf(os.Stderr, "picket: kept the lease of %s; a lease runs out only while a node serves the database\n", plural(f.leased, "key"))
	}
	if f.dump.Leased > 0 {
		fmt.Fprintf(os.Stderr, "picket: warning: left out %s with a lease, since a dump does not say how long that lasts; import --from-etcd copies leases\n",
			plural(f.dump.Leased, "key"))
	}
	for _, key := range f.dump.FirstLeased {
		fmt.Fprintf(os.Stderr, "  %.200q\n", key)
	}
	if more := f.dump.Leased - len(f.dump.FirstLeased); more > 0 {
		fmt.Fprintf(os.Stderr, "  and %d more\n", more)
	}
	if f.dump.Partial {
		fmt.Fprintln(os.Stderr, "picket: warning: the dump was made with a limit, and says that etcd has more keys")
	}
}
