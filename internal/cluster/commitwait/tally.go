package commitwait

import (
	"slices"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/host"
	"github.com/picketdb/picket/internal/storage/catalog"
)

// A tally knows how far every cell has confirmed. It counts by writers, and looks at the cells only when one has changed hands.
type tally struct {
	layout *host.Layout
	routes Routes

	// answers are each writer's last, by address. This node's own has none.
	answers map[string]*answer
	// byAny is the most that some cell has confirmed.
	byAny hlc.Timestamp

	// counted are the answers that stand for some cell, and loose the cells for which none does. They hold
	// while the versions are those of the layout and the routes, unless some writer's cells have changed.
	counted       []*answer
	loose         []catalog.Cell
	layoutVersion uint32
	routesVersion uint64
	current       bool
}

// An answer says that a writer has confirmed a timestamp for exactly these cells.
type answer struct {
	address   string
	holding   *holding
	cells     map[uint64]bool
	confirmed hlc.Timestamp
}

// self is this node's address in a tally.
const self = ""

// holding returns what a writer last confirmed for, or nil.
func (y *tally) holding(address string) *holding {
	if a := y.answers[address]; a != nil {
		return a.holding
	}
	return nil
}

// record counts t as confirmed only for the cells that the writer has named. An answer alone proves nothing
// of a cell's present writer: see TestTrapANodeThatHasHandedACellOverStillAnswers.
func (y *tally) record(address string, h *holding, t hlc.Timestamp) (changed bool) {
	if len(h.held) > 0 {
		y.byAny = max(y.byAny, t)
	}
	if last := y.answers[address]; last != nil && h.digest != 0 && h.digest == last.holding.digest {
		last.confirmed = max(last.confirmed, t)
		return false
	}
	a := &answer{address: address, holding: h, cells: map[uint64]bool{}, confirmed: t}
	for _, hold := range h.held {
		a.cells[hold.GetCell()] = true
	}
	y.answers[address] = a
	y.current = false
	return true
}

// forget is for a node that has named no cell, so that those which come and go leave nothing.
func (y *tally) forget(address string) {
	delete(y.answers, address)
	y.current = false
}

// refresh brings counted and loose up to date.
func (y *tally) refresh() {
	layoutVersion, routesVersion := y.layout.Version(), y.routes.Version()
	if y.current && layoutVersion == y.layoutVersion && routesVersion == y.routesVersion {
		return
	}
	y.layoutVersion, y.routesVersion = layoutVersion, routesVersion
	y.current = true
	y.counted, y.loose = nil, nil
	for _, info := range y.layout.Cells() {
		a := y.answerFor(info.ID)
		if a == nil {
			y.loose = append(y.loose, info)
		} else if !slices.Contains(y.counted, a) {
			y.counted = append(y.counted, a)
		}
	}
}

// answerFor returns nil unless the node that is believed to write a cell has named it.
func (y *tally) answerFor(cell uint64) *answer {
	if a := y.answers[self]; a != nil && a.cells[cell] {
		return a
	}
	address, doubt := y.routes.Address(cell)
	if a := y.answers[address]; doubt == nil && a != nil && a.cells[cell] {
		return a
	}
	return nil
}

// byAll returns what every cell has confirmed. A cell that has been split confirms
// nothing more, so a layout that is out of date can only make the result too low.
func (y *tally) byAll() hlc.Timestamp {
	y.refresh()
	if len(y.loose) > 0 {
		return 0
	}
	least := hlc.Max
	for _, a := range y.counted {
		least = min(least, a.confirmed)
	}
	return least
}
