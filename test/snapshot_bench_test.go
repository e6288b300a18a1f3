package test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
)

// BenchmarkSnapshot2GB saves values that do not compress, whose revisions are not in the order of their keys, and imports the file.
// It reports the node's peak memory after it has only scanned them too, since most of that is its cache.
func BenchmarkSnapshot2GB(b *testing.B) {
	const values, size, perCommit = 2_000_000, 1000, 4000
	store := b.TempDir()
	db, err := picket.Open(b.Context(), store, picket.WithCacheDir(b.TempDir()))
	require.NoError(b, err)
	random, value := rand.NewChaCha8([32]byte{}), make([]byte, size)
	for _, commit := range rand.New(random).Perm(values / perCommit) {
		require.NoError(b, db.Update(b.Context(), func(tx *picket.Tx) (err error) {
			for i := 0; i < perCommit && err == nil; i++ {
				_, _ = random.Read(value) // it never fails
				err = tx.Put(fmt.Appendf(nil, "%04d/%04d", commit, i), value)
			}
			return err
		}))
	}
	require.NoError(b, db.Close())

	for b.Loop() {
		n := startNode(b, store)[0]
		scanning := n.command("scan", "--json")
		scanning.Stdout = io.Discard
		require.NoError(b, scanning.Run())
		b.ReportMetric(peakMB(b, n), "scanned-node-MB")

		began := time.Now()
		file := saveSnapshot(b, n.address)
		b.ReportMetric(time.Since(began).Seconds(), "save-s")
		b.ReportMetric(peakMB(b, n), "saved-node-MB")
		n.stop()
		info, err := os.Stat(file)
		require.NoError(b, err)
		b.ReportMetric(float64(info.Size())/1e6, "file-MB")

		began = time.Now()
		importing := newCLI(b, b.TempDir()).command("import", "--from-etcd-snapshot", file)
		out, err := importing.CombinedOutput()
		require.NoError(b, err, "%s", out)
		require.Contains(b, string(out), fmt.Sprint("verified ", values, " keys"))
		b.ReportMetric(time.Since(began).Seconds(), "import-s")
		b.ReportMetric(peakMegabytes(importing), "import-MB")
	}
}
