package etcdimport

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/embedded"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
)

// commitCounter is an Observer.
type commitCounter struct {
	t       *testing.T
	commits int
}

func (c *commitCounter) Wrote(int64)         { c.commits++ }
func (c *commitCounter) Warn(message string) { c.t.Error(message) }

type stand struct {
	*mirror
	*commitCounter
}

func newStand(t *testing.T) stand {
	db, err := embedded.Open(t.Context(), node.NewConfig("mem://"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	counter := &commitCounter{t: t}
	m := newMirror(nil, &target{db: db, observer: counter})
	m.queues = newQueues()
	return stand{m, counter}
}

// play applies revisions in one go. Each has events such as +a/1, which creates that key with the lease 1, and -a/1.
func (s stand) play(value []byte, revisions ...string) {
	var events []*mvccpb.Event
	for i, revision := range revisions {
		number := s.applied + 1 + int64(i)
		for word := range strings.FieldsSeq(revision) {
			event := &mvccpb.Event{Type: mvccpb.Event_DELETE, Kv: &mvccpb.KeyValue{Key: []byte(word[1:]), ModRevision: number}}
			if word[0] == '+' {
				event.Type = mvccpb.Event_PUT
				event.Kv.Value, event.Kv.CreateRevision, event.Kv.Version, event.Kv.Lease = value, number, 1, int64(word[len(word)-1]-'0')
			}
			events = append(events, event)
		}
	}
	require.NoError(s.t, s.apply(s.t.Context(), toChanges(events)))
}

// byCreation returns the keys in the order of their create revisions, with those of one revision together.
func (s stand) byCreation() (groups []string) {
	created := map[int64][]string{}
	require.NoError(s.t, s.target.scan(s.t.Context(), allKeys, func(item kv.Item) error {
		created[int64(item.Created)] = append(created[int64(item.Created)], string(item.Key))
		return nil
	}))
	for _, revision := range slices.Sorted(maps.Keys(created)) {
		groups = append(groups, strings.Join(created[revision], " "))
	}
	return groups
}

func TestRevisionsShareACommitUnlessAQueueWouldLoseItsOrder(t *testing.T) {
	for name, c := range map[string]struct {
		revisions, want []string
		commits         int
	}{
		"keys without a lease":   {[]string{"+a/y0", "+a/x0"}, []string{"a/x0 a/y0"}, 1},
		"different locks":        {[]string{"+b/1", "+a/2"}, []string{"a/2 b/1"}, 1},
		"one lock":               {[]string{"+a/2", "+a/1 +b/3", "+c/4"}, []string{"a/2", "a/1 b/3 c/4"}, 2},
		"a lock within another":  {[]string{"+a/b/2", "+a/1", "+a/c/3"}, []string{"a/b/2", "a/1", "a/c/3"}, 3},
		"keys named otherwise":   {[]string{"+a/y2", "+a/x1", "+a/z1"}, []string{"a/y2", "a/x1 a/z1"}, 2},
		"waiters that have gone": {[]string{"+a/1", "+a/2", "-a/1", "+a/3", "-a/2"}, []string{"a/3"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStand(t)
			s.play(nil, c.revisions...)
			require.Equal(t, c.want, s.byCreation())
			require.Equal(t, c.commits, s.commits)
		})
	}
}

func TestAHolderThatQueuesAgainGoesToTheBack(t *testing.T) {
	s := newStand(t)
	s.play(nil, "+a/1", "+a/2")
	s.play(nil, "-a/1", "+a/1")
	require.Equal(t, []string{"a/2", "a/1"}, s.byCreation())
}

func TestARevisionIsNotSplitWhereACommitIsFull(t *testing.T) {
	s := newStand(t)
	s.play(make([]byte, commitBytes/3), "+a0 +b0", "+c0 +d0", "+e0 +f0 +g0 +h0")
	require.Equal(t, []string{"a0 b0", "c0 d0", "e0 f0 g0 h0"}, s.byCreation())
}

func TestOnlyKeysNamedAfterTheirLeaseCostACommitEachWithoutBound(t *testing.T) {
	const leases = 3 * maxGuessed
	q := newQueues()
	for lease := int64(1); lease <= leases; lease++ {
		for _, key := range []string{"lock/%x", "events/first-%d", "events/second-%d"} {
			q.put(&mvccpb.KeyValue{Key: fmt.Appendf(nil, key, lease), Lease: lease, CreateRevision: lease})
		}
	}
	waiting := map[string]int{}
	for _, w := range q.waiters() {
		waiting[nameOf(w.key)]++
	}
	require.Equal(t, map[string]int{"lock/": leases - 1, "events/": maxGuessed - 1}, waiting)
}

func TestAnEndedLeaseLeavesNothingBehind(t *testing.T) {
	s := newStand(t)
	s.play(nil, "+a/1 +b/1 +a/2")
	s.play(nil, "-a/1 -b/1")
	require.NoError(t, s.target.prune(t.Context(), []int64{1, 2}))
	var own int
	require.NoError(t, s.target.scan(t.Context(), span.Span{Start: keyspace.Own(0), End: allKeys.Start}, func(kv.Item) error {
		own++
		return nil
	}))
	require.Equal(t, 1, own, "only a/2 is listed under a lease")
}
