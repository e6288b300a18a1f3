package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/testing/rig"
)

// A disruption begins, and returns what ends it.
type disruption struct {
	name  string
	begin func(s *simulation, m *Machine, d *dice) (end func())
}

func nothing() {}

var powerCut = disruption{"and all others lose power", func(s *simulation, _ *Machine, d *dice) func() {
	for _, m := range s.all() {
		m.Crash(d.percent(70) || !s.spendDisk(m))
	}
	s.directory.cutPower()
	return nothing
}}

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
		if s.BadClocks && d.percent(50) {
			m.Clock.SetRate(0.001, 0) // it will wake believing in its leases
		}
		return func() { m.Clock.SetRate(1, 0); m.Resume() }
	}},
	{"cannot send to another node", func(s *simulation, m *Machine, d *dice) func() {
		other := oneOf(d, s.all()...)
		s.Cut(m.Name, other.Name, true)
		return func() { s.Cut(m.Name, other.Name, false) }
	}},
	{"is cut off from the other nodes", func(s *simulation, m *Machine, _ *dice) func() {
		s.isolate(m, true)
		return func() { s.isolate(m, false) }
	}},
	{"is cut off from the nodes until it is deposed, and has its bucket hang so that it cannot find out", func(s *simulation, m *Machine, d *dice) func() {
		hanging, end := context.WithCancel(s.ctx)
		m.Intercept(func(fault.Request) { <-hanging.Done() })
		s.isolate(m, true)
		s.later(d.between(500*time.Millisecond, 2*time.Second), func() { s.isolate(m, false) })
		return end
	}},
	{"loses one witness, and is cut off from another as that restarts", func(s *simulation, m *Machine, d *dice) func() {
		deaf, restarting := oneOf(d, s.all()...), oneOf(d, s.all()...)
		m.refused.Store(new(rig.Is(bucket.KindPut, lease.TenurePrefix)))
		s.Cut(m.Name, deaf.Name, true)
		s.later(d.between(0, time.Second), func() { s.strike(false, restarting) })
		return func() {
			m.refused.Store(nil)
			s.Cut(m.Name, deaf.Name, false)
		}
	}},
	{"has a cache disk that is full", func(_ *simulation, m *Machine, _ *dice) func() {
		m.cacheFull.Store(true)
		return func() { m.cacheFull.Store(false) }
	}},
	{"is cut off from the bucket", func(_ *simulation, m *Machine, _ *dice) func() {
		m.FailBucket(100)
		return func() { m.FailBucket(0) }
	}},
	{"gets errors from the bucket", func(_ *simulation, m *Machine, d *dice) func() {
		m.FailBucket(5 + d.below(60))
		return func() { m.FailBucket(0) }
	}},
	{"has every PUT to one of the logs fail", func(_ *simulation, m *Machine, d *dice) func() {
		m.refused.Store(new(rig.Is(bucket.KindPut, fmt.Sprintf("cell/%d/log/", 1+d.below(len(registers))))))
		return func() { m.refused.Store(nil) }
	}},
	{"has every request of one kind fail, for one kind of object", func(_ *simulation, m *Machine, d *dice) func() {
		kind := oneOf(d, bucket.KindPut, bucket.KindGet, bucket.KindList, bucket.KindDelete)
		m.refused.Store(new(rig.Is(kind, oneOf(d, "/tables/", "/manifest", "/lease", "/log/", "residues/", "tenures/", "format", "cells"))))
		return func() { m.refused.Store(nil) }
	}},
	{"and all others find the bucket away", func(s *simulation, _ *Machine, d *dice) func() {
		if d.percent(50) {
			return s.onAll(func(m *Machine) { m.FailBucket(100) }, func(m *Machine) { m.FailBucket(0) })
		}
		hanging, end := context.WithCancel(s.ctx)
		return s.onAll(func(m *Machine) { m.Intercept(func(fault.Request) { <-hanging.Done() }) }, func(*Machine) { end() })
	}},
	powerCut,
	{"and all others have some PUTs to their logs take seconds", func(s *simulation, _ *Machine, _ *dice) func() {
		return s.onAll(func(m *Machine) { m.slowLogs.Store(true) }, func(m *Machine) { m.slowLogs.Store(false) })
	}},
	{"and all others have messages lost, late and repeated", func(s *simulation, _ *Machine, d *dice) func() {
		s.network.mishaps.Store(int64(1 + d.below(25)))
		return func() { s.network.mishaps.Store(0) }
	}},
	{"has its clock jump", func(s *simulation, m *Machine, d *dice) func() {
		s.redrawClock(m, d)
		if s.BadClocks {
			m.Clock.SetRate(0.8+float64(d.below(40))/100, d.between(0, time.Second))
		}
		return nothing
	}},
}

var replicaFaults = []disruption{
	{"crashes, and a bit of its replica file flips", func(s *simulation, m *Machine, _ *dice) func() {
		m.Crash(true)
		if s.spendDisk(m) {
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

// onAll begins a fault on every machine, and returns what ends it.
func (s *simulation) onAll(begin, end func(*Machine)) func() {
	for _, m := range s.all() {
		begin(m)
	}
	return func() {
		for _, m := range s.all() {
			end(m)
		}
	}
}

func (s *simulation) isolate(m *Machine, cut bool) {
	for _, other := range s.all() {
		s.Cut(m.Name, other.Name, cut)
		s.Cut(other.Name, m.Name, cut)
	}
}

func (s *simulation) strike(pause bool, machines ...*Machine) {
	for _, m := range machines {
		if pause {
			s.history.note("%s pauses", m.Name)
			m.Pause()
			s.later(2*time.Second, m.Resume)
		} else {
			s.history.note("%s crashes", m.Name)
			m.Crash(true)
		}
	}
}

// spendDisk reports whether the promises still hold if one more is lost.
func (s *simulation) spendDisk(m *Machine) bool {
	if !s.replicated() || m.app {
		return true
	} else if s.spareDisks.Add(-1) < 0 {
		return false
	}
	s.history.note("%s loses what its disk held", m.Name)
	return true
}

func (s *simulation) redrawClock(m *Machine, d *dice) {
	limit := 110 * time.Millisecond
	if s.BadClocks && d.percent(60) {
		limit = 8 * time.Second
	}
	m.Clock.SetSkew(d.between(-limit, limit))
	m.Clock.SetRate(1+float64(d.below(400)-200)*1e-6, 0)
}

// chooseFaults leaves some kinds out, which makes the rest more frequent.
func (s *simulation) chooseFaults(d *dice) (chosen []disruption) {
	kinds, share := faults, oneOf(d, 15, 50, 50)
	if s.replicated() {
		kinds = slices.Concat(faults, replicaFaults)
	}
	for len(chosen) == 0 {
		for _, f := range kinds {
			if d.percent(share) {
				chosen = append(chosen, f)
			}
		}
	}
	if s.Directory {
		chosen = append(chosen, directoryFaults...)
	}
	return chosen
}

// breakThings runs faults that overlap, and returns when the last has ended.
func (s *simulation) breakThings() {
	d := s.dice.fork()
	chosen := s.chooseFaults(d)
	var ending sync.WaitGroup
	time.Sleep(time.Millisecond + s.Calm)
	for began := time.Now(); time.Since(began) < s.FaultTime; time.Sleep(d.between(0, s.FaultGap)) {
		f, m := oneOf(d, chosen...), oneOf(d, s.all()...)
		length := d.between(50*time.Millisecond, s.LongestFault)
		s.history.note("%s %s, for %s", m.Name, f.name, length)
		end := f.begin(s, m, d)
		ending.Go(func() {
			time.Sleep(length)
			end()
		})
	}
	ending.Wait()
	if s.BadClocks {
		for _, m := range s.all() {
			m.Clock.SetSkew(0)
			m.Clock.SetRate(1, 0)
			m.Crash(s.replicated())
		}
	}
	s.history.note("the faults have stopped")
}
