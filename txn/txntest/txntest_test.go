package txntest_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/txn"
	"github.com/picketdb/picket/txn/txntest"
)

type work = func(context.Context, *txn.Effects) error

func subject(resource txn.Resource[*txn.Effects]) txntest.Subject[*txn.Effects] {
	var mu sync.Mutex
	counts := map[string]int{}
	add := func(key string, n int) int {
		mu.Lock()
		defer mu.Unlock()
		counts[key] += n
		return counts[key]
	}
	return txntest.Subject[*txn.Effects]{
		Resource: resource,
		Add: func(_ context.Context, e *txn.Effects, key string, n int) error {
			e.OnConfirm(func(context.Context) error { add(key, n); return nil })
			return nil
		},
		Read:    func(_ context.Context, key string) (int, error) { return add(key, 0), nil },
		Restart: func(*testing.T) txn.Resource[*txn.Effects] { return resource },
	}
}

func TestInProcessConforms(t *testing.T) { txntest.Run(t, subject(txn.InProcess("p"))) }

// A broken participant has one flaw.
type broken struct {
	txn.Resource[*txn.Effects]
	flaw string
}

func (b broken) Stage(ctx context.Context, id txn.ID, w work) error {
	err := b.Resource.Stage(ctx, id, w)
	switch b.flaw {
	case "applies at once":
		return errors.Join(err, b.Confirm(ctx, id))
	case "drops the work's error":
		return nil
	}
	return err
}

func (b broken) Abort(ctx context.Context, id txn.ID) error {
	switch b.flaw {
	case "never aborts":
		return nil
	case "aborts all":
		ids, err := b.Staged(ctx)
		for _, id := range ids {
			err = errors.Join(err, b.Resource.Abort(ctx, id))
		}
		return err
	}
	return b.Resource.Abort(ctx, id)
}

func (b broken) Nest(ctx context.Context, e *txn.Effects, w work) error {
	if b.flaw == "keeps a failed child" {
		return w(ctx, e)
	}
	return b.Resource.(txn.Nester[*txn.Effects]).Nest(ctx, e, w)
}

// A suite that fails would fail this test, so it runs in a process of its own.
func TestEachFlawIsCaught(t *testing.T) {
	if flaw := os.Getenv("TXNTEST_FLAW"); flaw != "" {
		s := subject(broken{txn.InProcess("p"), flaw})
		if flaw == "loses its stages" {
			s.Restart = func(*testing.T) txn.Resource[*txn.Effects] { return txn.InProcess("p") }
		}
		txntest.Run(t, s)
		return
	}
	for flaw, check := range map[string]string{
		"applies at once": "a_stage_is_invisible", "drops the work's error": "failed_work", "never aborts": "an_aborted_stage",
		"keeps a failed child": "a_failed_nest", "loses its stages": "stages_and_their_ends", "aborts all": "stages_end_one_by_one",
	} {
		cmd := exec.Command(os.Args[0], "-test.run", t.Name())
		cmd.Env = append(os.Environ(), "TXNTEST_FLAW="+flaw)
		out, err := cmd.Output()
		require.Error(t, err, flaw)
		require.Contains(t, string(out), "--- FAIL: "+t.Name()+"/"+check, flaw)
	}
}
