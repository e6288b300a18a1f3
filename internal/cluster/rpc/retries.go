package rpc

import (
	"context"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// kv.Rerun keeps a transaction from starving by claiming its keys. It cannot do that for one that a door's client retries by
// itself, a second or more later, while the winners go on. So the node remembers what work has lost a conflict, and on which
// keys. When the same work begins again, it claims those and waits for its turn: see TestTransactionsOnAHotKeyTakeTurns.

const (
	// A loss counts for lossMemory, and a node remembers maxLosses of them.
	lossMemory, maxLosses = time.Minute, 1024
	// A loss with more than maxLossBytes of keys is remembered as one span.
	maxLossBytes = 64 << 10
	// headStart makes a claim older than the transactions that are under way, which would otherwise pass it.
	// All such claims have the same, so they keep the order in which they came.
	headStart = time.Second
	// A claim lasts for twice the last attempt at its work, and leastClaim more.
	leastClaim = time.Second
	// withdrawTime bounds the withdrawal of a claim.
	withdrawTime = time.Second
)

// WithWork is for the context of one transaction on a Local. Its client's retries should have the same work, and few others.
func WithWork(ctx context.Context, work uint64) context.Context {
	return context.WithValue(ctx, attemptKey{}, &attempt{work: workKey{digest: work}})
}

type attemptKey struct{}

type workKey struct {
	user   string
	digest uint64
}

// A loss is the last conflict that some work has lost.
type loss struct {
	// keys is the request, with no values.
	keys kv.Request
	at   time.Time
	// took is how long the work's last attempt took, with the wait for its turn.
	took time.Duration
}

// losers are a node's losses. The zero value is ready.
type losers struct {
	once   sync.Once
	losses *lru.Cache[workKey, loss]
}

func (l *losers) cache() *lru.Cache[workKey, loss] {
	l.once.Do(func() { l.losses, _ = lru.New[workKey, loss](maxLosses) }) // the only error is for a size below one
	return l.losses
}

// An attempt is one transaction of some work. The nil attempt is a transaction that names none.
type attempt struct {
	work  workKey
	began time.Time
	// claim is nil unless it has asked for one.
	claim *kv.Request
}

func attemptOf(ctx context.Context) *attempt {
	a, _ := ctx.Value(attemptKey{}).(*attempt)
	return a
}

// begin comes before the snapshot, since what is read before its turn would be out of date by then.
func (a *attempt) begin(ctx context.Context, l *Local, user string) error {
	if a == nil {
		return nil
	}
	a.work.user, a.began = user, time.Now()
	last, found := l.server.losers.cache().Get(a.work)
	if !found || time.Since(last.at) > lossMemory {
		return nil
	}
	a.claim = &last.keys
	a.claim.Age = l.server.Store.Clock().Now().Add(-headStart)
	a.claim.Speculative = true // which has the claim wait for its turn
	return l.Claim(ctx, *a.claim, min(leastClaim+2*last.took, kv.MaxClaim))
}

func (a *attempt) commit(ctx context.Context, l *Local, r kv.Request) (hlc.Timestamp, error) {
	if a == nil {
		return l.server.Database.Commit(ctx, r)
	}
	if a.claim != nil {
		r.Age = a.claim.Age
	}
	took := time.Since(a.began)
	revision, err := l.server.Database.Commit(ctx, r)

	losses := l.server.losers.cache()
	last, found := losses.Peek(a.work)
	switch {
	case kv.LostConflict(err):
		losses.Add(a.work, loss{keys: keysOf(r), at: time.Now(), took: took})
	case found:
		last.took = took
		losses.Add(a.work, last)
	}
	return revision, err
}

// end withdraws the claim, also if the transaction's context has ended.
func (a *attempt) end(l *Local) {
	if a == nil || a.claim == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), withdrawTime)
	defer cancel()
	if err := l.Claim(ctx, *a.claim, 0); err != nil {
		l.server.Store.Logger.Debug("a claim is left to run out", "error", err)
	}
}

// keysOf returns what a claim needs of a request.
func keysOf(r kv.Request) kv.Request {
	keys, size := kv.Request{Reads: r.Reads}, 0
	for _, s := range r.Reads {
		size += kv.EntrySize(len(s.Start) + len(s.End))
	}
	for _, w := range r.Writes {
		keys.Writes = append(keys.Writes, kv.Write{Key: w.Key})
		size += kv.EntrySize(len(w.Key))
	}
	if size <= maxLossBytes {
		return keys
	}
	// Claims that only read do not wait for each other, so one write stays.
	coarse := kv.Request{Reads: span.Set{r.Extent()}}
	if len(keys.Writes) > 0 {
		coarse.Writes = []kv.Write{keys.Writes[0]}
	}
	return coarse
}
