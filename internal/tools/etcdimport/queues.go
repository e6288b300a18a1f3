package etcdimport

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// A lock, like an election, is a queue of keys under a name, one for each lease, in the order of their create revisions.
// Keys that one commit creates have the same, so each would take itself for the holder. A queue thus costs a commit
// for each place, and that is too dear for all leased keys: Kubernetes has thousands under one name, and so does a registry.

// maxGuessed is how many keys under one name are taken for contenders though they are not named as etcd's clients name them.
const maxGuessed = 100

// A contender is a key that may be waiting in a queue.
type contender struct {
	key            string
	lease, created int64
}

// nameOf returns a key up to its last slash, and with it.
func nameOf(key string) string { return key[:strings.LastIndexByte(key, '/')+1] }

// queues knows the contenders among the keys that it has been told of.
type queues struct {
	contenders map[string]contender
	// guessed has the key of each lease under each name, for the contenders that are not named after their lease.
	guessed map[string]map[int64]string
}

func newQueues() *queues {
	return &queues{contenders: map[string]contender{}, guessed: map[string]map[int64]string{}}
}

// put reports whether the key is a contender.
func (q *queues) put(pair *mvccpb.KeyValue) bool {
	q.delete(pair.GetKey())
	if pair.GetLease() == 0 {
		return false
	}
	c := contender{string(pair.GetKey()), pair.GetLease(), pair.GetCreateRevision()}
	name := nameOf(c.key)
	if c.key != fmt.Sprintf("%s%x", name, c.lease) {
		guessed := q.guessed[name]
		if guessed[c.lease] != "" || len(guessed) >= maxGuessed {
			return false
		}
		if guessed == nil {
			q.guessed[name] = map[int64]string{}
		}
		q.guessed[name][c.lease] = c.key
	}
	q.contenders[c.key] = c
	return true
}

func (q *queues) delete(key []byte) {
	c, found := q.contenders[string(key)]
	if !found {
		return
	}
	delete(q.contenders, c.key)
	name := nameOf(c.key)
	if q.guessed[name][c.lease] == c.key {
		delete(q.guessed[name], c.lease)
	}
	if len(q.guessed[name]) == 0 {
		delete(q.guessed, name)
	}
}

// A waiter is a contender that has others before it.
type waiter struct {
	key   string
	place int
}

// waiters returns them by place. Those with the same place are in different queues.
func (q *queues) waiters() (waiters []waiter) {
	byAge := func(a, b contender) int { return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.key, b.key)) }
	line := newLine()
	for _, c := range slices.SortedFunc(maps.Values(q.contenders), byAge) {
		place := line.ahead(c.key)
		line.join(c.key)
		if place > 0 {
			waiters = append(waiters, waiter{c.key, place})
		}
	}
	slices.SortStableFunc(waiters, func(a, b waiter) int { return cmp.Compare(a.place, b.place) })
	return waiters
}

// A line gives contenders their places as they arrive. The queue of a/ also takes in the keys under a/b/.
type line struct {
	// The places that are taken by the keys of a name itself, and by all that are under it.
	own, under map[string]int
}

func newLine() line { return line{own: map[string]int{}, under: map[string]int{}} }

// ahead returns how many places come before that of a new key.
func (l line) ahead(key string) int {
	places := l.under[nameOf(key)]
	for name := range namesAbove(key) {
		places = max(places, l.own[name])
	}
	return places
}

func (l line) join(key string) {
	taken := l.ahead(key) + 1
	l.own[nameOf(key)] = taken
	for name := range namesAbove(key) {
		l.under[name] = max(l.under[name], taken)
	}
}

// namesAbove yields each name that a key is under.
func namesAbove(key string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name := nameOf(key); name != ""; name = nameOf(name[:len(name)-1]) {
			if !yield(name) {
				return
			}
		}
	}
}
