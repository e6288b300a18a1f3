package ledger

import (
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/picketdb/picket/internal/kernel"
)

// An observer answers from a file whose coordinator has ended, as its next start will.
// It does not replace the file, which an operator would then own.
type observer struct {
	table table
	lock  *flock.Flock
}

// ObserveFile locks the log at path, and decides nothing new in it.
func ObserveFile(path string) (Log, error) {
	path, lock, err := lockFile(path, false)
	if err != nil {
		return nil, err
	}
	o := &observer{lock: lock}
	if err := o.load(path); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return o, nil
}

// load writes the same bytes again, since after a kill or a failed sync only the cache may have them.
func (o *observer) load(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	} else if o.table, err = decodeFile(data); err != nil {
		return err
	}
	out, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = out.Write(data)
	return errors.Join(err, out.Sync(), out.Close(), syncFolder(filepath.Dir(path)))
}

func (o *observer) Self() kernel.ID { return o.table.id(Mark{}) }

func (o *observer) Lookup(_ context.Context, id kernel.ID) (Verdict, error) {
	verdict, err := o.table.lookup(id)
	if err == nil && verdict.Outcome == 0 {
		verdict = Verdict{Outcome: kernel.Aborted, Fenced: true}
	}
	return verdict, err
}

func (o *observer) Decide(ctx context.Context, entry Entry) (Verdict, error) {
	return o.Lookup(ctx, entry.ID)
}

func (o *observer) Expired(_ context.Context, before int64) iter.Seq2[[]Entry, error] {
	return o.table.expired(before)
}

func (*observer) Forget(context.Context, []Entry) error { return errors.ErrUnsupported }

func (o *observer) Close() error { return o.lock.Unlock() }
