package cluster_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/testing/sim"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// withLogins has the user ann, who may read and write the keys from b up to e, on three nodes.
func withLogins(t *testing.T, scenario func(t *testing.T, h deployment)) {
	deploy(t, shape{nodes: 3, cells: len(keys), replicas: 1}, func(t *testing.T, h deployment) {
		require.NoError(t, h.Machines[0].ChangeAccounts(t.Context(), func(set *accounts.Set) error {
			return errors.Join(sim.EnableLogins(set), sim.AddUser(set, "ann", "secret"), grantAnn(set))
		}))
		h.db = h.dialAs(accounts.Root, sim.RootPassword)
		for _, m := range h.Machines {
			require.True(t, h.allowsAnn(m))
		}
		scenario(t, h)
	})
}

func grantAnn(set *accounts.Set) error {
	return set.Grant("ann", accounts.Permission{Key: []byte("b"), End: []byte("e"), Read: true, Write: true})
}

func revokeAnn(set *accounts.Set) error { return set.Revoke("ann", []byte("b"), []byte("e")) }

func (h harness) dialAs(user, password string) *picket.DB {
	db, err := h.Dial(h.t.Context(), user, picket.WithUser(user, password))
	require.NoError(h.t, err)
	return db
}

// allowsAnn is false too for a node that cannot tell.
func (h harness) allowsAnn(m *sim.Machine) bool {
	ctx, cancel := context.WithTimeout(h.t.Context(), 100*time.Millisecond)
	defer cancel()
	policy, err := m.Member().Gate.Current(ctx)
	return err == nil && policy.RightsOf("ann").CheckRead(span.Point([]byte("c"))) == nil
}

// besideFirst returns the writer of the first cell, and the two other nodes.
func (h deployment) besideFirst() (first, second, third *sim.Machine) {
	first, _ = h.writerOf("a")
	return first, h.others(first)[0], h.others(first)[1]
}

func get(ctx context.Context, db *picket.DB, key string) error {
	return db.View(ctx, func(tx *picket.Tx) error {
		_, err := tx.GetMany([]byte(key))
		return err
	})
}

func TestARevocationHoldsOnEveryNodeOnceItHasReturned(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		ann := h.dialAs("ann", "secret")
		for _, changer := range h.Machines {
			require.NoError(t, rig.Put(t.Context(), ann, rig.Data{"b": "1", "d": "1"}))
			began := time.Now()
			require.NoError(t, changer.ChangeAccounts(t.Context(), revokeAnn))
			require.Less(t, time.Since(began), 500*time.Millisecond)
			require.False(t, slices.ContainsFunc(h.Machines, h.allowsAnn))
			err := rig.Put(t.Context(), ann, rig.Data{"b": "2"})
			require.ErrorIs(t, err, picket.ErrDenied)
			require.ErrorIs(t, err, picket.ErrRolledBack)
			require.Equal(t, "1", h.get("b"))
			require.NoError(t, changer.ChangeAccounts(t.Context(), grantAnn))
		}
	})
}

func TestTrapADeposedNodeKeepsARevokedPermission(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		first, second, lost := h.besideFirst()
		h.isolate(lost)
		lost.FailBucket(100)
		began := time.Now()
		require.NoError(t, first.ChangeAccounts(t.Context(), revokeAnn))
		require.Less(t, time.Since(began), 8*time.Second, "it does not wait for the long lease")
		require.NoError(t, lost.Member().Ready(), "it has not learned that it is deposed")
		require.False(t, h.allowsAnn(lost))

		// Nor does it go by what it knew once it has a new lease, and still cannot reach the first cell.
		key, _ := h.tenure(lost)
		lost.FailBucket(0)
		h.Cut(lost.Name, second.Name, false)
		h.Cut(second.Name, lost.Name, false)
		for range 200 {
			require.False(t, h.allowsAnn(lost))
			time.Sleep(50 * time.Millisecond)
		}
		next, _ := h.tenure(lost)
		require.NotEqual(t, key, next)
	})
}

func TestAChangeIsNotDoneWhileALiveNodeHasNotHeardOfIt(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		_, changer, deaf := h.besideFirst()
		h.Cut(changer.Name, deaf.Name, true) // the third node still vouches for both
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		err := changer.ChangeAccounts(ctx, revokeAnn)
		require.ErrorIs(t, err, gate.ErrNotEverywhere)
		require.ErrorContains(t, err, deaf.Name)

		// The repeat has nothing to change, and still waits.
		ctx, cancel = context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		require.ErrorIs(t, changer.ChangeAccounts(ctx, revokeAnn), gate.ErrNotEverywhere)
	})
}

func TestAChangeThatNoNodeWasToldOfHoldsAfterAHeartbeat(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		_, err := kv.Update(t.Context(), h.Machines[0].Member(), func(tx *kv.Tx) error { return accounts.Edit(tx, revokeAnn) })
		require.NoError(t, err)
		time.Sleep(node.DefaultHeartbeat + 100*time.Millisecond)
		require.False(t, slices.ContainsFunc(h.Machines, h.allowsAnn))
	})
}

func TestTrapANodeThatHasOnlyJustStartedMissesARevocation(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		_, changer, _ := h.besideFirst()
		newcomer := h.Add("n4")
		newcomer.Tune = changer.Tune
		h.Cut(newcomer.Name, changer.Name, true)
		require.NoError(t, newcomer.Start())
		require.NoError(t, newcomer.Member().AwaitReady(t.Context()))
		require.True(t, h.allowsAnn(newcomer))
		require.Len(t, changer.Member().LastSeen(), 3, "it has not heard of the newcomer")
		h.Cut(newcomer.Name, changer.Name, false)
		require.NoError(t, changer.ChangeAccounts(t.Context(), revokeAnn))
		require.False(t, h.allowsAnn(newcomer))
	})
}

// A slowReader runs a function between its choice of a snapshot and its reads.
type slowReader struct {
	kv.Transactor
	between func()
}

func (r *slowReader) Snapshot(ctx context.Context, read kv.Read) (kv.Snapshot, error) {
	snapshot, err := r.Transactor.Snapshot(ctx, read)
	r.between()
	return snapshot, err
}

type loneNode struct{}

func (loneNode) Tenure() (string, bool)               { return "lease", true }
func (loneNode) TellOfAccounts(context.Context) error { return nil }

func TestTrapAReadOfTheAccountsOutlastsAChange(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		reader := &slowReader{Transactor: h.Machines[0].Member()}
		g := gate.New(gate.Config{DB: reader, Cluster: loneNode{}})
		reader.between = sync.OnceFunc(func() {
			require.NoError(t, h.Machines[1].ChangeAccounts(t.Context(), revokeAnn))
			g.Forget()
		})
		before, err := g.Current(t.Context())
		require.NoError(t, err)
		after, err := g.Current(t.Context())
		require.NoError(t, err)
		require.Equal(t, before.Revision+1, after.Revision)
	})
}

func TestTrapOneWhoHasJustLostTheRoleRootGivesItBack(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		promote := func(set *accounts.Set) error { return set.GrantRole("ann", accounts.Root) }
		require.ErrorIs(t, h.Machines[0].Member().Gate.Change(t.Context(), gate.Caller{CommonName: "ann"}, promote), kv.ErrDenied)
	})
}

func TestTrapAWatchOutlivesItsPermission(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		ann := h.dialAs("ann", "secret")
		results := make(chan error, 2)
		go func() {
			for _, err := range ann.Watch(t.Context(), picket.Prefix([]byte("c"))) {
				results <- err
			}
		}()
		time.Sleep(time.Second)
		h.put(rig.Data{"c": "shown"})
		require.NoError(t, <-results)
		require.NoError(t, h.Machines[0].ChangeAccounts(t.Context(), revokeAnn))
		h.put(rig.Data{"c": "hidden"})
		require.ErrorIs(t, <-results, picket.ErrDenied)
	})
}

func TestLoginsDoNotTakeOtherCellsOutOfServiceWithTheFirst(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		first, second, third := h.besideFirst()
		key := string(h.keyOn(third.Name))
		// With two of three gone, neither can be deposed.
		first.Crash(true)
		second.Crash(true)
		time.Sleep(10 * time.Second)
		h.db = h.dialAs(accounts.Root, sim.RootPassword)
		require.Less(t, h.put(rig.Data{key: "v"}), 3*time.Second)
		_, err := third.Member().LocalCells()[0].Serving()
		require.Error(t, err, "the first cell is still out")
	})
}

func TestADialledClientLogsInAgainByItself(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		ann := h.dialAs("ann", "secret")
		require.NoError(t, get(t.Context(), ann, "b"))
		time.Sleep(6 * time.Minute)
		require.NoError(t, get(t.Context(), ann, "b"))

		require.NoError(t, h.Machines[0].ChangeAccounts(t.Context(), func(set *accounts.Set) error { return set.SetPassword("ann", nil) }))
		require.ErrorContains(t, get(t.Context(), ann, "b"), "name or password is wrong")
		for _, options := range [][]picket.Option{nil, {picket.WithUser("ann", "guess")}, {picket.WithUser("eve", "")}} {
			_, err := h.Dial(t.Context(), "stranger", options...)
			require.ErrorIs(t, err, picket.ErrDenied)
		}
	})
}

func TestATokenLastsWhileItIsUsedAndIsGoodOnEveryNode(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		token, err := h.Machines[0].Member().Gate.Login(t.Context(), gate.Caller{}, "ann", "secret")
		require.NoError(t, err)
		use := func(m *sim.Machine, token string) error {
			policy, err := m.Member().Gate.Current(t.Context())
			require.NoError(t, err)
			_, err = policy.Admit(gate.Caller{Token: token})
			return err
		}
		for _, m := range h.Machines {
			require.NoError(t, use(m, token))
		}
		for range 2 {
			time.Sleep(3 * time.Minute)
			require.NoError(t, use(h.Machines[1], token))
		}
		require.ErrorIs(t, use(h.Machines[2], token), kv.ErrBadToken)

		parts := strings.Split(token, ".")
		claims := base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"root","exp":9999999999}`))
		unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))
		for _, forged := range []string{parts[0] + "." + claims + "." + parts[2], unsigned + "." + claims + "."} {
			require.ErrorIs(t, use(h.Machines[1], forged), kv.ErrBadToken)
		}
		require.NoError(t, h.Machines[0].ChangeAccounts(t.Context(), func(set *accounts.Set) error {
			return errors.Join(set.DeleteUser("ann"), set.DeleteRole("ann"), sim.AddUser(set, "ann", "secret"))
		}))
		require.ErrorIs(t, use(h.Machines[1], token), kv.ErrBadToken, "it is another user of that name")
	})
}

func TestGuessingIsSlowedAndLocksNobodyOut(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		g := h.Machines[0].Member().Gate
		logIn := func(ctx context.Context, host, password string) error {
			_, err := g.Login(ctx, gate.Caller{Host: host}, "ann", password)
			return err
		}
		minute, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var tries, guesses atomic.Int64
		var guessers sync.WaitGroup
		for range 50 {
			guessers.Go(func() {
				for ; minute.Err() == nil; time.Sleep(100 * time.Millisecond) {
					if errors.Is(logIn(minute, "guesser", fmt.Sprint(tries.Add(1))), kv.ErrBadLogin) {
						guesses.Add(1)
					}
				}
			})
		}
		time.Sleep(30 * time.Second)
		began := time.Now()
		require.NoError(t, logIn(t.Context(), "owner", "secret"))
		require.Zero(t, time.Since(began))
		guessers.Wait()
		require.InDelta(t, 33, guesses.Load(), 4)
		require.NoError(t, logIn(t.Context(), "guesser", "secret"))
	})
}

func TestARoleBoundsEveryPartOfTheGoAPI(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		ann := h.dialAs("ann", "secret")
		for name, use := range map[string]func(*picket.Tx, []byte) error{
			"Put":    func(tx *picket.Tx, key []byte) error { return tx.Put(key, []byte("1")) },
			"PutFor": func(tx *picket.Tx, key []byte) error { return tx.PutFor(key, []byte("1"), time.Hour) },
			"Add":    func(tx *picket.Tx, key []byte) error { return tx.Add(key, 1) },
			"Append": func(tx *picket.Tx, key []byte) error { return tx.Append(key, nil) },
			"Delete": func(tx *picket.Tx, key []byte) error { return tx.Delete(key) },
			"Get": func(tx *picket.Tx, key []byte) error {
				_, err := tx.GetMany(key)
				return err
			},
			"DeleteRange": func(tx *picket.Tx, key []byte) error {
				return tx.DeleteRange(picket.Range{Start: []byte("c"), End: append(key, 0)})
			},
		} {
			require.NoError(t, ann.Update(t.Context(), func(tx *picket.Tx) error { return use(tx, []byte("d")) }), name)
			require.ErrorIs(t, ann.Update(t.Context(), func(tx *picket.Tx) error { return use(tx, []byte("e")) }), picket.ErrDenied, name)
		}

		inSpace := func(tx *picket.Tx) error { return tx.Space("s").Put([]byte("c"), nil) }
		require.ErrorContains(t, ann.Update(t.Context(), inSpace), "permission to write every key")
		require.NoError(t, h.Machines[0].ChangeAccounts(t.Context(), func(set *accounts.Set) error {
			return set.Grant("ann", accounts.Permission{Key: []byte{0}, End: []byte{0}, Read: true, Write: true})
		}))
		require.NoError(t, ann.Update(t.Context(), inSpace))
	})
}

func TestNoClientReadsAHashAndOnlyRootWritesTheAccounts(t *testing.T) {
	withLogins(t, func(t *testing.T, h deployment) {
		member := h.Machines[0].Member()
		require.NoError(t, h.Machines[0].ChangeAccounts(t.Context(), func(set *accounts.Set) error {
			return set.Grant("ann", accounts.Permission{Key: []byte{0}, End: []byte{0}, Read: true, Write: true})
		}))
		hashKey, now := keyspace.Own(keyspace.Accounts, []byte("hroot")), int64(member.Clock().Now())
		own := &pb.Span{End: []byte{1}}
		reads := []*pb.Request{
			{Body: &pb.Request_Get{Get: &pb.Get{Key: hashKey, At: now}}},
			{Body: &pb.Request_Get{Get: &pb.Get{Key: hashKey, At: now, Speculative: true}}},
			{Body: &pb.Request_Scan{Scan: &pb.Scan{Span: own, At: now, Limit: 100}}},
			{Body: &pb.Request_History{History: &pb.History{Span: own, Through: now}}},
			{Body: &pb.Request_Watch{Watch: &pb.History{Span: own}}},
		}
		requireRefused := func(token string, requests ...*pb.Request) {
			for _, request := range requests {
				request.Token = token
				reply := member.ServeClient(t.Context(), request)
				require.ErrorIs(t, wire.Err(reply), kv.ErrDenied, "%v", request)
				require.NotContains(t, reply.String(), "$2a$")
			}
		}
		for _, request := range reads {
			require.Contains(t, member.ServePeer(t.Context(), request).String(), "$2a$", "whoever has the store can")
		}
		for user, password := range map[string]string{"ann": "secret", accounts.Root: sim.RootPassword} {
			token, err := member.Gate.Login(t.Context(), gate.Caller{}, user, password)
			require.NoError(t, err)
			requireRefused(token, reads...)
			if user == "ann" {
				work := wire.FromWork(kv.Request{ID: clientsID(member), Writes: []kv.Write{{Key: hashKey, Value: []byte("mine")}}})
				requireRefused(token, &pb.Request{Body: &pb.Request_Commit{Commit: work}})
			}
		}
		require.NoError(t, h.Machines[0].ChangeAccounts(t.Context(), (*accounts.Set).Disable))
		requireRefused("", reads...)
	})
}

func TestLoginsWaitForTheLastOldNodeToGo(t *testing.T) {
	oldStore(t, func(t *testing.T, h deployment, stopOld func()) {
		require.NoError(t, h.StartAll("n1", "n2"))
		require.ErrorIs(t, h.Machines[0].ChangeAccounts(t.Context(), sim.EnableLogins), kv.ErrOldFormat)
		stopOld()
		time.Sleep(time.Minute)
		require.NoError(t, h.Machines[0].ChangeAccounts(t.Context(), sim.EnableLogins))
	})
}
