package machine

import (
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/picketdb/picket/internal/kv"
)

const (
	// MaxHot is the largest key and value that are worth keeping.
	MaxHot = 16 << 10
	// hotOverhead is what an entry takes beside them.
	hotOverhead = 256
)

// hot spares the LSM the keys that are in use. It has a key's newest version, if that is live and applied, or nothing.
type hot struct {
	items *simplelru.LRU[string, *kv.Item]
	bytes int64
	limit func() int64
}

func hotSize(item *kv.Item) int64 { return int64(2*len(item.Key) + len(item.Value) + hotOverhead) }

func newHot(limit func() int64) *hot {
	h := &hot{limit: limit}
	// The only error is for a size below one.
	h.items, _ = simplelru.NewLRU(math.MaxInt, func(_ string, item *kv.Item) { h.bytes -= hotSize(item) })
	return h
}

// add keeps the item's slices.
func (h *hot) add(key string, item kv.Item) {
	if item.Live() && len(key)+len(item.Value) <= MaxHot && !h.items.Contains(key) {
		h.items.Add(key, &item)
		h.bytes += hotSize(&item)
		h.shrink()
	}
}

// shrink is also for when the limit has fallen.
func (h *hot) shrink() {
	for limit := h.limit(); h.bytes > limit; {
		h.items.RemoveOldest()
	}
}
