package expiry

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/kv"
)

// A script drives the deadlines of one id, whose grants are for ten seconds and are told apart by their revisions.
type script struct {
	deadlines *deadlines
	now       time.Duration
}

func tenSeconds(revision hlc.Timestamp) grant { return grant{revision: revision, ttl: 10} }

func (s *script) pass(seconds time.Duration) { s.now += seconds * time.Second }

func (s *script) granted(revision hlc.Timestamp) {
	s.deadlines.learn(kv.Item{Key: leaseKey(1), Value: keyspace.Number(10), Head: kv.Head{Revision: revision, Count: 1}})
}

func (s *script) revoked(revision hlc.Timestamp) {
	s.deadlines.learn(kv.Item{Key: leaseKey(1), Head: kv.Head{Revision: revision}})
}

func (s *script) renew() { s.deadlines.timeLeft(1, tenSeconds(5), true) }

// expire returns the revision of the grant that it begins to end, or 0.
func (s *script) expire() (revision hlc.Timestamp) {
	s.deadlines.expire(func(_ int64, g grant) bool {
		revision = g.revision
		return true
	})
	return revision
}

func (s *script) attempted(ended bool) { s.deadlines.attempted(1, tenSeconds(5), ended) }

func TestWhenALeaseIsEnded(t *testing.T) {
	for _, c := range []struct {
		name string
		// then follows a grant at revision 5.
		then func(*script)
		ends hlc.Timestamp
	}{
		{"not at its deadline", func(s *script) { s.pass(10) }, 0},
		{"after it", func(s *script) { s.pass(11) }, 5},
		{"a renewal gives the whole time", func(s *script) { s.pass(9); s.renew(); s.pass(10) }, 0},
		{"a question gives none", func(s *script) { s.pass(9); s.deadlines.timeLeft(1, tenSeconds(5), false); s.pass(2) }, 5},
		{"nor does hearing of the grant twice", func(s *script) { s.pass(9); s.granted(5); s.pass(2) }, 5},
		{"a later grant of the id starts afresh", func(s *script) { s.pass(9); s.granted(7); s.pass(2) }, 0},
		{"a revoked one is forgotten", func(s *script) { s.revoked(6); s.pass(11) }, 0},
		{"an earlier revocation does not count", func(s *script) { s.revoked(4); s.pass(11) }, 5},
		{"one attempt at a time", func(s *script) { s.pass(11); s.expire() }, 0},
		{"again after a failure", func(s *script) { s.pass(11); s.expire(); s.attempted(false) }, 5},
		{"which no renewal prevents", func(s *script) { s.pass(11); s.expire(); s.attempted(false); s.renew() }, 5},
		{"not again after a success", func(s *script) { s.pass(11); s.expire(); s.attempted(true) }, 0},
		{"which leaves a later grant counting", func(s *script) { s.pass(11); s.expire(); s.granted(7); s.attempted(true); s.pass(11) }, 7},
	} {
		s := new(script)
		s.deadlines = newDeadlines(func() time.Duration { return s.now })
		s.granted(5)
		c.then(s)
		assert.Equal(t, c.ends, s.expire(), c.name)
	}
}
