package ledger

import (
	"context"
	"errors"
	"iter"
	"os"

	"github.com/gofrs/flock"

	"github.com/picketdb/picket/internal/kernel"
)

// An observer answers from a file whose coordinator has ended, as its next start will.
type observer struct {
	table table
	lock  *flock.Flock
}

// ObserveFile locks the log at path, and decides nothing new in it.
func ObserveFile(path string) (Log, error) { return observeFile(realDisk, path) }

func observeFile(disk disk, path string) (Log, error) {
	path, lock, err := lockFile(path, false)
	if err != nil {
		return nil, err
	}
	o := &observer{lock: lock}
	if err := o.load(disk, path); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return o, nil
}

// load puts the same bytes in place again. After a kill or a failed sync, only the cache may have them, or the file's name.
// The owner stays, or an operator who is root would lock the coordinator out.
func (o *observer) load(disk disk, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	} else if o.table, err = decodeFile(data); err != nil {
		return err
	}
	original, err := os.Stat(path)
	if err != nil {
		return err
	}
	out, err := disk.replace(path, data, original)
	if err != nil {
		return err
	}
	return out.Close()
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
