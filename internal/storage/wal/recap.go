package wal

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// A log with more slots or bytes than this after its checkpoint gets no recap. The slots are all
// deleted by whoever makes the next checkpoint, and the bytes are sent with each swap of the manifest.
const recapSlots, recapBytes = 256, 128 << 10

// A Recap is a copy of the log after a manifest's checkpoint, which a writer leaves there when it closes.
// It spares the next process a request for each slot. The slots stay, for readers that are following them.
type Recap struct {
	// End is the place after the last slot of that writer, which has logged nothing more.
	End Position `json:"end"`
	// Slots is how many the records are from. It is 0 if the checkpoint has the whole log.
	Slots   int    `json:"slots,omitzero"`
	Records []byte `json:"records,omitempty"`
}

// FollowsClose reports whether the log is known to end with the recap, since the last writer before this one has left that.
// A writer that began after that one may have logged more: see TestTrapAWriterCrashesAfterARecap.
func (t *Term) FollowsClose() bool {
	return t.begun.Recap != nil && t.begun.Recap.End.Epoch+1 == t.begun.Epoch
}

// A Recorder keeps the slots after a checkpoint while they fit in a recap. A nil Recorder keeps nothing.
type Recorder struct {
	mu        sync.Mutex
	inherited Recap
	slots     map[Position][]byte // nil once it has given up
	bytes     int
}

// NewRecorder goes on from a manifest's recap, which may be nil.
func NewRecorder(inherited *Recap) *Recorder {
	r := &Recorder{slots: map[Position][]byte{}}
	if inherited != nil {
		r.inherited = *inherited
		r.bytes = len(inherited.Records)
	}
	return r
}

// Note takes a slot that the bucket has. They may come in any order.
func (r *Recorder) Note(p Position, batches ...[]byte) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slots == nil {
		return
	}
	for _, batch := range batches {
		r.bytes += len(batch)
	}
	if r.bytes > recapBytes || r.inherited.Slots+len(r.slots) >= recapSlots {
		r.giveUpLocked()
		return
	}
	r.slots[p] = slices.Concat(batches...)
}

// GiveUp comes before a new checkpoint, which its slots do not follow on from.
func (r *Recorder) GiveUp() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.giveUpLocked()
}

func (r *Recorder) giveUpLocked() {
	r.slots = nil
	r.inherited = Recap{}
}

// Intact reports whether it still has every slot after the checkpoint.
func (r *Recorder) Intact() bool {
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.slots != nil
}

// Recap returns that of a log which has drained, and ends at end. It is nil unless the recorder is intact.
func (r *Recorder) Recap(end Position) *Recap {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slots == nil {
		return nil
	}
	recap := &Recap{End: end, Slots: r.inherited.Slots + len(r.slots), Records: slices.Clone(r.inherited.Records)}
	for _, p := range slices.SortedFunc(maps.Keys(r.slots), Position.compare) {
		recap.Records = append(recap.Records, r.slots[p]...)
	}
	return recap
}

// FinishWith is Finish that leaves a recap.
func (t *Term) FinishWith(ctx context.Context, recap *Recap) error {
	return t.change(ctx, func(m *Manifest) { m.Reached, m.View, m.Recap = recap.End, nil, recap })
}
