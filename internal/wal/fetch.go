package wal

import (
	"context"
	"errors"
	"iter"
	"strings"
	"sync"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/codec"
)

// Slots are read ahead of their use, within these bounds.
const (
	fetchSlots = 32
	fetchBytes = 16 << 20
)

type listed struct {
	at   Position
	size int64
}

// list returns the slots at or after from.
func (l Log) list(ctx context.Context, from Position) ([]listed, error) {
	// Dropping a digit gives a key just below from's, and below at most nine other slots.
	after := l.Key(from)
	var slots []listed
	for entry, err := range l.bucket.List(ctx, l.prefix(), after[:len(after)-1]) {
		if err != nil {
			return nil, err
		}
		if p, ok := l.position(entry.Key); ok && !p.Before(from) {
			slots = append(slots, listed{p, entry.Size})
		} else if strings.HasSuffix(entry.Key, bucket.PackSuffix) {
			return nil, codec.Damaged(entry.Key, errors.New("it is a file of a directory, which only picket copy can bring to a bucket"))
		}
	}
	return slots, nil
}

type fetched struct {
	listed
	slot slot
	err  error
}

// fetch yields the slots in order, while it reads the next ones in parallel.
func (l Log) fetch(ctx context.Context, slots []listed) iter.Seq[fetched] {
	return func(yield func(fetched) bool) {
		var readers sync.WaitGroup
		defer readers.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var (
			queue []chan fetched
			bytes int64
		)
		for len(slots) > 0 || len(queue) > 0 {
			for ; len(slots) > 0 && len(queue) < fetchSlots && bytes < fetchBytes; slots = slots[1:] {
				next, result := slots[0], make(chan fetched, 1)
				queue, bytes = append(queue, result), bytes+next.size
				readers.Go(func() {
					s, err := l.read(ctx, next.at)
					result <- fetched{next, s, err}
				})
			}
			f := <-queue[0]
			queue, bytes = queue[1:], bytes-f.size
			if !yield(f) {
				return
			}
		}
	}
}
