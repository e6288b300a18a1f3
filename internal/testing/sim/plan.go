package sim

import (
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/picketdb/picket"
)

// Each of the first four cells has three lists, a register and three slots. Every value that is written ends in the id of
// its operation. A list is only appended to, so its value is its history. A register is overwritten, and a slot is filled and deleted.
var (
	lists     = []string{"a1", "b1", "c1", "d1", "a2", "b2", "c2", "d2", "a3", "b3", "c3", "d3"}
	registers = []string{"a=", "b=", "c=", "d="}
	slots     = []string{"a#1", "a#2", "a#3", "b#1", "b#2", "b#3", "c#1", "c#2", "c#3", "d#1", "d#2", "d#3"}
	// tracked is all of them, in order.
	tracked = slices.Sorted(slices.Values(slices.Concat(lists, registers, slots)))
)

func isSlot(key string) bool { return slices.Contains(slots, key) }

// A plan is a transaction before it runs.
type plan struct {
	reads, appends, overwrites []string
	// padding goes in front of what overwrites a register, and of a receipt.
	padding string
	// toggles are slots that it fills if they are empty, and otherwise deletes. A plan that changes slots also
	// appends to a list, since an empty slot does not tell which commits a copy of the database has.
	toggles []string
	// receipt has it write a key that nothing else does. That makes a cell grow, and tells the revision when the history is gone.
	receipt bool

	// Only the Go API does the following.
	scan *scan
	// clear is a prefix of slots, which it deletes as a range.
	clear string
	// stale, if it is set, asks for a snapshot that need not be the latest.
	stale picket.TxOption
}

// A scan reads a range, and stops after limit of the tracked keys, unless that is 0.
type scan struct {
	keys    picket.Range
	reverse bool
	limit   int
}

func (p plan) writes() bool { return len(p.appends) > 0 || len(p.overwrites) > 0 }

// planKinds are what clients do, with how often they do it in a usual mix.
var planKinds = []struct {
	weight int
	draw   func(*planner) plan
}{
	{35, func(p *planner) plan { return plan{reads: p.lists(p.below(4)), appends: p.lists(1 + p.below(2))} }},
	{10, func(p *planner) plan { return plan{reads: p.lists(1 + p.below(3))} }},
	{12, func(p *planner) plan {
		return plan{overwrites: someOf(p.dice, 1+p.below(3), registers), padding: p.padding()}
	}},
	{12, func(p *planner) plan { return plan{reads: someOf(p.dice, 1, registers)} }},
	{4, func(p *planner) plan { return plan{scan: new(scan), reads: p.lists(1)} }},
	{4, func(p *planner) plan { return plan{scan: p.scan(), reads: p.lists(1)} }},
	{14, func(p *planner) plan {
		return plan{scan: p.scan(), toggles: someOf(p.dice, 1+p.below(2), slots), appends: p.lists(1)}
	}},
	{3, func(p *planner) plan { return plan{clear: oneOf(p.dice, slots...)[:2], appends: p.lists(1)} }},
	{4, func(p *planner) plan { return plan{scan: p.scan(), reads: p.lists(1), stale: p.stale()} }},
}

// overwriting is the place in planKinds of the one that has large values.
const overwriting = 2

// largeBytes bounds the padding of one run, and so its time.
const largeBytes = 2 << 20

// A planner draws one client's plans.
type planner struct {
	*dice
	simulation *simulation
}

func (p *planner) draw() plan {
	// A busy cell splits only if hardly any request would span the border.
	if p.simulation.Splitting.Load > 0 && p.percent(95) {
		return plan{appends: p.lists(1)}
	}
	weights := p.simulation.Weights
	total := 0
	for _, weight := range weights {
		total += weight
	}
	kind, roll := 0, p.below(total)
	for ; roll >= weights[kind]; kind++ {
		roll -= weights[kind]
	}
	return planKinds[kind].draw(p)
}

func (p *planner) lists(n int) []string {
	return someOf(p.dice, n, lists[:len(registers)*p.simulation.Lists])
}

func (p *planner) scan() *scan {
	first := p.below(len(tracked) - 1)
	last := min(first+1+p.below(10), len(tracked)-1)
	return &scan{picket.Range{Start: []byte(tracked[first]), End: []byte(tracked[last])}, p.percent(30), oneOf(p.dice, 0, 0, 1, 3)}
}

func (p *planner) stale() picket.TxOption {
	if revision := p.simulation.history.someRevision(p.dice); revision != 0 && p.percent(70) {
		return picket.AtRevision(revision)
	}
	return picket.Causal()
}

// padding hardly compresses, so that it makes tables as large as logs.
func (p *planner) padding() string {
	size := p.simulation.LargeValue >> p.below(3)
	if size == 0 || p.simulation.padded.Add(int64(size)) > largeBytes {
		return ""
	}
	noise := make([]byte, base64.StdEncoding.DecodedLen(size))
	_, _ = rand.NewChaCha8([32]byte{byte(p.below(256))}).Read(noise) // it never fails
	return base64.StdEncoding.EncodeToString(noise) + " "
}

const receiptMark = "@"

// perform does a plan's point reads through get, and notes its writes. An empty value is a delete.
func (o *operation) perform(p plan, get func(key string) (string, error)) error {
	for _, key := range p.pointReads() {
		value, err := get(key)
		if err != nil {
			return err
		}
		o.reads[key] = value
	}
	for _, key := range p.appends {
		o.writes[key] = strings.TrimSpace(o.reads[key] + " " + o.id)
	}
	for _, key := range p.overwrites {
		o.writes[key] = p.padding + o.id
	}
	for _, key := range p.toggles {
		o.writes[key] = o.id
		if o.reads[key] != "" {
			o.writes[key] = ""
		}
	}
	if p.receipt && p.writes() {
		o.writes[sortedKeys(o.writes)[0][:1]+receiptMark+o.id] = p.padding + o.id
	}
	return nil
}

func (p plan) pointReads() []string { return slices.Concat(p.reads, p.appends, p.toggles) }
