package bolt

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/cypher/value"
	"github.com/picketdb/picket/txn"
)

const (
	create    value.String = "CREATE ()"
	increment value.String = "MERGE (c:Counter) SET c.n = coalesce(c.n, 0) + 1 RETURN c.n"
)

func timeout(d time.Duration) value.Map { return value.Map{"tx_timeout": value.Int(d.Milliseconds())} }

func TestOthersSeeATransactionOnceItHasCommitted(t *testing.T) {
	onCluster(t, 2, func(t *testing.T, sites []site) {
		d, other := sites[0].connect(), sites[1].connect()
		for _, end := range []tag{tagRollback, tagReset, tagCommit} {
			require.Zero(t, other.nodes())
			d.ok(tagBegin, none)
			summary := d.query("CREATE (:A {x: 1})").summary
			require.Equal(t, value.String("w"), summary["type"])
			one := value.Int(1)
			require.Equal(t, value.Map{"nodes-created": one, "labels-added": one, "properties-set": one, "contains-updates": value.Bool(true)}, summary["stats"])
			require.Equal(t, []int{1, 0}, []int{d.nodes(), other.nodes()})
			d.ok(end)
		}
		require.Equal(t, 1, other.nodes())

		d.open(create)
		require.Equal(t, 2, other.nodes(), "a statement by itself has committed when RUN is answered")
		other.ok(tagBegin, value.Map{"bookmarks": value.List{d.ok(tagPull, allRows).summary["bookmark"]}})
		require.Equal(t, 2, other.nodes())
	})
}

func TestSettingsThatCannotBeKeptAreRefused(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		d := s.connect()
		for _, c := range []struct {
			key  string
			is   value.Value
			want code
		}{
			{"db", value.String("system"), codeNoDatabase},
			{"db", value.Int(1), codeInvalid},
			{"imp_user", value.String("root"), codeForbidden},
			{"mode", value.String("r"), codeAccessMode},
			{"mode", value.String("x"), codeInvalid},
			{"tx_timeout", value.Int(-1), codeInvalid},
			{"bookmarks", value.List{value.String("FB:kcwQ")}, codeBookmark},
			{"bookmarks", value.List{value.String("picket:-1")}, codeBookmark},
			{"bookmarks", value.List{bookmarkOf(1), bookmarkOf(1 << 52)}, codeBookmark},
		} {
			d.refused(c.want, tagRun, create, none, value.Map{c.key: c.is})
		}
		require.Zero(t, d.nodes())
		for _, name := range []value.String{"", "neo4j", "Picket"} {
			d.ok(tagBegin, value.Map{"db": name, "imp_user": nil})
			d.ok(tagCommit)
		}
	})
}

func TestATransactionEndsAtItsTimeoutOrWhenItIsIdle(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		d := s.connect()
		for want, extra := range map[string]value.Map{"timeout of 1s": timeout(time.Second), "no request for 5m": none} {
			d.ok(tagBegin, extra)
			d.query(create)
			time.Sleep(idleTime + time.Second)
			require.Contains(t, d.refused(codeTimedOut, tagCommit), want)
		}
		require.Zero(t, d.nodes())

		d.ok(tagRun, create, none, timeout(time.Second))
		time.Sleep(time.Minute)
		d.ok(tagPull, allRows)
		d.open(create)
		time.Sleep(idleTime + time.Second)
		require.Contains(t, d.refused(codeAfterCommit, tagPull, allRows), "has committed")
	})
}

func TestASchemaIsChangedInATransactionOfItsOwn(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		const unique = "CREATE CONSTRAINT one FOR (a:A) REQUIRE a.x IS UNIQUE"
		d := s.connect()
		d.query("CREATE (:A {x: 1}), (:A {x: 1, spare: true})")
		d.ok(tagBegin, none)
		d.query(unique)
		d.refused(codeMixed, tagRun, create, none, none)

		d.ok(tagBegin, none)
		d.query(unique)
		d.refused("Neo.DatabaseError.Schema.ConstraintCreationFailed", tagCommit)
		d.query("MATCH (a {spare: true}) DELETE a")
		require.Equal(t, value.String("s"), d.query(unique).summary["type"])
		d.refused("Neo.ClientError.Schema.ConstraintValidationFailed", tagRun, value.String("CREATE (:A {x: 1})"), none, none)
	})
}

// incrementAsADriver retries a conflict after a second, and then twice as long each time. It returns how often.
func (d driver) incrementAsADriver() (retries int) {
	for ; ; retries++ {
		d.ok(tagBegin, none)
		d.query(increment)
		time.Sleep(20 * time.Millisecond)
		d.send(tagCommit)
		r := d.receive()
		if r.tag == tagSuccess {
			return retries
		}
		require.Equal(d.t, value.String(codeConflict), r.summary["code"], r.summary)
		d.ok(tagReset)
		time.Sleep(time.Second << retries)
	}
}

func TestTransactionsOnAHotKeyTakeTurns(t *testing.T) {
	onCluster(t, 3, func(t *testing.T, sites []site) {
		const clients, each = 9, 20
		var retries atomic.Int64
		var group sync.WaitGroup
		for i := range clients {
			group.Go(func() {
				d := sites[i%len(sites)].connect()
				for range each {
					retries.Add(int64(d.incrementAsADriver()))
				}
			})
		}
		// These name no work, and are run again by the door.
		alone := sites[0].connect()
		for range each {
			alone.query(increment)
		}
		group.Wait()
		// With no turns, one client wins each round and the rest sleep, which makes 45 retries.
		require.Less(t, retries.Load(), int64(3*clients))
		require.Equal(t, (clients+1)*each, alone.number("MATCH (c:Counter) RETURN c.n"))
	})
}

func TestACommitThatIsCutShortIsSettledBeforeItIsAnswered(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		d := s.connect()
		d.ok(tagBegin, timeout(time.Second))
		d.query(create)
		s.logDelay.Store(int64(8 * time.Second))
		require.Contains(t, d.ok(tagCommit).summary, "bookmark")
		require.Equal(t, 1, d.nodes())
	})
}

func TestAnUnknownOutcomeIsNotRetriedAndHasItsID(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		d := s.connect()
		d.ok(tagBegin, none)
		d.query(create)
		s.logDelay.Store(int64(20 * time.Second))
		d.send(tagCommit)
		synctest.Wait()
		require.NoError(t, s.Close())
		id, err := txn.ParseID(regexp.MustCompile(`picket outcome (\S+)`).FindStringSubmatch(d.failure(codeUnknownOutcome))[1])
		require.NoError(t, err)

		c, err := newClient(t.Context(), s.member.Local(gate.Caller{}))
		require.NoError(t, err)
		_, err = c.db.Outcome(t.Context(), id)
		require.NoError(t, err, "it has committed after all")
	})
}

func (c code) retried() bool {
	return c == codeLoginEnded || strings.Contains(string(c), "TransientError")
}

func TestNoCauseMakesAnUnknownOutcomeRetried(t *testing.T) {
	stopped, stop := context.WithCancelCause(t.Context())
	stop(errStopping)
	for _, known := range causeCodes {
		for _, cause := range []error{known.cause, errStopping} {
			require.Equal(t, codeUnknownOutcome, classify(stopped, fmt.Errorf("commit: %w", &picket.UnknownError{Cause: cause})).code)
		}
	}
	require.False(t, codeUnknownOutcome.retried())
	require.False(t, classify(t.Context(), errors.New("a bug")).code.retried())
	for class, c := range faultCodes {
		require.False(t, c.retried(), class)
	}
}

func TestADoorThatClosesLetsTransactionsFinishForAMoment(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		idle, prompt, tardy, deaf := s.connect(), s.connect(), s.connect(), s.connect()
		for _, d := range []driver{prompt, tardy} {
			d.ok(tagBegin, none)
			d.query(create)
		}
		deaf.open("UNWIND range(1, 100000) AS a RETURN a")
		deaf.send(tagPull, allRows)
		synctest.Wait()

		began, closed := time.Now(), make(chan error)
		go func() { closed <- s.Close() }()
		require.Empty(t, idle.rest())
		require.Zero(t, time.Since(began))
		prompt.write(framed(tagCommit) + framed(tagBegin, none))
		prompt.success()
		prompt.failure(codeUnavailable)
		require.Empty(t, tardy.rest())
		require.NoError(t, <-closed)
		require.Equal(t, stopGrace+lastWords, time.Since(began))
	})
}

func (d driver) routes() value.Value {
	table := d.ok(tagRoute, none, nil, none).summary["rt"].(value.Map)
	return table["servers"].(value.List)[2].(value.Map)["addresses"]
}

func TestANodeThatIsOutOfTheClusterSendsDriversElsewhere(t *testing.T) {
	onCluster(t, 3, func(t *testing.T, sites []site) {
		d, begun, other := sites[0].connect(), sites[0].connect(), sites[1].connect()
		require.Equal(t, listOf([]string{"a:7687", "b:7687", "c:7687"}), other.routes())
		other.ok(tagRoute, none, nil, value.Map{"db": value.String("system")})
		other.refused(codeNoDatabase, tagBegin, value.Map{"db": value.String("system")})
		begun.ok(tagBegin, none)
		begun.query(create)

		sites[0].machine.FailBucket(100)
		time.Sleep(time.Minute)
		require.Equal(t, listOf([]string{"b:7687", "c:7687"}), other.routes())
		begun.refused(codeUnavailable, tagCommit)
		d.refused(codeUnavailable, tagRun, create, none, none)
		d.refused(codeUnavailable, tagRoute, none, nil, none)
		newcomer := sites[0].greet()
		newcomer.send(tagLogon, none)
		newcomer.failure(codeUnavailable)

		sites[0].machine.FailBucket(0)
		time.Sleep(time.Minute)
		require.Len(t, other.routes(), 3)
		require.Zero(t, d.nodes())
	})
}
