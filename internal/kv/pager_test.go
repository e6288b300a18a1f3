package kv_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// letters is a snapshot whose keys are single letters. A capital stands for a key that has been deleted.
type letters struct {
	kv.Snapshot
	items []kv.Item
	// limits are those of the pages that were asked for, with 0 for a Get.
	limits  []int
	failure error
}

func newLetters(stored string) *letters {
	s := new(letters)
	for _, letter := range stored {
		item := kv.Item{Key: []byte{byte(unicode.ToLower(letter))}}
		if unicode.IsLower(letter) {
			item.Head = kv.Head{Revision: 5, Created: 5, Count: 1}
		}
		s.items = append(s.items, item)
	}
	return s
}

func (s *letters) within(keys span.Span) []kv.Item {
	return slices.Clone(span.Within(keys, s.items, func(item kv.Item) []byte { return item.Key }))
}

func (s *letters) Get(_ context.Context, key []byte) (kv.Item, error) {
	s.limits = append(s.limits, 0)
	return append(s.within(span.Point(key)), kv.Item{})[0], s.failure
}

func (s *letters) Scan(_ context.Context, q kv.Query) (page kv.Page, err error) {
	s.limits = append(s.limits, q.Limit)
	items := s.within(q.Span)
	if q.Reverse {
		slices.Reverse(items)
	}
	if len(items) > q.Limit {
		page.Rest = &span.Span{Start: items[q.Limit].Key, End: q.Span.End}
		if q.Reverse {
			page.Rest = &span.Span{Start: q.Span.Start, End: items[q.Limit-1].Key}
		}
		items = items[:q.Limit]
	}
	page.Items = slices.DeleteFunc(items, func(item kv.Item) bool { return !item.Live() })
	return page, s.failure
}

// drain lists the keys. One of the transaction's own is followed by how often it has then been put.
func drain(t *testing.T, next func(context.Context) (kv.Item, error)) string {
	var found strings.Builder
	for {
		item, err := next(t.Context())
		require.NoError(t, err)
		if !item.Live() {
			return found.String()
		}
		found.Write(item.Key)
		if item.Revision == kv.Uncommitted {
			fmt.Fprint(&found, item.Count)
		}
	}
}

func TestWhichPagesAPagerAsksFor(t *testing.T) {
	point := kv.Query{Span: span.Point([]byte("b"))}
	for _, c := range []struct {
		name, stored string
		query        kv.Query
		getPoints    bool
		want         string
		limits       []int
	}{
		{"pages grow up to the largest", "abcdefghijklmn", kv.Query{}, false, "abcdefghijklmn", []int{1, 4, 6, 6}},
		{"in reverse", "abc", kv.Query{Reverse: true}, false, "cba", []int{1, 4}},
		{"the query's limit is the first", "abcd", kv.Query{Limit: 3}, false, "abcd", []int{3, 6}},
		{"an empty page is not the end", "ABCDEf", kv.Query{}, false, "f", []int{1, 4, 6}},
		{"an empty span asks for nothing", "abc", kv.Query{Span: keys("b", "b")}, true, "", nil},
		{"one key is scanned", "abc", point, false, "b", []int{1}},
		{"or got", "abc", point, true, "b", []int{0}},
		{"and may be missing", "aBc", point, true, "", []int{0}},
	} {
		snapshot := newLetters(c.stored)
		pager := kv.NewPager(snapshot, c.query, kv.Paging{First: 1, Largest: 6, GetPoints: c.getPoints})
		assert.Equal(t, c.want, drain(t, pager.Next), c.name)
		assert.Equal(t, c.limits, snapshot.limits, c.name)
	}
}

func TestAnOverlayLaysWritesOverTheSnapshot(t *testing.T) {
	for _, c := range []struct {
		name, stored, written string // a capital is a delete
		query                 kv.Query
		want                  string
	}{
		{"no writes", "bd", "", kv.Query{}, "bd"},
		{"nothing stored", "", "ca", kv.Query{}, "a1c1"},
		{"before, between and after", "bd", "ace", kv.Query{}, "a1bc1de1"},
		{"in reverse", "bd", "aDe", kv.Query{Reverse: true}, "e1ba1"},
		{"a put follows on from the stored version", "bC", "bc", kv.Query{}, "b2c1"},
		{"a delete hides a key, or nothing", "bcd", "ABD", kv.Query{}, "c"},
		{"only the span", "bd", "ace", kv.Query{Span: keys("b", "e")}, "bc1d"},
		{"one key", "bd", "bc", kv.Query{Span: span.Point([]byte("b"))}, "b2"},
	} {
		var b kv.Buffer
		for _, letter := range c.written {
			require.NoError(t, b.Write(kv.Write{Key: []byte{byte(unicode.ToLower(letter))}, Delete: unicode.IsUpper(letter)}))
		}
		overlay := b.Overlay(newLetters(c.stored), c.query, kv.Paging{First: 1, Largest: 2, GetPoints: true})
		require.NoError(t, b.Write(kv.Write{Key: []byte("bb")}), "a later write, which it must not show")
		assert.Equal(t, c.want, drain(t, overlay.Next), c.name)
	}
}

func TestAFailedPageIsNotTakenForTheEnd(t *testing.T) {
	snapshot := newLetters("abc")
	overlay := new(kv.Buffer).Overlay(snapshot, kv.Query{}, kv.Paging{First: 1, Largest: 1})
	_, err := overlay.Next(t.Context())
	require.NoError(t, err)
	snapshot.failure = kv.ErrTooOld
	_, err = overlay.Next(t.Context())
	require.ErrorIs(t, err, kv.ErrTooOld)
}
