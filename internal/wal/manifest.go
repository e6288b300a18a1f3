package wal

import (
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/bucket"
)

// A Manifest says who may write a cell, and where its state is.
type Manifest struct {
	Epoch      uint64 `json:"epoch"`
	Generation uint64 `json:"lease_generation"`
	// Holder and Writes make each version differ from all others.
	Holder string `json:"holder"`
	Writes uint64 `json:"writes"`
	// Checkpoint is the key of an object that holds at least the log before Replay. It may be empty.
	Checkpoint string   `json:"checkpoint"`
	Replay     Position `json:"replay"`
	// Reached is a position that the log is known to reach. A clean stop sets it
	// to the very end, so that the loss of even the last slot is noticed.
	Reached Position `json:"reached"`
}

// First is where the log of a new cell starts.
var First = Position{Epoch: 1}

// ManifestKey returns the manifest's object.
func (l Log) ManifestKey() string { return l.folder + "manifest" }

// Create writes the manifest of a new cell, unless it has one.
func (l Log) Create(ctx context.Context) error {
	return bucket.CreateText(ctx, l.bucket, l.ManifestKey(), Manifest{Replay: First, Reached: First})
}

// Manifest reads the manifest.
func (l Log) Manifest(ctx context.Context) (Manifest, error) {
	text, err := bucket.RequireText[Manifest](ctx, l.bucket, l.ManifestKey())
	return text.Value, err
}

// A Term is one writer's hold on the manifest. It is not safe for concurrent use.
type Term struct {
	log    Log
	stored bucket.Text[Manifest]
}

// Begin raises the epoch for the holder of a lease, unless a later holder has been there.
func (l Log) Begin(ctx context.Context, holder string, generation uint64) (*Term, error) {
	stored, err := bucket.UpdateText(ctx, l.bucket, l.ManifestKey(), bucket.RequireText[Manifest],
		func(current bucket.Text[Manifest]) (Manifest, error) {
			m := current.Value
			if m.Generation > generation {
				return m, fmt.Errorf("%w: lease generation %d has followed %d", ErrFenced, m.Generation, generation)
			}
			m.Epoch, m.Generation, m.Holder, m.Writes = m.Epoch+1, generation, holder, m.Writes+1
			return m, nil
		})
	if err != nil {
		return nil, err
	}
	return &Term{log: l, stored: stored}, nil
}

// Manifest returns what this writer last stored.
func (t *Term) Manifest() Manifest { return t.stored.Value }

// Publish makes a checkpoint the cell's, with replay as the start of the log.
func (t *Term) Publish(ctx context.Context, checkpoint string, replay Position) error {
	m := t.stored.Value
	m.Checkpoint, m.Replay, m.Reached = checkpoint, replay, replay
	return t.swap(ctx, m)
}

// Finish records where the log ends.
func (t *Term) Finish(ctx context.Context, end Position) error {
	m := t.stored.Value
	if m.Reached == end {
		return nil
	}
	m.Reached = end
	return t.swap(ctx, m)
}

// swap never reads and tries again: another version is another epoch.
func (t *Term) swap(ctx context.Context, m Manifest) error {
	m.Writes++
	version, err := bucket.SwapText(ctx, t.log.bucket, t.log.ManifestKey(), m, t.stored.Version)
	if errors.Is(err, bucket.ErrSuperseded) {
		return fmt.Errorf("%w: the manifest has moved on from epoch %d", ErrFenced, m.Epoch)
	} else if err != nil {
		return err
	}
	t.stored = bucket.Text[Manifest]{Value: m, Version: version}
	return nil
}

// Explain returns ErrFenced in place of err if a successor has come, since what
// looked like damage may be only its collection.
func (t *Term) Explain(ctx context.Context, err error) error {
	if m, readErr := t.log.Manifest(ctx); readErr == nil && m.Epoch > t.stored.Value.Epoch {
		return fmt.Errorf("%w: epoch %d has followed %d", ErrFenced, m.Epoch, t.stored.Value.Epoch)
	}
	return err
}
