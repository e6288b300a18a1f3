// Package partition says which cell holds which keys, and divides a request among the cells.
// Nodes and clients share it, so that both pick the same home for a transaction.
package partition

import (
	"bytes"
	"fmt"
	"sort"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
)

// CellPrefix is where all cells' folders are.
const CellPrefix = "cell/"

// A Cell is a range of keys. Its ID is never used again.
type Cell struct {
	ID   uint64    `json:"id"`
	Span span.Span `json:"keys"`
}

// Folder returns the prefix of the cell's objects.
func (c Cell) Folder() string { return fmt.Sprintf("%s%d/", CellPrefix, c.ID) }

// IsFirst reports whether the cell holds the lowest keys, and so Picket's own.
func (c Cell) IsFirst() bool { return len(c.Span.Start) == 0 }

// LeaseKey returns the object that holds the cell's lease.
func (c Cell) LeaseKey() string { return c.Folder() + "lease" }

// Cells are in key order and cover every key. They only ever split, so of two that a database has had, the longer is the later.
type Cells []Cell

// Index returns the position of the cell that holds key.
func (cells Cells) Index(key []byte) int {
	return sort.Search(len(cells), func(i int) bool { return cells[i].Span.EndsAfter(key) })
}

// Holding returns the cell that holds key.
func (cells Cells) Holding(key []byte) Cell { return cells[cells.Index(key)] }

// Within returns the cells that hold part of s, which is not empty.
func (cells Cells) Within(s span.Span) Cells {
	rest := cells[cells.Index(s.Start):]
	return rest[:sort.Search(len(rest), func(i int) bool { return !s.EndsAfter(rest[i].Span.Start) })]
}

// Borders returns the keys at which one cell ends and the next starts.
func (cells Cells) Borders() [][]byte {
	var borders [][]byte
	for _, cell := range cells[1:] {
		borders = append(borders, keyspace.User(cell.Span.Start))
	}
	return borders
}

// Valid reports whether the cells cover every key once.
func (cells Cells) Valid() bool {
	var next []byte
	for i, cell := range cells {
		if !bytes.Equal(cell.Span.Start, next) || cell.Span.Empty() || (len(cell.Span.End) == 0) != (i == len(cells)-1) {
			return false
		}
		next = cell.Span.End
	}
	return len(cells) > 0
}

// Has reports whether a cell is one of them.
func (cells Cells) Has(cell Cell) bool { return cells.Holding(cell.Span.Start).ID == cell.ID }
