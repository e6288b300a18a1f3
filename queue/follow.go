package queue

import (
	"bytes"
	"context"
	"errors"

	"github.com/picketdb/picket"
)

// follow keeps the front and the alarm up to date. It returns only with an error.
func (p *pool) follow(ctx context.Context) error {
	var start int64
	err := p.db.View(ctx, func(tx *picket.Tx) error {
		start = tx.Revision()
		return nil
	})
	if err != nil {
		return err
	}
	// Anything may have happened before the watch starts.
	p.front.reset(instant(start))
	p.alarm.set(0)
	for commit, err := range p.db.Watch(ctx, p.queue.watched(), picket.AfterRevision(start)) {
		if err != nil {
			return err
		}
		p.notice(commit)
	}
	return errors.New("the watch has ended")
}

func (p *pool) notice(commit picket.Commit) {
	revision, prefix := instant(commit.Revision), p.queue.readyKey("")
	var added []entry
	var removed []string
	for _, change := range commit.Changes {
		ticket, ready := bytes.CutPrefix(change.Key, prefix)
		switch {
		case ready && change.Deleted:
			removed = append(removed, string(ticket))
		case ready:
			added = append(added, entry{string(ticket), len(change.Value)})
		case !change.Deleted:
			due, _ := p.queue.dueAt(change.Key) // a sweep reports a key that is malformed
			p.alarm.set(due.sub(revision))
		}
	}
	p.front.remove(removed, p.front.resetCount())
	switch {
	case len(added) == 0:
	case readySince(added[0].ticket) == revision:
		p.front.announce(revision, added)
	default:
		// A restore has brought back jobs that the front has passed.
		p.front.reset(revision)
	}
}

// keepReading reads the jobs that were enqueued before the watch began, or while the front was full.
func (p *pool) keepReading() {
	for {
		select {
		case <-p.front.low:
			p.persist(p.looping, "read the ready jobs", p.readGap)
		case <-p.looping.Done():
			return
		}
	}
}

func (p *pool) readGap(ctx context.Context) error {
	g, ok := p.front.nextGap()
	if !ok {
		return nil
	}
	var entries []entry
	all := true
	err := p.db.View(ctx, func(tx *picket.Tx) error {
		head, err := readMark(tx, p.queue.headKey())
		if err != nil {
			return err
		}
		keys, prefix, size := p.queue.ready(head, g.through), p.queue.readyKey(""), 0
		keys.Start = p.queue.readyKey(max(head.String(), g.after+"\x00"))
		for item, err := range tx.Scan(keys) {
			if err != nil {
				return err
			}
			entries = append(entries, entry{string(item.Key[len(prefix):]), len(item.Value)})
			size += len(item.Value)
			if len(entries) == g.room || size >= batchBytes {
				all = false
				break
			}
		}
		return nil
	})
	if err == nil {
		p.front.fill(g, entries, all)
	}
	return err
}
