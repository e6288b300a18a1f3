package membership

import (
	"errors"
	"fmt"
	"sync"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/storage/local"
	"github.com/picketdb/picket/internal/storage/tables"
)

// Health is whether a node's cache disk is fit for cells. A node that kept its cells on a disk that is
// full would keep them out of service, however healthy its peers: see TestANodeWhoseDiskIsFullHandsItsCellsOver.
type Health struct {
	tables  *tables.Env
	faulted wait.Signal

	mu sync.Mutex
	// fault is the last that a cell has had of the disk, until a test of the disk has passed.
	fault    error
	repeated bool
	// sickness is why the last check failed.
	sickness error
}

func newHealth(env *tables.Env) *Health { return &Health{tables: env, faulted: wait.NewSignal()} }

// NoteFault takes why a cell has stopped, and whether it had hardly been opened after an earlier fault.
func (h *Health) NoteFault(err error, repeated bool) {
	if !errors.Is(err, local.ErrDisk) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.fault = err
	h.repeated = h.repeated || repeated
	h.faulted.Raise()
}

// check fails if the node should be out of the membership. With no peer to take its cells, it does what it can with them.
func (h *Health) check(hasPeer bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sickness = nil
	if h.fault == nil || !hasPeer {
		return nil
	}
	err := h.tables.TestDisk()
	switch {
	case err == nil && h.repeated:
		err = h.fault // the disk has room for the test, and not for the cells
	case err == nil:
		h.fault = nil
		return nil
	}
	h.repeated = false
	h.sickness = fmt.Errorf("its cache disk is full or failing, so it leaves its cells to other nodes until that takes a file of 8 MiB: %w", err)
	return h.sickness
}

// Sickness returns nil unless the node is out of the membership for its disk.
func (h *Health) Sickness() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.sickness
}
