// Package catalog is the objects that describe a database as a whole: its format, its cells and its coordinators.
package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/codec"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/keyspace"
	"github.com/picketdb/picket/internal/span"
)

const (
	formatKey = "format"
	cellsKey  = "cells"

	// ScratchPrefix is the part of a store that drills use. It is no part of the database.
	ScratchPrefix = "drill/"
)

var (
	// ErrNoDatabase reports a store that is empty.
	ErrNoDatabase = errors.New("there is no database")
	// ErrOtherDatabase reports a question that went to the wrong store.
	ErrOtherDatabase = errors.New("the transaction belongs to another database")
	// ErrForeign reports a store that holds something other than a database.
	ErrForeign = errors.New("it is not empty and is not a Picket database")
)

// Settings are what all who open a database must share.
type Settings struct {
	Database  string         `json:"database"`
	Retention codec.Duration `json:"retention"`
	// Holder and Writes make each version differ from all others.
	Holder string `json:"holder"`
	Writes uint64 `json:"writes"`
}

// Domain is what the ids of the database's transactions carry.
func (s Settings) Domain() uint32 { return crc32.ChecksumIEEE([]byte(s.Database)) }

// CheckID refuses the id of another database's transaction, which would be taken for one that never ran.
func (s Settings) CheckID(id kernel.ID) error {
	if id.Domain != s.Domain() {
		return ErrOtherDatabase
	}
	return nil
}

// A Cell is a range of keys. Its ID is never used again.
type Cell struct {
	ID   uint64    `json:"id"`
	Span span.Span `json:"keys"`
}

// Folder returns the prefix of the cell's objects.
func (c Cell) Folder() string { return fmt.Sprintf("cell/%d/", c.ID) }

// LeaseKey returns the object that holds the cell's lease.
func (c Cell) LeaseKey() string { return c.Folder() + "lease" }

// ResiduePrefix is where the leases on residues are.
const ResiduePrefix = "residues/"

// ResidueKey returns the lease on one.
func ResidueKey(number int) string { return fmt.Sprint(ResiduePrefix, number) }

// Cells are in key order and cover every key.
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

type layout struct {
	Database string `json:"database"`
	Cells    Cells  `json:"cells"`
}

// A Catalog describes a database.
type Catalog struct {
	Settings
	Cells Cells
}

// Load reads the catalog. It writes nothing.
func Load(ctx context.Context, c bucket.Client) (Catalog, error) {
	format, err := bucket.ReadText[Settings](ctx, c, formatKey)
	if errors.Is(err, bucket.ErrNotFound) {
		why := explainAbsence(ctx, c)
		// Another process may have made the database, and written to it, since the first look.
		if format, err = bucket.ReadText[Settings](ctx, c, formatKey); errors.Is(err, bucket.ErrNotFound) {
			return Catalog{}, why
		}
	}
	if err != nil {
		return Catalog{}, err
	}
	cells, err := loadLayout(ctx, c)
	if err == nil && cells.Database != format.Value.Database {
		err = codec.Damaged(cellsKey, errors.New("it belongs to another database"))
	}
	return Catalog{format.Value, cells.Cells}, err
}

func loadLayout(ctx context.Context, c bucket.Client) (layout, error) {
	text, err := bucket.RequireText[layout](ctx, c, cellsKey)
	if err == nil && !text.Value.Cells.Valid() {
		err = codec.Damaged(cellsKey, errors.New("its cells do not cover the keys"))
	}
	return text.Value, err
}

// explainAbsence tells an empty or half-made store from a damaged one, and from somebody's other files.
func explainAbsence(ctx context.Context, c bucket.Client) error {
	for entry, err := range c.List(ctx, "", "") {
		if err != nil {
			return err
		}
		parts := strings.Split(entry.Key, "/")
		inCell := len(parts) >= 3 && parts[0] == "cell"
		switch {
		case slices.Contains([]string{bucket.ProbeKey, cellsKey}, entry.Key), strings.HasPrefix(entry.Key, ScratchPrefix):
		case inCell && (parts[2] == "lease" || parts[2] == "manifest"):
		case inCell && (parts[2] == "log" || parts[2] == "tables"):
			return codec.Missing(formatKey)
		default:
			return fmt.Errorf("%w (it holds %q): choose an empty directory or prefix", ErrForeign, entry.Key)
		}
	}
	return ErrNoDatabase
}

// ReadSettings reads them as they are now.
func ReadSettings(ctx context.Context, c bucket.Client) (Settings, error) {
	text, err := bucket.RequireText[Settings](ctx, c, formatKey)
	return text.Value, err
}

// SetRetention changes how long old versions are kept.
func SetRetention(ctx context.Context, c bucket.Client, holder string, retention time.Duration) error {
	_, err := bucket.UpdateText(ctx, c, formatKey, bucket.RequireText[Settings],
		func(current bucket.Text[Settings]) (Settings, error) {
			s := current.Value
			s.Retention, s.Holder, s.Writes = codec.Duration(retention), holder, s.Writes+1
			return s, nil
		})
	return err
}
