package sim

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
)

// A disruption begins, and returns what ends it.
type disruption struct {
	name  string
	begin func(s *simulation, m *Machine, d *dice) (end func())
}

func nothing() {}

var faults = []disruption{
	{"crashes", func(s *simulation, m *Machine, d *dice) func() {
		m.Crash(d.percent(50) || !s.spendDisk(m))
		return nothing
	}},
	{"crashes with messages that are still on their way", func(s *simulation, m *Machine, d *dice) func() {
		p := m.process()
		p.lagging.Store(true)
		s.later(d.between(time.Second, 2*time.Second), func() {
			if m.process() == p {
				m.Crash(true)
			}
		})
		return func() { p.lagging.Store(false) }
	}},
	{"is told to stop", func(_ *simulation, m *Machine, _ *dice) func() { m.Stop(); return nothing }},
	{"pauses", func(s *simulation, m *Machine, d *dice) func() {
		m.Pause()
		if s.badClocks && d.percent(50) {
			m.Clock.SetRate(0.001, 0) // it will wake believing in its leases
		}
		return func() { m.Clock.SetRate(1, 0); m.Resume() }
	}},
	{"cannot send to another node", func(s *simulation, m *Machine, d *dice) func() {
		other := s.Machines[d.below(len(s.Machines))]
		s.Cut(m.Name, other.Name, true)
		return func() { s.Cut(m.Name, other.Name, false) }
	}},
	{"is cut off from the other nodes", func(s *simulation, m *Machine, _ *dice) func() {
		s.isolate(m, true)
		return func() { s.isolate(m, false) }
	}},
	{"is cut off from the bucket", func(_ *simulation, m *Machine, _ *dice) func() {
		m.FailBucket(100)
		return func() { m.FailBucket(0) }
	}},
	{"gets errors from the bucket", func(_ *simulation, m *Machine, d *dice) func() {
		m.FailBucket(5 + d.below(60))
		return func() { m.FailBucket(0) }
	}},
	{"and all others have some PUTs to their logs take seconds", func(s *simulation, _ *Machine, _ *dice) func() {
		slow := func(on bool) {
			for _, m := range s.Machines {
				m.slowLogs.Store(on)
			}
		}
		slow(true)
		return func() { slow(false) }
	}},
	{"and all others have messages lost, late and repeated", func(s *simulation, _ *Machine, d *dice) func() {
		s.network.mishaps.Store(int64(1 + d.below(25)))
		return func() { s.network.mishaps.Store(0) }
	}},
	{"has its clock jump", func(s *simulation, m *Machine, d *dice) func() {
		if s.redrawClock(m, d); s.badClocks {
			m.Clock.SetRate(0.8+float64(d.below(40))/100, d.between(0, time.Second))
		}
		return nothing
	}},
}

var replicaFaults = []disruption{
	{"and all others crash at once", func(s *simulation, _ *Machine, d *dice) func() {
		for _, m := range s.Machines {
			m.Crash(d.percent(70) || !s.spendDisk(m))
		}
		return nothing
	}},
	{"crashes, and a bit of its replica file flips", func(s *simulation, m *Machine, _ *dice) func() {
		if m.Crash(true); s.spendDisk(m) {
			m.DamageReplica()
		}
		return nothing
	}},
	{"crashes, and others crash or pause as the views change", func(s *simulation, m *Machine, d *dice) func() {
		var left atomic.Int64
		left.Store(int64(1 + d.below(8)))
		victim, lag, pause := s.Machines[d.below(len(s.Machines))], d.between(0, 25*time.Millisecond), d.percent(30)
		for _, other := range s.Machines {
			other.Intercept(func(r fault.Request) {
				if r.Kind == bucket.KindPut && strings.HasSuffix(r.Key, "/manifest") && left.Add(-1) == 0 {
					s.later(lag, func() { s.strike(pause, other, victim) })
				}
			})
		}
		m.Crash(true)
		return func() { left.Store(0) }
	}},
	{"is cut off from the nodes until it is deposed, and has its bucket hang so that it cannot find out", func(s *simulation, m *Machine, d *dice) func() {
		hanging, end := context.WithCancel(s.ctx)
		m.Intercept(func(fault.Request) { <-hanging.Done() })
		s.isolate(m, true)
		s.later(d.between(500*time.Millisecond, 2*time.Second), func() { s.isolate(m, false) })
		return end
	}},
	{"has its log hang while it loses a backup, and then crashes", func(s *simulation, m *Machine, d *dice) func() {
		hanging, end := context.WithCancel(s.ctx)
		m.Intercept(func(r fault.Request) {
			if r.Kind == bucket.KindPut && strings.Contains(r.Key, "/log/") {
				<-hanging.Done()
			}
		})
		backup, lost := s.Machines[d.below(len(s.Machines))], d.between(200*time.Millisecond, time.Second)
		s.later(lost, func() { s.strike(false, backup) })
		s.later(lost+d.between(50*time.Millisecond, time.Second), func() { s.strike(false, m) })
		return end
	}},
	{"has a disk that stalls or fails", func(_ *simulation, m *Machine, d *dice) func() {
		return m.TroubleDisk(d.between(0, 2*time.Second), d.percent(50))
	}},
}

func (s *simulation) isolate(m *Machine, cut bool) {
	for _, other := range s.Machines {
		s.Cut(m.Name, other.Name, cut)
		s.Cut(other.Name, m.Name, cut)
	}
}

func (s *simulation) strike(pause bool, machines ...*Machine) {
	for _, m := range machines {
		s.history.note("%s is struck, and pauses: %t", m.Name, pause)
		if pause {
			m.Pause()
			s.later(2*time.Second, m.Resume)
		} else {
			m.Crash(true)
		}
	}
}

// spendDisk reports whether the promises still hold if one more is lost.
func (s *simulation) spendDisk(m *Machine) bool {
	if !s.replicated() {
		return true
	} else if s.spareDisks.Add(-1) < 0 {
		return false
	}
	s.history.note("%s loses what its disk held", m.Name)
	return true
}

func (s *simulation) redrawClock(m *Machine, d *dice) {
	limit := 110 * time.Millisecond
	if s.badClocks && d.percent(60) {
		limit = 8 * time.Second
	}
	m.Clock.SetSkew(d.between(-limit, limit))
	m.Clock.SetRate(1+float64(d.below(400)-200)*1e-6, 0)
}

// breakThings runs faults that overlap. Each seed leaves some kinds out, which makes the rest more frequent.
func (s *simulation) breakThings(schedule *dice) {
	var chosen []disruption
	kinds := faults
	if s.replicated() {
		kinds = slices.Concat(faults, replicaFaults)
	}
	for len(chosen) == 0 {
		for _, f := range kinds {
			if schedule.percent(50) {
				chosen = append(chosen, f)
			}
		}
	}
	var ending sync.WaitGroup
	time.Sleep(time.Second)
	for began := time.Now(); time.Since(began) < faultTime; time.Sleep(schedule.between(0, 5*time.Second)) {
		f, m := chosen[schedule.below(len(chosen))], s.Machines[schedule.below(len(s.Machines))]
		length := schedule.between(50*time.Millisecond, 10*time.Second)
		s.history.note("%s %s, for %s", m.Name, f.name, length)
		end := f.begin(s, m, schedule)
		ending.Go(func() { time.Sleep(length); end() })
	}
	ending.Wait()
	if s.badClocks {
		for _, m := range s.Machines {
			m.Clock.SetSkew(0)
			m.Clock.SetRate(1, 0)
			m.Crash(s.replicated())
		}
	}
	s.history.note("the faults have stopped")
}
