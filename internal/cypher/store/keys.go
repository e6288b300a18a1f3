package store

import (
	"github.com/tidwall/btree"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/cypher/fault"
)

// A span is the keys from start up to end. An empty end is no bound.
type span struct{ start, end string }

func prefixSpan(prefix string) span {
	r := picket.Prefix([]byte(prefix))
	return span{prefix, string(r.End)}
}

func pointSpan(key string) span { return span{key, after(key)} }

// after returns the next key there can be.
func after(key string) string { return key + "\x00" }

func (s span) endsAfter(key string) bool { return s.end == "" || key < s.end }

// An entry is a key and its value.
type entry struct {
	key   string
	value []byte
}

// A page is the start of a span, as the transaction has it.
type page struct {
	entries []entry
	// last is set if the span has no more.
	last bool
}

// keys is the transaction as one statement sees it. It keeps the statement's writes back until flush,
// so that a statement which fails leaves nothing in a transaction that the user may yet commit.
type keys struct {
	tx     *picket.Tx
	budget Budget
	// pending has nil for a delete.
	pending     btree.Map[string, []byte]
	pendingSize int
	// oversized is the first write whose key or value is past its limit.
	oversized entry
	// pages has the first pages that were read last. They stay true, since nothing is written meanwhile.
	// To read a span again would also count again toward the transaction's size.
	pages     map[span]page
	pageBytes tally
	// cleared is the last long run of keys that a cursor has found all deleted. The next one starts after it, or
	// a statement that deletes many keys of a span, and reads that for each row, would take quadratic time.
	cleared span
}

const (
	// keyOverhead is the least that a key counts for in a transaction's size.
	keyOverhead = 64
	// rememberedBytes bounds each of the caches of pages and of nodes.
	rememberedBytes = 8 << 20
	largestPage     = 4096
	// longRun is how many deleted keys in a row are worth noting.
	longRun = 32
)

func (k *keys) put(key string, content []byte) {
	if content == nil {
		content = []byte{}
	}
	if key >= k.cleared.start && key < k.cleared.end {
		k.cleared.end = key
	}
	k.set(key, content)
}

func (k *keys) delete(key string) { k.set(key, nil) }

func (k *keys) set(key string, content []byte) {
	if k.oversized.key == "" && (len(key) > picket.MaxKeySize || len(content) > picket.MaxValueSize) {
		k.oversized = entry{key, content}
	}
	old, replaced := k.pending.Set(key, content)
	if replaced {
		k.pendingSize -= max(keyOverhead, len(key)+len(old))
	}
	k.pendingSize += max(keyOverhead, len(key)+len(content))
}

// checkSize refuses early what the transaction would refuse at the flush.
func (k *keys) checkSize() error {
	switch {
	case len(k.oversized.key) > picket.MaxKeySize:
		return fault.New(fault.TooLarge, "", "a name, label or type is too long: it makes the key %.60q..., and the limit is %d KiB", k.oversized.key, picket.MaxKeySize>>10)
	case k.oversized.key != "":
		return fault.New(fault.TooLarge, "", "the properties of a node or a relationship take %d bytes, and the limit is %d MiB", len(k.oversized.value), picket.MaxValueSize>>20)
	case k.pendingSize > picket.MaxTxSize:
		return fault.New(fault.TooLarge, "", "the statement writes more than the %d MiB that a transaction may: do the work in parts, with LIMIT", picket.MaxTxSize>>20)
	}
	return nil
}

// flush hands the writes to the transaction. If that refuses one, it cannot commit.
func (k *keys) flush() (err error) {
	k.pending.Scan(func(key string, content []byte) bool {
		if content == nil {
			err = k.tx.Delete([]byte(key))
		} else {
			err = k.tx.Put([]byte(key), content)
		}
		return err == nil
	})
	*k = keys{tx: k.tx, budget: k.budget}
	return err
}

// get returns nil for a key that has no value.
func (k *keys) get(wanted ...string) ([][]byte, error) {
	contents := make([][]byte, len(wanted))
	var unknown []int
	var asked [][]byte
	for i, key := range wanted {
		content, written := k.pending.Get(key)
		contents[i] = content
		if !written && len(key) <= picket.MaxKeySize {
			unknown, asked = append(unknown, i), append(asked, []byte(key))
		}
	}
	items, err := k.tx.GetMany(asked...)
	for i, item := range items {
		contents[unknown[i]] = item.Value
	}
	return contents, err
}

// open fetches the first limit keys of all the spans at once, and returns a cursor for each.
func (k *keys) open(limit int, spans ...span) ([]*cursor, error) {
	cursors := make([]*cursor, len(spans))
	var unknown []*cursor
	var asked []span
	for i, s := range spans {
		if s.start >= k.cleared.start && s.start < k.cleared.end {
			s.start = k.cleared.end
		}
		first, known := k.pages[s]
		cursors[i] = &cursor{keys: k, rest: s, page: first, limit: limit}
		if !known || !first.last && len(first.entries) < limit {
			unknown, asked = append(unknown, cursors[i]), append(asked, s)
		}
	}
	pages, err := k.fetch(limit, asked...)
	for i := 0; i < len(pages) && err == nil; i++ {
		unknown[i].page = pages[i]
		err = k.remember(asked[i], pages[i])
	}
	return cursors, err
}

func (k *keys) fetch(limit int, spans ...span) ([]page, error) {
	ranges := make([]picket.Range, len(spans))
	for i, s := range spans {
		ranges[i] = picket.Range{Start: []byte(s.start), End: []byte(s.end)}
	}
	found, err := k.tx.ScanMany(limit, ranges...)
	pages := make([]page, len(found))
	for i, items := range found {
		pages[i] = page{entries: make([]entry, len(items)), last: len(items) < limit || spans[i] == pointSpan(spans[i].start)}
		for j, item := range items {
			pages[i].entries[j] = entry{string(item.Key), item.Value}
		}
	}
	return pages, err
}

func (k *keys) remember(s span, first page) error {
	if k.pages == nil || k.pageBytes.bytes > rememberedBytes {
		k.pages, k.pageBytes.bytes = map[span]page{}, 0
	}
	size := 2*keyOverhead + len(s.start) + len(s.end)
	for _, e := range first.entries {
		size += keyOverhead + len(e.key) + len(e.value)
	}
	if size > rememberedBytes {
		return nil
	}
	k.pages[s] = first
	return k.pageBytes.add(k.budget, size)
}

// A cursor reads a span in order, with the statement's writes on top.
type cursor struct {
	keys *keys
	// rest is what is still to come, and page the start of that.
	rest  span
	page  page
	limit int
}

// next returns an entry with no key at the end.
func (c *cursor) next() (entry, error) {
	start := c.rest.start
	for passed := 0; ; passed++ {
		if passed >= longRun {
			c.keys.cleared = span{start, c.rest.start}
		}
		stored, err := c.peekStored()
		if err != nil {
			return entry{}, err
		}
		own := c.peekPending()
		if own.key == "" || stored.key != "" && stored.key < own.key {
			if stored.key != "" {
				c.skipTo(after(stored.key))
			}
			return stored, nil
		}
		c.skipTo(after(own.key))
		if own.value != nil {
			return own, nil
		}
	}
}

// skipTo passes over all keys below start.
func (c *cursor) skipTo(start string) {
	c.rest.start = max(c.rest.start, start)
	for len(c.page.entries) > 0 && c.page.entries[0].key < start {
		c.page.entries = c.page.entries[1:]
	}
}

func (c *cursor) peekStored() (entry, error) {
	if len(c.page.entries) == 0 && !c.page.last {
		c.limit = min(4*c.limit, largestPage)
		pages, err := c.keys.fetch(c.limit, c.rest)
		if err != nil {
			return entry{}, err
		}
		c.page = pages[0]
	}
	if len(c.page.entries) == 0 {
		return entry{}, nil
	}
	return c.page.entries[0], nil
}

func (c *cursor) peekPending() (own entry) {
	c.keys.pending.Ascend(c.rest.start, func(key string, content []byte) bool {
		if c.rest.endsAfter(key) {
			own = entry{key, content}
		}
		return false
	})
	return own
}

// each visits all that is left.
func (c *cursor) each(visit func(entry) error) error {
	for {
		e, err := c.next()
		if err != nil || e.key == "" {
			return err
		}
		if err := visit(e); err != nil {
			return err
		}
	}
}
