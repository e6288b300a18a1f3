package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket"
)

// A Kind is a way of making a database from another. The values are stored, and are the commands' names.
type Kind string

// The kinds.
const (
	Branch Kind = "branch"
	Copy   Kind = "copy"
	Move   Kind = "move"
)

// An Arrival is the first thing in a store that is being made from another. The store
// is a database once it has a layout, or for a move once the source has handed over.
type Arrival struct {
	Kind Kind   `json:"kind"`
	From string `json:"from"`
	// Source tells the database there from any other, and ID this store from any other that it was to move to.
	Source uint64 `json:"source"`
	ID     string `json:"id"`
}

// A Departure is one attempt at a move.
//
// It is written before the mover fences the cells, and every writer that comes later
// withdraws it before it serves. So while it stands, the mover's copy is complete.
type Departure struct {
	To      string `json:"to"`
	Arrival string `json:"arrival"`
	Attempt string `json:"attempt"`
	// Layout, which is that of the other store, is the hand-over.
	Layout *Layout `json:"layout,omitempty"`
	// Finished is set once the other store no longer needs to ask this one.
	Finished bool `json:"finished,omitempty"`
}

var (
	// ErrMoved reports a store that has handed its database over.
	ErrMoved = errors.New("the database has moved")
	// ErrEmptied reports a store that no longer has the database which was opened there. It comes with codec.ErrDamaged.
	ErrEmptied = errors.New("it has been emptied while it was in use")
	// ErrUnfinished reports a store that is not a database yet.
	ErrUnfinished = errors.New("it is not a database yet")
	// ErrWithdrawn reports a move that a writer has called off.
	ErrWithdrawn = errors.New("another process has opened the database to write, so it has not moved: stop that process, and move it again")
)

func (a *Arrival) unfinished() error {
	if a.Kind == Move {
		return fmt.Errorf("%w: picket move from %s has not finished; keep both stores, and run it again", ErrUnfinished, a.From)
	}
	return fmt.Errorf("%w: picket %s from %s has not finished; run it again, or delete this store", ErrUnfinished, a.Kind, a.From)
}

func (s Settings) gone() error {
	switch d := s.Departure; {
	case d == nil || d.Layout == nil:
		return nil
	case d.Finished:
		return fmt.Errorf("%w to %s", ErrMoved, d.To)
	default:
		return fmt.Errorf("%w to %s, but the move has not finished: keep both stores, and run it again", ErrMoved, d.To)
	}
}

// HandedOver reports whether the database has moved to the store that has that arrival.
func (s Settings) HandedOver(a *Arrival) bool { return s.gone() != nil && s.Departure.Arrival == a.ID }

// holds returns nil if these are the settings of that database, and it has not moved.
func (s Settings) holds(database string) error {
	if s.Database != database {
		return fmt.Errorf("%w: %w, and another database made in its place", codec.ErrDamaged, ErrEmptied)
	}
	return s.gone()
}

// CheckHere returns nil if a store still has that database. It writes nothing.
func CheckHere(ctx context.Context, c bucket.Client, database string) error {
	s, err := ReadSettings(ctx, c)
	if errors.Is(err, codec.ErrMissing) || errors.Is(err, bucket.ErrNoBucket) {
		return fmt.Errorf("%w: %w", ErrEmptied, codec.Missing(formatKey))
	} else if err != nil {
		return err
	}
	return s.holds(database)
}

// Stay withdraws any departure but that attempt, or reports that the database has moved, or that the store has another.
func Stay(ctx context.Context, c bucket.Client, database, attempt string) error {
	_, err := changeSettings(ctx, c, func(s *Settings) error {
		if err := s.holds(database); err != nil {
			return err
		} else if s.Departure == nil || s.Departure.Attempt == attempt {
			return errSettled
		}
		s.Departure = nil
		return nil
	})
	return err
}

// Depart begins an attempt, in place of any other.
func Depart(ctx context.Context, c bucket.Client, d Departure) error {
	_, err := changeSettings(ctx, c, func(s *Settings) error {
		err := s.gone()
		s.Departure = &d
		return err
	})
	return err
}

// HandOver decides a move, if the attempt still stands.
func HandOver(ctx context.Context, c bucket.Client, attempt string, layout Layout) error {
	_, err := changeSettings(ctx, c, func(s *Settings) error {
		if s.Departure == nil || s.Departure.Attempt != attempt {
			return cmp.Or(s.gone(), ErrWithdrawn)
		}
		s.Departure.Layout = &layout
		return nil
	})
	return err
}

// Expect claims an empty store for an arrival, and returns what Load then says. It also holds
// the place of the layout, which a process that is creating a database there would write first.
func Expect(ctx context.Context, c bucket.Client, s Settings) (Catalog, error) {
	err := bucket.CreateText(ctx, c, formatKey, s)
	if err == nil {
		s, err = ReadSettings(ctx, c)
	}
	if err == nil && s.Arrival != nil {
		err = bucket.CreateText(ctx, c, cellsKey, storedLayout{Database: s.Database})
	}
	if err != nil {
		return Catalog{}, err
	}
	return Load(ctx, c)
}

// Arrive gives a store its layout, unless it has one, and returns the one that it has.
func Arrive(ctx context.Context, c bucket.Client, l Layout) (Layout, error) {
	stored, err := update(ctx, c, cellsKey, bucket.RequireText[storedLayout], func(current bucket.Text[storedLayout]) (storedLayout, error) {
		if len(current.Value.Cells) > 0 {
			return current.Value, errSettled
		}
		return storedLayout{current.Value.Database, l}, nil
	})
	return stored.Value.Layout, err
}

// Departed notes, in a store that has handed over, that the destination has its layout.
func Departed(ctx context.Context, c bucket.Client) error {
	_, err := changeSettings(ctx, c, func(s *Settings) error {
		if s.gone() == nil {
			return ErrWithdrawn
		}
		s.Departure.Finished = true
		return nil
	})
	return err
}

// Arrived notes that nothing is left to tidy in the source.
func Arrived(ctx context.Context, c bucket.Client) error {
	_, err := changeSettings(ctx, c, func(s *Settings) error {
		s.Arrival = nil
		return nil
	})
	return err
}
