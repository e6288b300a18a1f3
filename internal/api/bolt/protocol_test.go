package bolt

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/api/bolt/packstream"
	"github.com/picketdb/picket/internal/cypher/value"
)

func TestTheHandshakeAgreesOnAVersionOrHangsUp(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		for offers, version := range map[string]string{
			driversOffers:                      "\x00\x00\x04\x05",
			"\x00\x00\x00\x06\x00\x01\x02\x05": "\x00\x00\x02\x05",
			"\x00\x02\x08\x05\x00\x00\x00\x05": "\x00\x00\x00\x05",
		} {
			require.Equal(t, version, s.dial(magic+offers+strings.Repeat("\x00", 16-len(offers))).read(4))
		}
		began := time.Now()
		require.Equal(t, "\x00\x00\x00\x00", s.dial(magic+"\x00\x02\x04\x04"+strings.Repeat("\x00", 12)).rest())
		require.Equal(t, httpResponse, s.dial("GET / HTTP/1.1\r\n\r\n").rest())
		require.Empty(t, s.dial("\x16\x03\x01").rest())
		require.Empty(t, s.dial("ssh-2.0").rest())
		require.Zero(t, time.Since(began))

		for _, stall := range []func() driver{func() driver { return s.dial(magic) }, s.greet} {
			began = time.Now()
			require.Empty(t, stall().rest())
			require.Equal(t, loginTime, time.Since(began))
		}
	})
}

func TestEachVersionLogsInInItsOwnWay(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		old := s.shakeHands(0)
		require.Contains(t, old.ok(tagHello, value.Map{"scheme": value.String("none")}).summary["server"], "Neo4j/5.")
		require.Equal(t, 1, old.number("RETURN 1"))
		old.send(tagLogoff)
		require.Equal(t, "Bolt 5.0 has no request with the tag 0x6b", old.failure(codeInvalid))

		d := s.connect()
		d.ok(tagTelemetry, value.Int(1))
		d.ok(tagLogoff)
		d.ok(tagLogon, none)
		d.write("\x00\x00\x00\x00") // to keep it alive
		require.Equal(t, 1, d.number("RETURN 1"))
		d.send(tagGoodbye)
		require.Empty(t, d.rest())
	})
}

func TestAViolationEndsTheConnection(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		for _, c := range []struct {
			d          driver
			send, want string
		}{
			{s.shakeHands(4), framed(tagLogon, none), "LOGON cannot come before HELLO"},
			{s.greet(), framed(tagRun, value.String("RETURN 1"), none, none), "RUN cannot come before LOGON"},
			{s.greet(), framed(tagReset), "RESET cannot come before LOGON"},
			{s.connect(), framed(tagCommit), "COMMIT cannot come after a login"},
			{s.connect(), framed(tagRun, value.Int(1), none, none), "RUN does not have the fields"},
			{s.connect(), "\x00\x01\xC0\x00\x00", "not a structure"},
		} {
			c.d.write(c.send)
			require.Contains(t, c.d.failure(codeInvalid), c.want)
			require.Empty(t, c.d.rest())
		}
	})
}

func TestRequestsAfterAFailureAreIgnoredUntilAReset(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		d, run := s.connect(), func(text value.String) string { return framed(tagRun, text, none, none) + framed(tagPull, allRows) }
		d.write(framed(tagBegin, none) + run("CREATE ()") + run("RETURN nothing") + framed(tagCommit))
		for _, want := range []tag{tagSuccess, tagSuccess, tagSuccess, tagFailure, tagIgnored, tagIgnored} {
			require.Equal(t, want, d.receive().tag)
		}
		d.ok(tagReset)
		require.Zero(t, d.nodes())

		d.write(strings.Repeat(run("RETURN 1"), 3*readAhead))
		for range 3 * readAhead {
			d.success()
			require.Equal(t, ints(1), d.success().rows)
		}
	})
}

func TestResultsAreTakenInPartsAndInAnyOrder(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		d := s.connect()
		d.ok(tagBegin, none)
		first := d.open("UNWIND range(1, 5) AS i RETURN i")
		require.Equal(t, value.List{value.String("i")}, first["fields"])
		d.open("UNWIND range(11, 15) AS i RETURN i")
		twoOfFirst := value.Map{"n": value.Int(2), "qid": first["qid"]}

		require.Equal(t, reply{tagSuccess, value.Map{"has_more": value.Bool(true)}, ints(1, 2)}, d.ok(tagPull, twoOfFirst))
		require.Equal(t, ints(11), d.ok(tagPull, value.Map{"n": value.Int(1)}).rows)
		require.Empty(t, d.ok(tagDiscard, twoOfFirst).rows)
		require.NotContains(t, d.ok(tagDiscard, allRows).summary, "has_more")
		want := value.Map{"type": value.String("r"), "db": value.String("neo4j"), "t_last": value.Int(0)}
		require.Equal(t, reply{tagSuccess, want, ints(5)}, d.ok(tagPull, twoOfFirst))
		require.Contains(t, d.refused(codeInvalid, tagPull, twoOfFirst), "no result")

		d.ok(tagBegin, none)
		for range maxResults {
			d.open("RETURN 1")
		}
		require.Contains(t, d.refused(codeInvalid, tagRun, value.String("RETURN 1"), none, none), "open results")
	})
}

// endless gives enough rows to fill the door's buffer, and then works for days.
const endless = "UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b UNWIND range(1, 100000) AS c WITH a, b, c WHERE a + b + c < 5000 RETURN a, b, c"

func (d driver) startEndless() {
	d.open(endless)
	d.send(tagPull, allRows)
	d.next()
}

func TestAResetOrALostClientEndsTheStatementThatRuns(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		d := s.connect()
		d.startEndless()
		d.write(framed(tagRun, value.String("CREATE ()"), none, none) + framed(tagReset))
		d.failure(codeTerminated)
		require.Equal(t, tagIgnored, d.receive().tag)
		d.success()
		require.Zero(t, d.nodes())

		d.startEndless()
		require.NoError(t, d.conn.Close())
		synctest.Wait()
		require.Zero(t, s.Connections())
	})
}

func TestAClientThatDoesNotReadHoldsUpItsRowsAndIsDropped(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		d := s.connect()
		d.open("UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b RETURN a, b")
		d.send(tagPull, allRows)
		time.Sleep(idleTime - time.Second)
		require.Equal(t, 1, s.Connections())
		time.Sleep(2 * time.Second)
		require.Zero(t, s.Connections())
	})
}

func TestMessagesAreBounded(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		statement := value.String("RETURN size($p)")
		long := value.Map{"p": value.String(strings.Repeat("x", 2*smallMessage))}
		early := s.greet()
		early.send(tagLogon, long)
		require.Empty(t, early.rest())

		d := s.greet()
		d.write(framed(tagLogon, none) + framed(tagRun, statement, long, none))
		d.success()
		d.success()
		require.Equal(t, ints(2*smallMessage), d.ok(tagPull, allRows).rows)

		require.Contains(t, d.refused(codeArgument, tagRun, statement, value.Map{"p": make(value.Bytes, maxMessage)}, none), "16 MiB")
		maps := value.List(slices.Repeat([]value.Value{none}, 500_000))
		require.Contains(t, d.refused(codeArgument, tagRun, statement, value.Map{"p": maps}, none), "128 MiB")

		require.True(t, s.memory.TryAcquire(doorMemory))
		d.refused(codeNoRoom, tagRun, statement, value.Map{"p": make(value.Bytes, 2*freeMemory)}, none)
		require.Equal(t, 1, d.number("RETURN 1"), "small requests need no room")
		const heavy = "CREATE (n) RETURN size(range(1, 100000))"
		d.refused(codeNoRoom, tagRun, value.String(heavy), none, none)
		s.memory.Release(doorMemory)
		require.Equal(t, 100_000, d.number(heavy))
		require.Equal(t, 1, d.nodes())
		require.True(t, s.memory.TryAcquire(doorMemory), "all is given back")
		s.memory.Release(doorMemory)

		began := time.Now()
		d.write(framed(tagRun, statement, long, none)[:smallMessage])
		require.Empty(t, d.rest())
		require.Equal(t, messageTime, time.Since(began))
	})
}

func TestConnectionsAreBounded(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		s.connections.Add(maxConnections - 1)
		s.connect()
		conn, err := s.listener.Dial()
		require.NoError(t, err)
		began := time.Now()
		require.Empty(t, driver{t, conn}.rest())
		require.Zero(t, time.Since(began))
	})
}

// FuzzMessages takes bytes through the chunks, PackStream and the forms. What is decoded must be the same once it is written and read again.
func FuzzMessages(f *testing.F) {
	parameters := value.Map{"a": value.List{nil, value.Bool(true), value.Int(-300), value.Float(0.5), value.Bytes{1}, value.Map{"é": value.String("text")}}}
	extra := value.Map{"bookmarks": value.List{bookmarkOf(7)}, "tx_timeout": value.Int(5), "mode": value.String("r"), "db": value.String("picket")}
	f.Add([]byte(framed(tagBegin, extra) + framed(tagRun, value.String("RETURN $a"), parameters, extra) + framed(tagPull, allRows)))
	f.Add([]byte("\x00\x00\x00\x01\xB1\x00\x04\x11\xB1\x44\x01\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		const pool, longest = 1 << 20, 4096
		input, memory := bytes.NewReader(data), semaphore.NewWeighted(pool)
		for {
			read, err := readMessage(input, func(size int) (bool, error) { return size <= longest, nil })
			if err != nil {
				break
			}
			require.LessOrEqual(t, len(read), longest)
			m := message{data: read, memory: &share{pool: memory}}
			r, err := decode(m, highestMinor, ^state(0))
			if err == nil {
				requireStable(t, r)
			}
			m.memory.release()
		}
		require.True(t, memory.TryAcquire(pool))
	})
}

func requireStable(t *testing.T, r request) {
	once, err := packstream.Append(nil, byte(r.tag), r.fields...)
	require.NoError(t, err)
	_, fields, err := packstream.Decode(once, func(int) error { return nil })
	require.NoError(t, err)
	twice, err := packstream.Append(nil, byte(r.tag), fields...)
	require.NoError(t, err)
	require.Equal(t, once, twice)
	for i := range r.fields {
		if asked, err := settingsIn(r.mapAt(i)); err == nil {
			require.True(t, asked.timeout >= 0 && asked.timeout <= maxTransactionTime && asked.after >= 0)
		}
	}
}
