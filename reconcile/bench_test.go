package reconcile_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/reconcile"
)

// BenchmarkSync100Changes syncs two directories, after half the changes at each.
func BenchmarkSync100Changes(b *testing.B) {
	for _, size := range []int{10_000, 1_000_000} {
		b.Run(fmt.Sprint(size, "keys"), func(b *testing.B) {
			var sites [2]*picket.DB
			for i := range sites {
				db, err := picket.Open(b.Context(), b.TempDir(), picket.WithCacheDir(b.TempDir()))
				require.NoError(b, err)
				defer func() { require.NoError(b, db.Close()) }()
				sites[i] = db
			}
			put := func(db *picket.DB, n int, key func(int) int) {
				data := rig.Data{}
				for len(data) < n {
					data[fmt.Sprintf("key/%09d", key(len(data)))] = fmt.Sprintf("%0100d", rand.Int())
				}
				require.NoError(b, rig.Put(b.Context(), db, data))
			}
			for first := 0; first < size; first += 10_000 {
				put(sites[0], 10_000, func(i int) int { return first + i })
			}
			sync := func(want reconcile.Report) time.Duration {
				began := time.Now()
				report, err := reconcile.Sync(b.Context(), sites[0], sites[1])
				require.NoError(b, err)
				require.Equal(b, want, report)
				return time.Since(began)
			}
			initial, slowest := sync(reconcile.Report{ToB: size}), time.Duration(0)
			for b.Loop() {
				b.StopTimer()
				for i, db := range sites {
					put(db, 50, func(int) int { return 2*rand.N(size/2) + i })
				}
				b.StartTimer()
				slowest = max(slowest, sync(reconcile.Report{ToA: 50, ToB: 50}))
			}
			b.ReportMetric(initial.Seconds(), "first-sync-s")
			b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
		})
	}
}
