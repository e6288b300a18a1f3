package mvcc

import (
	"bytes"
	"cmp"

	"github.com/cockroachdb/pebble/v2"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// maxPassed ends a page that has gone past so many keys with no value, so that no one request takes long.
const maxPassed = 16_384

// Scan returns a page of a span that is not empty, as of a revision.
func Scan(r pebble.Reader, q kv.Query, at hlc.Timestamp) (kv.Page, error) {
	page, _, err := ScanAround(r, q, at, func(span.Span, bool) (Vacancy, bool) { return Vacancy{}, false })
	return page, err
}

// ScanAround is Scan that jumps over the vacancies which its caller knows of. It also returns those that it has found or enlarged.
func ScanAround(r pebble.Reader, q kv.Query, at hlc.Timestamp, find FindVacancy) (kv.Page, []Vacancy, error) {
	s := scan{query: q, at: at, known: shortcuts{reader: r, query: q, at: at, find: find}}
	err := Iterate(r, bounds(q.Span), func(it *pebble.Iterator) error {
		s.it = it
		more, err := s.start()
		for more && err == nil {
			more, err = s.visit()
		}
		return err
	})
	s.survey.end()
	return s.page, s.survey.found, err
}

// A scan makes one page.
type scan struct {
	query kv.Query
	at    hlc.Timestamp
	it    *pebble.Iterator
	// prefix is that of the key in hand.
	prefix []byte

	page               kv.Page
	live, passed, size int

	known  shortcuts
	survey survey
}

func (s *scan) start() (more bool, err error) {
	if s.query.Reverse {
		return s.it.Last(), nil
	}
	// Pebble itself is slow to pass the keys that have been swept, until it has compacted them. So the first jump comes before any seek.
	first := s.query.Span.Start
	s.survey.startAt(first)
	vacancy, ok, err := s.known.around(first)
	if err != nil || !ok {
		return s.it.First(), err
	}
	return s.jump(vacancy), nil
}

// visit deals with the key under the iterator, and moves on.
func (s *scan) visit() (more bool, err error) {
	prefix, revision, _, err := cut(s.it.Key())
	if err != nil {
		return false, err
	}
	if s.live >= max(s.query.Limit, 1) || s.size >= kv.PageBytes || s.passed >= maxPassed {
		s.page.Rest = remainder(s.query, userKey(prefix))
		return false, nil
	}
	s.prefix = append(s.prefix[:0], prefix...)
	if s.query.Reverse {
		revision, err = s.seekNewest()
		if err != nil {
			return false, err
		}
	}
	newest := revision <= s.at
	item, err := s.visible(newest)
	switch {
	case err != nil:
		return false, err
	case item.Live():
		s.add(item)
	case newest:
		return s.passDeleted(revision)
	default:
		s.passed++
	}
	s.survey.end()
	return s.nextKey(), nil
}

func (s *scan) seekNewest() (hlc.Timestamp, error) {
	if !s.it.SeekGE(s.prefix) {
		return 0, cmp.Or(s.it.Error(), errMalformedKey)
	}
	_, revision, _, err := cut(s.it.Key())
	return revision, err
}

// visible returns the key's version as of the snapshot, and seeks it unless the iterator is there already.
func (s *scan) visible(there bool) (kv.Item, error) {
	if !there {
		there = s.it.SeekGE(withRevision(s.prefix, s.at)) && bytes.HasPrefix(s.it.Key(), s.prefix)
	}
	if !there {
		return kv.Item{}, s.it.Error() // another seek would clear it
	}
	return current(s.it, detail(!s.query.KeysOnly && !s.query.CountOnly))
}

func (s *scan) add(item kv.Item) {
	s.live++
	if s.query.CountOnly {
		s.page.Count++
		return
	}
	item.Key = userKey(s.prefix)
	s.page.Items = append(s.page.Items, item)
	s.size += len(item.Key) + len(item.Value)
}

// passDeleted moves on from a key whose newest version is a delete.
func (s *scan) passDeleted(revision hlc.Timestamp) (more bool, err error) {
	s.passed++
	key := userKey(s.prefix)
	vacancy, ok, err := s.known.around(key)
	if err != nil {
		return false, err
	}
	if ok {
		return s.jump(vacancy), nil
	}
	s.survey.add(Vacancy{Keys: span.Point(key), Since: revision, Deleted: 1})
	return s.nextKey(), nil
}

func (s *scan) jump(over Vacancy) (more bool) {
	if over.Since <= s.at {
		s.survey.add(over)
	} else {
		s.survey.end()
	}
	if s.query.Reverse {
		return s.it.SeekLT(prefixOf(over.Keys.Start))
	}
	return s.it.SeekGE(prefixOf(over.Keys.End))
}

func (s *scan) nextKey() (more bool) {
	switch {
	case s.query.Reverse:
		return s.it.SeekLT(s.prefix)
	case s.it.Valid() && bytes.HasPrefix(s.it.Key(), s.prefix):
		return s.it.NextPrefix()
	}
	return s.it.Valid()
}

// remainder returns the part of the span that a scan has left when it comes to key.
func remainder(q kv.Query, key []byte) *span.Span {
	if q.Reverse {
		return &span.Span{Start: q.Span.Start, End: span.Next(key)}
	}
	return &span.Span{Start: key, End: q.Span.End}
}
