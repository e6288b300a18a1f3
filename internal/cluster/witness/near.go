package witness

import (
	"maps"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/storage/lease"
)

const (
	// A node with up to fewPeers beats them all ten times a second. With more, the beats would grow with the square of the nodes.
	fewPeers = 8
	// It then beats only nearPeers that often: its witnesses, and one who could take the place of any.
	nearPeers = maxWitnesses + 1
	// The others get a beat in distantRounds, and are suspect after distantPatience.
	distantRounds   = 20
	distantPatience = 3 * distantRounds * beatInterval
)

// chooseNear settles which peers are near. It is called with the peers' mu held.
// Those that follow this node in the order of their tenures come first, so that no few are everyone's witnesses.
func (n *Node) chooseNear(witnesses []lease.Witness, now time.Duration) {
	keys := slices.Sorted(maps.Keys(n.peers.byKey))
	next, _ := slices.BinarySearch(keys, n.Tenure())
	isWitness := func(p *peer) bool {
		return slices.Contains(witnesses, lease.Witness{Holder: p.holder, Address: p.Address})
	}
	room := nearPeers
	for _, p := range n.peers.byKey {
		if isWitness(p) && p.fit() {
			room--
		}
	}
	for _, key := range slices.Concat(keys[next:], keys[:next]) {
		p := n.peers.byKey[key]
		near := len(keys) <= fewPeers || isWitness(p)
		if !near && room > 0 && p.fit() {
			near = true
			room--
		}
		if near && !p.near && !p.beatsOften {
			p.attended = now // its silence so far was no sign of anything
		}
		p.owesWord = p.owesWord || p.near && !near
		p.near = near
	}
}

// fit reports whether a peer may be able to serve as a witness.
func (p *peer) fit() bool { return !p.suspected && !p.outsider }

// bound returns the witnesses that the lease may name. g may be nil.
func (g *grants) bound() (all []lease.Witness) {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, set := range g.binding {
		all = append(all, set.Members...)
	}
	return all
}
