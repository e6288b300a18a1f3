// Package outside makes a database a participant in transactions that another log decides.
//
// A stage is two ordinary commits. The first validates the work's reads, stores its writes under one of Picket's own keys,
// and reserves its keys in their cells. The second, which only the outside log's domain asks for, deletes that key and
// releases the reservation, and for a confirm also makes the writes, at a fresh revision.
// Between the two, nothing of the stage is in doubt for the database, so its own recovery leaves it alone.
package outside

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
)

// Stage keeps a transaction's work under a participant's name and an id. It returns a kv.ErrConflict if what
// the work has read has changed, or another stage has one of its keys.
func Stage(ctx context.Context, db kv.Transactor, participant string, id kernel.ID, work kv.Request) error {
	name := nameOf(participant, id)
	s := stage{reads: work.Reads, writes: work.Writes, appends: work.Appends}
	entry := kv.Write{Key: keyOf(name), Value: s.encode(), Expect: new(hlc.Timestamp)}
	if len(entry.Value) > kv.MaxValueSize {
		return fmt.Errorf("the stage is %w: %d bytes, and the limit is %d MiB", kv.ErrTooLarge, len(entry.Value), kv.MaxValueSize>>20)
	}
	// The confirm is the work and one write more.
	if err := kv.CheckTxSize(work.WrittenSize() + kv.EntrySize(len(entry.Key))); err != nil {
		return err
	}
	_, err := db.Commit(ctx, kv.Request{
		Age: work.Age, Snapshot: work.Snapshot, Deadline: work.Deadline, Internal: true,
		Reads:       span.NewSet(append(slices.Clip(work.Reads), span.Point(entry.Key))...),
		Writes:      []kv.Write{entry},
		Reservation: s.reservation(name),
	})
	if err != nil {
		return err
	}
	if err := checkSums(ctx, db, s.writes); err != nil {
		return errors.Join(err, End(ctx, db, participant, id, false))
	}
	return nil
}

// checkSums makes sure that no Add can fail the confirm. Its key is reserved by now, so the answer holds.
func checkSums(ctx context.Context, db kv.Transactor, writes []kv.Write) error {
	adds := slices.DeleteFunc(slices.Clone(writes), func(w kv.Write) bool { return w.Add == nil })
	if len(adds) == 0 {
		return nil
	}
	snapshot, err := db.Snapshot(ctx, kv.Read{At: kv.Now})
	for i := 0; i < len(adds) && err == nil; i++ {
		var prior kv.Item
		prior, err = snapshot.Get(ctx, adds[i].Key)
		if err == nil {
			_, err = adds[i].AddedTo(prior, snapshot.Revision())
		}
	}
	return err
}

// End releases a stage, if there is one, and with confirm set commits its work.
func End(ctx context.Context, db kv.Transactor, participant string, id kernel.ID, confirm bool) error {
	name := nameOf(participant, id)
	// It is older than any transaction. Those that wait for the stage would otherwise keep
	// it out, with the locks that each of their tries takes: see TestTrapCommitsThatWaitForAStageKeepOutItsEnd.
	age := 1 + rand.N(hlc.Timestamp(0).Add(time.Hour))
	return kv.Rerun(ctx, db, func(hlc.Timestamp) (*kv.Request, error) {
		snapshot, err := db.Snapshot(ctx, kv.Read{At: kv.Now})
		if err != nil {
			return nil, err
		}
		entry, err := snapshot.Get(ctx, keyOf(name))
		if err != nil || !entry.Live() {
			return nil, err
		}
		s, err := decodeStage(entry)
		if err != nil {
			return nil, err
		}
		// It reads the stage's key, so of several that end one stage together, only one commits.
		r := kv.Request{
			Age: age, Snapshot: snapshot.Revision(), Internal: !confirm,
			Reads:       span.Set{span.Point(entry.Key)},
			Writes:      []kv.Write{{Key: entry.Key, Delete: true}},
			Reservation: s.reservation(name),
		}
		r.Reservation.Release = true
		if confirm {
			r.Writes = append(r.Writes, s.writes...) // the stage's key sorts before the users' and the spaces'
			r.Appends = s.appends.Above(r.Snapshot)
		}
		_, err = db.Commit(ctx, r)
		return &r, err
	})
}

// Staged lists a participant's stages.
func Staged(ctx context.Context, db kv.Reader, participant string) (ids []kernel.ID, err error) {
	snapshot, err := db.Snapshot(ctx, kv.Read{At: kv.Now})
	if err != nil {
		return nil, err
	}
	prefix := keyOf(namePrefix(participant))
	err = kv.Scan(ctx, snapshot, kv.Query{Span: span.Prefix(prefix), KeysOnly: true}, func(item kv.Item) (bool, error) {
		id, err := kernel.ParseID(string(item.Key[len(prefix):]))
		ids = append(ids, id)
		return true, err
	})
	return ids, errors.Join(err, snapshot.Close())
}
