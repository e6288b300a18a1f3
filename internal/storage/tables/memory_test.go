package tables

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
)

const (
	// usualBudget is a process's default, of which the block cache has usualBlocks.
	usualBudget, usualBlocks = 384 << 20, 64 << 20
	// floor is what an open LSM takes on top of the budget.
	floor = 512 << 10

	// A busy LSM overwrites busyKeys values of 1 KB.
	busyKeys = 2000
	// With smallKeys, a table's filter is over half a MiB.
	smallKeys = 500_000
)

func openLSMs(tb testing.TB, budget int64, count int) (*Env, []*LSM) {
	client := bucket.NewClient(new(bucket.Memory))
	env := NewEnv(Resources{
		Bucket: client, Disk: vfs.NewMem(), DiskBytes: 4 << 30, MemoryBytes: budget, Logger: slog.New(slog.DiscardHandler),
		TableBucket: func(context.Context, string) (bucket.Client, string, error) { return client, "", nil },
	})
	tb.Cleanup(env.Close)
	lsms := make([]*LSM, count)
	for i := range lsms {
		s, err := env.Open(new(Checkpoint), fmt.Sprintf("cell/%d/", i), 1)
		require.NoError(tb, err)
		tb.Cleanup(func() { require.NoError(tb, s.Close()) })
		lsms[i] = s
	}
	return env, lsms
}

func numbered(n int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }

// keepBusy gives each LSM that many KB, a batch to each in turn.
func keepBusy(tb testing.TB, kb int, lsms ...*LSM) {
	const perBatch = 16
	value := make([]byte, 1000)
	var batch pebble.Batch
	for n := 0; n < kb; n += perBatch {
		for _, s := range lsms {
			batch.Reset()
			for i := range perBatch {
				require.NoError(tb, batch.Set(numbered((n+i)%busyKeys), value, nil))
			}
			require.NoError(tb, s.Apply(&batch))
		}
	}
}

func settle(tb testing.TB, lsms ...*LSM) {
	for _, s := range lsms {
		require.NoError(tb, s.Flush(tb.Context()))
		require.NoError(tb, s.Settle(tb.Context(), 0))
	}
}

// memTableBytes includes those that are kept for reuse.
func memTableBytes(lsms ...*LSM) (total int64) {
	for _, s := range lsms {
		m := s.db.Metrics().MemTable
		total += int64(m.Size + m.ZombieSize)
	}
	return total
}

func get(tb testing.TB, s *LSM, key int) {
	_, closer, err := s.db.Get(numbered(key))
	require.NoError(tb, err)
	require.NoError(tb, closer.Close())
}

// warmMisses reads a thousand keys twice, and counts the blocks that the second round does not find in memory.
func warmMisses(tb testing.TB, env *Env, s *LSM, keys int) int64 {
	var before int64
	for range 2 {
		before = env.blocks.Metrics().Misses
		for i := range 1000 {
			get(tb, s, i*keys/1000)
		}
	}
	return env.blocks.Metrics().Misses - before
}

// busyLSMs have each been given enough to outgrow an equal part of the budget.
func busyLSMs(tb testing.TB, count int) (*Env, []*LSM) {
	env, lsms := openLSMs(tb, usualBudget, count)
	keepBusy(tb, min(24<<10, 512<<10/count), lsms...)
	settle(tb, lsms...)
	return env, lsms
}

func TestBusyLSMsStayInTheBudgetAndLeaveTheBlockCacheItsShare(t *testing.T) {
	for _, count := range []int{1, 8, 16, 64, 256} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			env, lsms := busyLSMs(t, count)
			require.Zero(t, warmMisses(t, env, lsms[0], busyKeys))
			total := memTableBytes(lsms...) + usualBlocks + env.Spare()*int64(count)
			require.LessOrEqual(t, total, int64(usualBudget+count*floor))
			if count <= 16 {
				require.EqualValues(t, count*2*memTableSize, memTableBytes(lsms...), "so few lose no speed")
			}
		})
	}
}

func TestAHotLSMAmongIdleOnesHasTheLargestMemTables(t *testing.T) {
	_, lsms := openLSMs(t, 48<<20, 300)
	for range 3 {
		keepBusy(t, 16, lsms...)
		settle(t, lsms...)
	}
	keepBusy(t, 24<<10, lsms[0])
	require.GreaterOrEqual(t, memTableBytes(lsms[0]), int64(memTableSize))
	require.LessOrEqual(t, memTableBytes(lsms[1:]...), int64(299*floor))
}

func TestLSMsThatAreBusyFirstLeaveRoomForTheLast(t *testing.T) {
	_, lsms := openLSMs(t, 64<<20, 8)
	for _, s := range lsms {
		keepBusy(t, 20<<10, s)
		settle(t, s)
	}
	require.GreaterOrEqual(t, memTableBytes(lsms[7]), int64(4*floor))
	require.LessOrEqual(t, memTableBytes(lsms...), int64(48<<20+8*floor))
}

// Neither can be kept from growing a memtable, and the block cache is not to pay for that.
func TestLargeBatchesAndDirectWritesLeaveTheBlockCacheItsShare(t *testing.T) {
	for name, apply := range map[string]func(*LSM, *pebble.Batch) error{
		"large":  (*LSM).Apply,
		"direct": func(s *LSM, batch *pebble.Batch) error { return s.db.Apply(batch, pebble.NoSync) },
	} {
		t.Run(name, func(t *testing.T) {
			env, lsms := openLSMs(t, 48<<20, 8)
			keepBusy(t, busyKeys, lsms[0])
			for _, s := range lsms[1:] {
				for range 4 {
					var batch pebble.Batch
					require.NoError(t, batch.Set(numbered(0), make([]byte, 3<<20), nil))
					require.NoError(t, apply(s, &batch))
				}
			}
			settle(t, lsms...)
			require.Zero(t, warmMisses(t, env, lsms[0], busyKeys))
		})
	}
}

// filteredLSM is opened as on a machine with that many processors. Its table stays in level 0, since Pebble consults no filter in the last level.
func filteredLSM(tb testing.TB, processors int) (*Env, *LSM) {
	usual := runtime.GOMAXPROCS(processors)
	env, lsms := openLSMs(tb, usualBudget, 1)
	runtime.GOMAXPROCS(usual)
	s := lsms[0]
	var batch pebble.Batch
	for n := range smallKeys {
		require.NoError(tb, batch.Set(numbered(n), nil, nil))
	}
	tb.Cleanup(s.HoldCompactions())
	require.NoError(tb, s.Apply(&batch))
	require.NoError(tb, s.Flush(tb.Context()))
	return env, s
}

func TestFiltersStayInMemoryWithAnyNumberOfProcessors(t *testing.T) {
	for _, processors := range []int{2, 4, 8, 16, 32, 64} {
		t.Run(fmt.Sprint(processors), func(t *testing.T) {
			env, s := filteredLSM(t, processors)
			require.Zero(t, warmMisses(t, env, s, smallKeys))
			require.NotZero(t, s.db.Metrics().Filter.Misses, "the reads went through a filter")
		})
	}
}

func benchmarkGets(b *testing.B, env *Env, s *LSM, keys int) {
	warmMisses(b, env, s, keys)
	before := env.blocks.Metrics().Misses
	for b.Loop() {
		get(b, s, rand.N(keys))
	}
	b.ReportMetric(float64(env.blocks.Metrics().Misses-before)/float64(b.N), "misses/op")
}

func BenchmarkGetAmongBusyLSMs(b *testing.B) {
	for _, count := range []int{1, 8, 16, 64, 256} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			env, lsms := busyLSMs(b, count)
			benchmarkGets(b, env, lsms[0], busyKeys)
			b.ReportMetric(float64(memTableBytes(lsms...)>>20), "memtable-MiB")
		})
	}
}

func BenchmarkWriteToBusyLSMs(b *testing.B) {
	for _, count := range []int{1, 16, 64, 256} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			_, lsms := busyLSMs(b, count)
			b.SetBytes(int64(count) * busyKeys * 1000)
			for b.Loop() {
				keepBusy(b, busyKeys, lsms...)
			}
			b.ReportMetric(float64(memTableBytes(lsms...)>>20), "memtable-MiB")
		})
	}
}

func BenchmarkGetWithManyProcessors(b *testing.B) {
	for _, processors := range []int{2, 8, 16, 32, 64} {
		b.Run(fmt.Sprint(processors), func(b *testing.B) {
			env, s := filteredLSM(b, processors)
			benchmarkGets(b, env, s, smallKeys)
		})
	}
}
