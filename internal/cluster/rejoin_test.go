package cluster_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/replica"
	"github.com/picketdb/picket/internal/storage/lease"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// unserved returns the keys whose cells no node serves.
func (h deployment) unserved() (missing string) {
	for _, key := range keys {
		served := false
		for _, m := range h.Machines {
			if member := m.Member(); member != nil {
				writer, err := member.LocalCell(member.Cells().Holding([]byte{byte(key)}).ID).Serving()
				served = served || err == nil && writer.Err() == nil
			}
		}
		if !served {
			missing += string(key)
		}
	}
	return missing
}

// untilServed returns how long it takes for every cell to have a writer, or the limit.
func (h deployment) untilServed(limit time.Duration) time.Duration {
	began := time.Now()
	for h.unserved() != "" && time.Since(began) < limit {
		time.Sleep(time.Second)
	}
	return time.Since(began)
}

func TestAnOldNodeRejoinsBeforeEveryNewNodeKnowsThatTheFormatIsRaised(t *testing.T) {
	oldStore(t, func(t *testing.T, h deployment, stopOld func()) {
		require.NoError(t, h.StartAll("n1"))
		time.Sleep(500 * time.Millisecond) // their heartbeats are out of step
		require.NoError(t, h.StartAll("n2"))
		stopOld()
		for h.envelope("format") == 1 {
			time.Sleep(10 * time.Millisecond)
		}
		// It says hello, and then writes its heartbeat.
		for _, m := range h.Machines {
			hello := &pb.Peer{Body: &pb.Peer_Hello{Hello: &pb.Hello{Name: "old", Address: "old:2379"}}}
			m.Member().ServePeer(t.Context(), &pb.Request{Body: &pb.Request_Peer{Peer: hello}})
		}
		defer h.beatAsOld()()
		time.Sleep(time.Minute)
		for _, m := range h.Machines {
			require.False(t, m.Member().Holder.KeepsFormat1(), m.Name)
		}
		<-h.Machines[1].Stop()
		time.Sleep(5 * time.Second)
		require.Empty(t, h.unserved())
	})
}

func TestANodeThatCannotReachTheBucketIsNoCandidate(t *testing.T) {
	deploy(t, shape{nodes: 3, cells: 16, replicas: 3, tune: withMaxLag(5 * time.Minute)}, func(t *testing.T, h deployment) {
		h.Machines[0].FailBucket(100)
		time.Sleep(30 * time.Second)
		<-h.Machines[2].Stop()
		time.Sleep(5 * time.Second)
		t.Log("with no writer:", h.unserved(), "; n1 is ready:", h.Machines[0].Member().Ready() == nil)
		require.Less(t, h.untilServed(10*time.Minute), 30*time.Second)
	})
}

func TestNodesRejoinAfterAnOutageInFormat1(t *testing.T) {
	deploy(t, shape{nodes: 0, cells: 16}, func(t *testing.T, h deployment) {
		require.NoError(t, h.CreateInFormat1(30*time.Second))
		h.Quorum = replica.Quorum{Replicas: 3}
		for _, name := range three {
			m := h.Add(name)
			m.Tune = withMaxLag(5 * time.Minute)
			require.NoError(t, m.Start())
		}
		time.Sleep(15 * time.Second)
		require.Empty(t, h.unserved())
		end := outages["refusing"](h)
		time.Sleep(100 * time.Second)
		end()
		time.Sleep(10 * time.Second)
		t.Log(h.Machines[0].Member().Ready())
		require.Less(t, h.untilServed(10*time.Minute), 30*time.Second)
	})
}

func TestAnIdleClusterStopsWritingToASlowBucket(t *testing.T) {
	for _, replicas := range []int{3} {
		for _, latency := range []time.Duration{1200 * time.Millisecond, 1900 * time.Millisecond, 2500 * time.Millisecond} {
			t.Run(fmt.Sprint(replicas, " replicas, ", latency), func(t *testing.T) {
				deploy(t, shape{nodes: 3, cells: 4, replicas: replicas}, func(t *testing.T, h deployment) {
					var slots atomic.Int64
					for _, m := range h.Machines {
						m.Intercept(func(r fault.Request) {
							if rig.Is(bucket.KindPut, "/log/")(r) {
								slots.Add(1)
								time.Sleep(latency)
							}
						})
					}
					h.put(rig.Data{"a": "v", "b": "v", "c": "v", "d": "v"})
					time.Sleep(2 * time.Minute)
					slots.Store(0)
					time.Sleep(time.Minute)
					require.Zero(t, slots.Load(), "PUTs to logs in the third minute after the only commit")
				})
			})
		}
	}
}

func TestAHiccupOfOnePeerDoesNotTieANodeToTheOther(t *testing.T) {
	for _, hiccup := range []bool{false, true} {
		t.Run(fmt.Sprint("hiccup ", hiccup), func(t *testing.T) {
			deploy(t, shape{nodes: 3, cells: 16, replicas: 3, tune: withMaxLag(10 * time.Minute)}, func(t *testing.T, h deployment) {
				key := string(h.keyOn("n1"))
				defer outages["refusing"](h)()
				if hiccup {
					h.isolate(h.Machines[1])
					time.Sleep(500 * time.Millisecond)
					h.rejoin(h.Machines[1])
				}
				time.Sleep(30 * time.Second)
				_, writer := h.writerOf(key)
				h.Machines[2].Crash(false)
				time.Sleep(10 * time.Second)
				require.NoError(t, writer.Err())
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
				defer cancel()
				require.NoError(t, rig.Put(ctx, h.db, rig.Data{key: "v"}))
			})
		})
	}
}

// A server that was frozen works through the requests that it had received, whose senders have long given up.
func TestNodesRejoinAfterAnOutageThoughTheirRenewalsLandLate(t *testing.T) {
	for _, late := range []bool{false, true} {
		t.Run(fmt.Sprint("late ", late), func(t *testing.T) {
			deploy(t, shape{nodes: 3, cells: 16, replicas: 3, tune: withMaxLag(2 * time.Minute)}, func(t *testing.T, h deployment) {
				end := outages["refusing"](h)
				time.Sleep(4 * time.Minute)
				for _, key := range h.World.Keys(lease.TenurePrefix) {
					stored, err := lease.ReadNode(t.Context(), h.World.Client, key)
					require.NoError(t, err)
					if late {
						stored.Value.Writes++
						_, err = bucket.SwapText(t.Context(), h.World.Client, key, stored.Value, stored.Version)
						require.NoError(t, err)
					}
				}
				end()
				began := time.Now()
				h.untilServed(20 * time.Second)
				t.Log(h.Machines[0].Member().Ready())
				h.untilServed(10 * time.Minute)
				require.Less(t, time.Since(began), 30*time.Second)
			})
		})
	}
}

func TestADamagedNodeLeaseKeepsNoOtherNodeOut(t *testing.T) {
	deploy(t, shape{nodes: 1, cells: 16}, func(t *testing.T, h deployment) {
		damaged := lease.Name{ID: "1", Node: "gone", Address: "gone:2379", Duration: time.Hour}
		require.NoError(t, h.World.Client.Put(t.Context(), damaged.Key(), []byte("?")))
		require.NoError(t, h.StartAll("n2"))
		require.NoError(t, h.Machines[1].Member().Ready())
	})
}
