package ledger

import (
	"context"
	"crypto/rand"
	"hash/crc32"
	"iter"
	"sync"

	"github.com/picketdb/picket/internal/kernel"
)

// memory is a log that ends with its domain. Each life has a Home of its own, by which it knows the IDs of the others.
type memory struct {
	presumed kernel.Outcome

	mu    sync.Mutex
	table table
}

// NewMemory returns an empty log, which presumes an outcome for what earlier ones of that name left staged.
func NewMemory(name string, presumed kernel.Outcome, participants []string) (Log, error) {
	m := &memory{presumed: presumed, table: newTable(crc32.ChecksumIEEE([]byte(name)))}
	m.table.home = rand.Text()[:12]
	return m, m.table.start(participants)
}

func (m *memory) Self() kernel.ID { return m.table.id(Mark{Epoch: 1}) }

func (m *memory) Lookup(_ context.Context, id kernel.ID) (Verdict, error) {
	if id.Home != m.table.home {
		return Verdict{Outcome: m.presumed, Presumed: true}, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.table.lookup(id)
}

func (m *memory) Decide(ctx context.Context, entry Entry) (Verdict, error) {
	if entry.ID.Home != m.table.home {
		return m.Lookup(ctx, entry.ID)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	verdict, _, err := m.table.decide(entry)
	return verdict, err
}

func (m *memory) Expired(_ context.Context, before int64) iter.Seq2[[]Entry, error] {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.table.snapshot().expired(before)
}

func (m *memory) Forget(_ context.Context, entries []Entry) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.table.forget(entries)
	return nil
}

func (*memory) Close() error { return nil }
