package wal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket/internal/base/codec"
)

// A directory keeps most slots in packs, and shows them as objects. A bucket to which its files have been uploaded
// shows the packs instead. To pass those by is to end the log early, and a seal there would make the loss final.
// So a reader takes slots from the packs, and a writer makes each an object before it seals.

// readPacks adds the packed slots at or after from to a listing. It returns bucket.ErrNotFound if a pack has gone.
func (l Log) readPacks(ctx context.Context, found *listing, from Position) error {
	sizes := map[Position]int64{}
	for _, s := range found.slots {
		sizes[s.at] = s.size
	}
	var packed []listed
	for _, pack := range found.packs {
		bodies, err := l.bucket.Unpack(ctx, pack)
		if err != nil {
			return err
		}
		for key, body := range bodies {
			if p, ok := l.position(key); ok && !p.Before(from) {
				packed = append(packed, listed{at: p, size: int64(len(body)), pack: pack, body: body})
			}
		}
	}
	for _, s := range packed {
		switch size, hidden := sizes[s.at]; {
		case !hidden:
			found.slots = append(found.slots, s)
		case size == sealSize && l.acknowledged(s.at, packed):
			return codec.Damaged(s.pack, fmt.Errorf("it holds acknowledged commits that the seal %s cuts off, since an older Picket wrote here after "+
				"a directory's files were uploaded: make a new store from that directory with picket copy, or delete the packs in that folder to go on without them",
				l.Key(s.at)))
		case size == sealSize:
			// It may have lost a race, or be the one commit that was cut off, of which this is the last copy.
			found.packs = slices.DeleteFunc(found.packs, func(pack string) bool { return pack == s.pack })
		}
	}
	slices.SortFunc(found.slots, func(a, b listed) int { return a.at.compare(b.at) })
	return nil
}

// acknowledged reports whether a later slot says that the one at p was durable. A slot that lost a race to a seal never was.
func (l Log) acknowledged(p Position, packed []listed) bool {
	return slices.ContainsFunc(packed, func(later listed) bool {
		s, err := decodeSlot(l.Key(later.at), later.body)
		return err == nil && later.at.Epoch == p.Epoch && s.durable > p.Slot
	})
}

// unpack takes in the slots that a recap stands for, which a replay does not list, and which would go with their pack.
func (t *Term) unpack(ctx context.Context, found listing) (err error) {
	if t.begun.Recap != nil && len(found.packs) > 0 {
		found, err = t.log.list(ctx, t.begun.Replay, false)
		if err != nil {
			return err
		}
	}
	return t.log.unpack(ctx, found)
}

// unpack makes an object of each packed slot. The packs go only after that, so a reader that misses one finds the objects.
func (l Log) unpack(ctx context.Context, found listing) error {
	group, writing := errgroup.WithContext(ctx)
	group.SetLimit(fetchSlots)
	for _, s := range found.slots {
		if s.pack != "" {
			group.Go(func() error { return l.put(writing, s.at, s.body) })
		}
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("unpack the log of an uploaded directory: %w", err)
	}
	var err error
	for _, pack := range found.packs {
		err = errors.Join(err, l.bucket.Delete(ctx, pack))
	}
	return err
}
