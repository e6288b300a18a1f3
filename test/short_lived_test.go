package test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// cellStarts are the first letters of eight cells.
var cellStarts = []string{"a", "b", "c", "d", "e", "f", "g", "h"}

// A usedStore is eight cells on MinIO, behind a proxy that counts.
type usedStore struct {
	cli
	proxy *badBucket
}

// useStore imports so many keys of 1 KiB into each cell, three times over, which leaves each with tables and a checkpoint.
func useStore(tb testing.TB, keys int) usedStore {
	s := usedStore{proxy: startBadBucket(tb, startMinIO(tb), troubles{}), cli: newCLI(tb, s3Store)}
	s.run("init", "--split-at", strings.Join(cellStarts[1:], ","))
	random, value := rand.NewChaCha8([32]byte{}), make([]byte, 1<<10)
	for round := range 3 {
		var lines []byte
		for _, start := range cellStarts {
			for i := range keys {
				_, _ = random.Read(value) // it never fails
				lines = fmt.Appendf(lines, "{\"key\": \"%s/%06d/%d\", \"value_base64\": %q}\n", start, i, round, base64.StdEncoding.EncodeToString(value))
			}
		}
		file := filepath.Join(tb.TempDir(), "keys.jsonl")
		require.NoError(tb, os.WriteFile(file, lines, 0o600))
		s.run("import", file)
	}
	return s
}

// countPuts runs picket put n times among the keys of a cell, each time with an empty cache, and returns the requests of each.
func (s usedStore) countPuts(start string, n int) (counts []int) {
	for i := range n {
		s.proxy.takeTraffic()
		newCLI(s.tb, s3Store).run("put", fmt.Sprintf("%s/%06d/new", start, i), "value")
		counts = append(counts, s.proxy.takeTraffic().total())
	}
	return counts
}

// A request that fails in transit, or is slow, is sent again, which adds to some of the counts. The least of the last
// ten is therefore what is checked here. TestEachOfAHundredShortProcessesLoadsOnlyItsCell checks each, on virtual time.
func TestAPutOnEightCellsTakesAtMost25Requests(t *testing.T) {
	s := useStore(t, 200)
	for _, start := range []string{"a", "e"} {
		counts := s.countPuts(start, 20)
		require.LessOrEqual(t, slices.Min(counts[10:]), 25, "in the cell from %q: %v", start, counts)
		require.Equal(t, "value", strings.TrimSpace(s.run("get", start+"/000019/new")))
	}
	s.run("check")
}

// BenchmarkPutCommand counts the requests of picket put. Its longest run goes on through checkpoints.
func BenchmarkPutCommand(b *testing.B) {
	for _, keys := range []int{200, 4000} {
		b.Run(fmt.Sprintf("%d keys a cell", 3*keys), func(b *testing.B) {
			s := useStore(b, keys)
			for _, run := range []struct {
				name, start string
				puts        int
			}{{"first", "a", 100}, {"other", "e", 100}, {"long", "g", 300}} {
				counts := s.countPuts(run.start, run.puts)
				sum := 0
				for _, count := range counts {
					sum += count
				}
				slices.Sort(counts)
				b.ReportMetric(float64(counts[0]), run.name+"-least")
				b.ReportMetric(float64(counts[len(counts)/2]), run.name+"-median")
				b.ReportMetric(float64(sum)/float64(len(counts)), run.name+"-mean")
				b.ReportMetric(float64(counts[len(counts)-1]), run.name+"-most")
			}
		})
	}
}
