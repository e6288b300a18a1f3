package cell

import (
	"slices"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
)

// A watcher waits for a write in its keys.
type watcher struct {
	keys    span.Span
	written wait.Signal
	index   int // in watchers
}

// watchers are a slice, so that they wake in an order which the simulation can replay.
type watchers []*watcher

func (all *watchers) add(keys span.Span) *watcher {
	w := &watcher{keys: keys, written: wait.NewSignal(), index: len(*all)}
	*all = append(*all, w)
	return w
}

// remove gives w's place to the last.
func (all *watchers) remove(w *watcher) {
	end := len(*all) - 1
	last := (*all)[end]
	last.index = w.index
	(*all)[w.index] = last
	*all = slices.Delete(*all, end, end+1)
}

// wake takes the keys that have been written, sorted.
func (all *watchers) wake(written []string) {
	if len(written) == 0 {
		return
	}
	for _, w := range *all {
		i, _ := slices.BinarySearch(written, string(w.keys.Start))
		if i < len(written) && w.keys.EndsAfter([]byte(written[i])) {
			w.written.Raise()
		}
	}
}
