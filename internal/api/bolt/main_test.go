package bolt

import (
	"bufio"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/test/bufconn"

	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/api/bolt/packstream"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/cypher/value"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/testing/sim"
)

// driversOffers is what the drivers for JavaScript, Python and Go send: a manifest, 5.8 to 5.0, 4.4 to 4.2, and 3.0.
const driversOffers = "\x00\x00\x01\xff\x00\x08\x08\x05\x00\x02\x04\x04\x00\x00\x00\x03"

// A site is a node with its door, on virtual time. The bubble fails a test that leaves a goroutine behind.
type site struct {
	*Door
	t        *testing.T
	machine  *sim.Machine
	listener *bufconn.Listener
	// logDelay holds up each PUT to a log.
	logDelay *atomic.Int64
}

func onCluster(t *testing.T, nodes int, scenario func(t *testing.T, sites []site)) {
	synctest.Test(t, func(t *testing.T) {
		c := sim.NewCluster(t.Context(), 1, []string{graph.DefaultPrefix})
		defer c.Close()
		sites := make([]site, nodes)
		for i := range sites {
			s := site{t: t, machine: c.Add(string(rune('a' + i))), listener: bufconn.Listen(64 << 10), logDelay: new(atomic.Int64)}
			s.machine.Tune = s.tune
			require.NoError(t, s.machine.Start())
			s.Door = Serve(s.machine.Member(), s.listener, nil)
			defer func() {
				require.NoError(t, s.Close())
				require.True(t, s.memory.TryAcquire(doorMemory), "all memory is given back")
			}()
			sites[i] = s
		}
		time.Sleep(15 * time.Second) // for the cells to settle
		scenario(t, sites)
	})
}

func onNode(t *testing.T, scenario func(t *testing.T, s site)) {
	onCluster(t, 1, func(t *testing.T, sites []site) { scenario(t, sites[0]) })
}

func (s site) tune(settings *sim.Settings) {
	settings.Node.Lease, settings.Cluster.Heartbeat = node.DefaultLease, node.DefaultHeartbeat
	settings.Cluster.Bolt = s.machine.Name + ":7687"
	inner := settings.Node.WrapBucket
	settings.Node.WrapBucket = func(l bucket.Location, b bucket.Bucket) bucket.Bucket {
		if inner != nil {
			b = inner(l, b)
		}
		return fault.New(b, func(r fault.Request) (f fault.Fault) {
			if strings.Contains(r.Key, "/log/") {
				f.Delay = time.Duration(s.logDelay.Load())
			}
			return f
		})
	}
}

// A driver is a client that sends just what it is told to.
type driver struct {
	t    *testing.T
	conn net.Conn
}

func (s site) dial(first string) driver {
	conn, err := s.listener.Dial()
	require.NoError(s.t, err)
	d := driver{s.t, conn}
	d.write(first)
	return d
}

func (s site) shakeHands(minor byte) driver {
	d := s.dial(magic + string([]byte{0, 0, minor, major}) + strings.Repeat("\x00", 12))
	require.Equal(s.t, string([]byte{0, 0, minor, major}), d.read(4))
	return d
}

func (s site) greet() driver {
	d := s.shakeHands(highestMinor)
	d.ok(tagHello, none)
	return d
}

func (s site) connect() driver {
	d := s.greet()
	d.ok(tagLogon, none)
	return d
}

var (
	none    = value.Map{}
	allRows = value.Map{"n": all}
)

func (d driver) write(data string) {
	_, err := io.WriteString(d.conn, data)
	require.NoError(d.t, err)
}

func (d driver) read(n int) string {
	data := make([]byte, n)
	_, err := io.ReadFull(d.conn, data)
	require.NoError(d.t, err)
	return string(data)
}

// rest returns all that comes before the door hangs up.
func (d driver) rest() string {
	data, err := io.ReadAll(d.conn)
	require.NoError(d.t, err)
	return string(data)
}

func framed(t tag, fields ...value.Value) string {
	message, err := packstream.Append(nil, byte(t), fields...)
	var out strings.Builder
	w := bufio.NewWriter(&out)
	if err := errors.Join(err, writeMessage(w, message), w.Flush()); err != nil {
		panic(err)
	}
	return out.String()
}

func (d driver) send(t tag, fields ...value.Value) { d.write(framed(t, fields...)) }

// A reply is a summary, with the rows that came before it.
type reply struct {
	tag     tag
	summary value.Map
	rows    []value.List
}

func (d driver) next() (tag, []value.Value) {
	data, err := readMessage(d.conn, func(int) (bool, error) { return true, nil })
	require.NoError(d.t, err)
	t, fields, err := packstream.Decode(data, func(int) error { return nil })
	require.NoError(d.t, err)
	return tag(t), fields
}

func (d driver) receive() (r reply) {
	for {
		t, fields := d.next()
		if t == tagRecord {
			r.rows = append(r.rows, fields[0].(value.List))
			continue
		}
		r.tag = t
		if t != tagIgnored {
			r.summary = fields[0].(value.Map)
		}
		return r
	}
}

func (d driver) success() reply {
	d.t.Helper()
	r := d.receive()
	require.Equal(d.t, tagSuccess, r.tag, r.summary)
	return r
}

// failure returns the message.
func (d driver) failure(want code) string {
	d.t.Helper()
	r := d.receive()
	require.Equal(d.t, value.String(want), r.summary["code"], r.summary)
	return string(r.summary["message"].(value.String))
}

func (d driver) ok(t tag, fields ...value.Value) reply {
	d.t.Helper()
	d.send(t, fields...)
	return d.success()
}

// refused requires a failure, and resets the connection.
func (d driver) refused(want code, t tag, fields ...value.Value) string {
	d.t.Helper()
	d.send(t, fields...)
	message := d.failure(want)
	d.ok(tagReset)
	return message
}

func (d driver) open(text value.String) value.Map {
	d.t.Helper()
	return d.ok(tagRun, text, none, none).summary
}

func (d driver) query(text value.String) reply {
	d.t.Helper()
	d.open(text)
	return d.ok(tagPull, allRows)
}

func (d driver) number(text value.String) int {
	d.t.Helper()
	return int(d.query(text).rows[0][0].(value.Int))
}

func (d driver) nodes() int { return d.number("MATCH (n) RETURN count(n)") }

func ints(numbers ...value.Int) (rows []value.List) {
	for _, n := range numbers {
		rows = append(rows, value.List{n})
	}
	return rows
}
