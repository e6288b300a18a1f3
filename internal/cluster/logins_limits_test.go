package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// withoutFirstCell never enables logins. The first cell loses its writer, and its manifest is damaged.
func withoutFirstCell(t *testing.T, disturb func(t *testing.T, m *sim.Machine)) {
	deploy(t, shape{nodes: 3, cells: len(keys)}, func(t *testing.T, h deployment) {
		first, _ := h.writerOf("a")
		other := h.others(first)[0]
		first.Crash(true)
		require.NoError(t, h.World.Client.Put(t.Context(), "cell/1/manifest", []byte("?")))
		time.Sleep(20 * time.Second)
		h.put(rig.Data{string(h.lastKeyOn(other)): "before"})

		disturb(t, other)
		time.Sleep(2 * time.Minute)
		require.NoError(t, other.Member().Ready())
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.NoError(t, rig.Put(ctx, h.db, rig.Data{string(h.lastKeyOn(other)): "after"}))
	})
}

func (h deployment) lastKeyOn(m *sim.Machine) byte {
	for i := len(keys) - 1; i > 0; i-- {
		if _, err := m.Member().LocalCell(m.Member().Cells().Holding([]byte{keys[i]}).ID).Serving(); err == nil {
			return keys[i]
		}
	}
	require.Fail(h.t, "it serves no cell", m.Name)
	return 0
}

func TestWithNoLoginsANodeWithANewLeaseServesWhileTheFirstCellIsOut(t *testing.T) {
	withoutFirstCell(t, func(_ *testing.T, m *sim.Machine) {
		m.Pause()
		time.Sleep(time.Minute)
		m.Resume()
	})
}

func TestWithNoLoginsARestartedNodeServesWhileTheFirstCellIsOut(t *testing.T) {
	withoutFirstCell(t, func(t *testing.T, m *sim.Machine) {
		m.Crash(true)
		require.NoError(t, m.Start())
	})
}

// guess keeps some wrong logins waiting for each name, until stop is called.
func guess(t *testing.T, g *gate.Gate, host string, each int, names ...string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var guessers sync.WaitGroup
	for _, name := range names {
		for range each {
			guessers.Go(func() {
				for ctx.Err() == nil {
					if _, err := g.Login(ctx, gate.Caller{Host: host}, name, "old"); !errors.Is(err, kv.ErrBadLogin) {
						time.Sleep(100 * time.Millisecond)
					}
				}
			})
		}
	}
	return func() { cancel(); guessers.Wait() }
}

// logsIn tries the right password twenty times, and returns how often it was let in.
func logsIn(t *testing.T, g *gate.Gate, host, name, password string) (admitted int) {
	for range 20 {
		time.Sleep(1037 * time.Millisecond)
		if _, err := g.Login(t.Context(), gate.Caller{Host: host}, name, password); err == nil {
			admitted++
		} else {
			require.ErrorIs(t, err, gate.ErrTooManyLogins)
		}
	}
	return admitted
}

func TestWrongPasswordsFromOneAddressDoNotLockRootOutAtAnother(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		var names []string
		require.NoError(t, h.Machines[0].ChangeAccounts(t.Context(), func(set *accounts.Set) (err error) {
			// Names that are no user's would do too. These have hashes that are quick to check.
			names = nil
			for i := range 130 {
				names = append(names, fmt.Sprint("user", i))
				err = errors.Join(err, set.AddUser(names[i], set.Users[0].Hash, false))
			}
			return err
		}))
		g := h.Machines[0].Member().Gate
		defer guess(t, g, "guesser", 8, names...)()
		time.Sleep(5 * time.Second)
		require.Equal(t, 20, logsIn(t, g, "operator", accounts.Root, sim.RootPassword))
	})
}

func TestOldPasswordsKeepNoOneOut(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		g := h.Machines[0].Member().Gate
		defer guess(t, g, "proxy", 8, "ann")()
		time.Sleep(5 * time.Second)
		require.Equal(t, 20, logsIn(t, g, "proxy", "ann", "secret"))
	})
}

func TestAUserIsNotShownBordersThatItMayNotRead(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		member := h.Machines[0].Member()
		require.NoError(t, member.Split(t.Context(), []byte("patients/jane-doe")))
		token, err := member.Gate.Login(t.Context(), gate.Caller{}, "ann", "secret")
		require.NoError(t, err)
		reply := member.ServeClient(t.Context(), &pb.Request{Token: token, Body: &pb.Request_Routes{Routes: new(pb.Empty)}})
		require.NoError(t, wire.Err(reply))
		var starts []string
		for _, route := range reply.GetRoutes().GetCells() {
			starts = append(starts, string(route.GetSpan().GetStart()))
		}
		require.Equal(t, []string{"", "b", "c", "d"}, starts, "ann may use only the keys from b to e")
	})
}

func TestAUserWhoMayOnlyReadDoesNotKeepOthersFromWriting(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		require.NoError(t, h.Machines[0].ChangeAccounts(t.Context(), func(set *accounts.Set) error {
			return set.Grant("ann", accounts.Permission{Key: []byte("b"), End: []byte("e"), Read: true})
		}))
		writer, _ := h.writerOf("c")
		member := writer.Member()
		token, err := member.Gate.Login(t.Context(), gate.Caller{}, "ann", "secret")
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		var claiming sync.WaitGroup
		defer claiming.Wait()
		defer cancel()
		claiming.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(kv.MaxClaim / 4) {
				work := wire.FromWork(kv.Request{ID: clientsID(member), Age: 1, Snapshot: member.Clock().Now(), Reads: span.Set{span.Point([]byte("c"))}})
				member.ServeClient(ctx, &pb.Request{Token: token, Body: &pb.Request_Claim{Claim: &pb.Claim{Work: work, Nanoseconds: int64(kv.MaxClaim)}}})
			}
		})
		time.Sleep(time.Second)
		putting, stop := context.WithTimeout(ctx, 20*time.Second)
		defer stop()
		require.NoError(t, rig.Put(putting, h.db, rig.Data{"c": "root's"}))
	})
}

func TestTrapANodeStartsWithoutTheFirstCellAndLetsEveryoneIn(t *testing.T) {
	for _, asInACopy := range []bool{false, true} {
		withLogins(t, func(t *testing.T, h deployment) {
			first, other, _ := h.besideFirst()
			first.Crash(true)
			require.NoError(t, h.World.Client.Put(t.Context(), "cell/1/manifest", []byte("?")))
			if asInACopy {
				require.NoError(t, h.World.Client.Delete(t.Context(), catalog.AccountsKey))
			}
			other.Crash(true)
			require.NoError(t, other.Start())
			time.Sleep(time.Minute)
			require.NoError(t, other.Member().Ready())
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			_, err := other.Member().Gate.Current(ctx)
			require.Error(t, err)
		})
	}
}
