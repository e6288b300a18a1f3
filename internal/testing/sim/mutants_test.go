package sim

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var mutate = flag.Bool("mutants", false, "break each rule in turn, and require the simulation to notice")

// A mutant is the product with one rule broken.
type mutant struct{ name, file, rule, broken string }

// replicaMutants are run on the seeds that have replicas.
var replicaMutants = []mutant{
	{"a recovery quorum that misses a write quorum", "internal/storage/wal/view.go", "len(v.Members) - v.WriteQuorum + 1", "max(1, len(v.Members)-v.WriteQuorum)"},
	{
		"a backup that accepts an old view", "internal/replica/state.go", "	next := *s\n",
		"if !change.sealed && (change.view.Compare(s.view) < 0 || change.view == s.view && s.sealed) { return nil }\nnext := *s\n",
	},
	{"a view left before the bucket has its tail", "internal/replica/primary.go", "p.Flush(io)", "error(nil)"},
	{"a reader that takes the bucket for whole", "internal/node/reader_moment.go", "return min(s.at, whole, r.reported()), nil", "return s.at, nil"},
	{"a copy that takes a cell which lags for an idle one", "internal/node/reader_moment.go", "if f.Reported() {", "if false {"},
	{"a cell that reports its tail as stored", "internal/cell/upload.go", "complete = min(complete, oldest.first-1)", ""},
}

var mutants = []mutant{
	{"seals collected", "internal/storage/wal/log.go", " && entry.Size > sealSize", ""},
	{
		"a participant aborts by itself", "internal/kernel/domain.go",
		`return fmt.Errorf("ask the decision log about %s: %w", id, err)`, "decision, _ = Decision{Outcome: Aborted}, fmt.Sprint()",
	},
	{"the coordinator guard off", "internal/cell/request.go", "if c.state.guarded(r.ID) {", "if false {"},
	{"read locks dropped", "internal/cell/state.go", "newLock(r.age, r.reads,", "newLock(r.age, nil,"},
	{"no ceiling", "internal/storage/lease/holder.go", "h.Clock.WaitPast(ctx, stored.Value.Floor)", "h.Clock.WaitPast(ctx, 0)"},
	{"no spreading", "internal/cluster/database.go", "err = m.spreader.spread(context.WithoutCancel(ctx), revision)", ""},
	{
		"a child without its parent's decisions", "internal/cell/split.go", "err := mvcc.Confine(batch, keys)",
		"err := errors.Join(mvcc.Confine(batch, keys), batch.DeleteRange([]byte{'d'}, []byte{'e'}, nil)); clear(s.undelivered)",
	},
	{"a child without its parent's locks", "internal/cell/split.go", "r.reads.Clip(keys),", "nil,"},
	{"inherited tables collected", "internal/storage/garbage/garbage.go", "epoch >= m.Epoch || live.tables[entry.Key]", "epoch >= m.Epoch || m.Replay != wal.End"},
	{"a hot key that outlives its version", "internal/cell/recent.go", "w.hot.items.Remove(key)", ""},
	{"a renewal that is not counted", "internal/api/etcdapi/keeper.go", "} else if request.GetRenew() {", "} else if false {"},
	{
		"a copy that reads on once it has its moment", "internal/node/reader.go", "exact: at != kv.Now, lasting: true})",
		`exact: at != kv.Now})
		open := func(f *cell.Follower) bool { return slices.ContainsFunc(f.Staged(), func(u cell.Unfinished) bool { return u.At < revision }) }
		for i := 0; err == nil && i < 6 && slices.ContainsFunc(r.followers, open); i++ {
			if err = wait.Sleep(ctx, lagPoll); err == nil {
				_, err = r.pass(ctx, false)
			}
		}
		if err == nil {
			err = r.applyStages(ctx)
		}`,
	},
	{"a commit delivered on any coordinator's word", "internal/cell/recovery.go", " || !slices.Equal(commit.participants, participants)", ""},
	{"a reader's watch that starts at its list's revision", "internal/node/reader_shown.go", "if h.Keys.Contains(keys.Start) {", "if false {"},
	{"a reader's history that starts at its list's revision", "history.go", "s.Missed(tx.ctx, keys, c.after)", "s.Missed(tx.ctx, keys, 0)"},
	{"a copy with no gap", "internal/storage/catalog/lineage.go", "shares, new(Gap)}", "shares, nil}"},
}

// stallMutants break no promise, but stop the commits.
var stallMutants = []mutant{
	{"an embedded writer that does not yield", "internal/node/yield.go", `ok && held.Address != ""`, "ok && held == nil"},
}

var (
	brokenPromise = regexp.MustCompile(`seed \d+: (P\d|a watch|a lease).*`)
	stall         = regexp.MustCompile(`seed \d+: commits did not resume.*`)
)

// Without -mutants it only sees that each still fits the code.
func TestMutants(t *testing.T) {
	for _, m := range slices.Concat(mutants, replicaMutants, stallMutants) {
		replicas, verdict := "1", brokenPromise
		if slices.Contains(replicaMutants, m) {
			replicas = "3"
		} else if slices.Contains(stallMutants, m) {
			verdict = stall
		}
		t.Run(m.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("..", "..", "..", m.file))
			require.NoError(t, err)
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), m.rule))
			if !*mutate {
				return
			}

			broken, overlay := filepath.Join(t.TempDir(), "broken.go"), filepath.Join(t.TempDir(), "overlay.json")
			replace, err := json.Marshal(map[string]map[string]string{"Replace": {path: broken}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replace, 0o600))
			require.NoError(t, os.WriteFile(broken, []byte(strings.Replace(string(source), m.rule, m.broken, 1)), 0o600))
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet", "off", "-timeout", "0",
				"-run", "Simulation", ".", "-seeds", "1000", "-replicas", replicas).CombinedOutput() // it is meant to fail
			require.True(t, verdict.Match(out), "%.2000s", out)
			t.Logf("caught by %.150s", verdict.Find(out))
		})
	}
}
