package test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"golang.org/x/sync/errgroup"
)

// An aged database has been through a day of a Kubernetes cluster, with no pause between the writes.
type aged struct {
	*clientv3.Client
	ctx context.Context
	// dawn is a revision from before the day, and noon one from its middle.
	dawn, noon int64
}

// A day has these for each of the cluster's nodes.
const (
	renewalsADay, podsADay, locksADay = 8640, 500, 200
	// survivors is how many pods are left, with any number of nodes.
	survivors = 50
)

const (
	podPrefix   = "/registry/pods/default/"
	eventPrefix = "/registry/events/default/"
	nodeLease   = "/registry/leases/kube-node-lease/node-0"
	quietKey    = "/registry/configmaps/default/quiet"
	lockPrefix  = "/locks/deploy"
)

func age(b *testing.B, client *clientv3.Client, nodes int) aged {
	a := aged{Client: client, ctx: b.Context()}
	mark := func() int64 {
		response, err := a.Put(a.ctx, "/mark", "")
		require.NoError(b, err)
		return response.Header.Revision
	}
	halfADay := func() {
		var group errgroup.Group
		group.SetLimit(256)
		for i := range nodes * renewalsADay / 2 {
			group.Go(func() error { return a.put(fmt.Sprint("/registry/leases/kube-node-lease/node-", i%nodes), 500) })
			if i%renewalsADay < podsADay {
				group.Go(a.runPod)
			}
			if i%renewalsADay < locksADay {
				group.Go(a.passLock)
			}
		}
		require.NoError(b, group.Wait())
	}
	for range survivors {
		require.NoError(b, a.put(podPrefix+randomName(), 3000))
	}
	a.dawn = mark()
	halfADay()
	a.noon = mark()
	halfADay()
	require.NoError(b, a.put(quietKey, 500))
	return a
}

func randomName() string { return fmt.Sprintf("%016x", rand.Uint64()) }

func (a aged) put(key string, size int, options ...clientv3.OpOption) error {
	_, err := a.Put(a.ctx, key, string(randomBytes(size)), options...)
	return err
}

func (a aged) get(key string, options ...clientv3.OpOption) error {
	_, err := a.Get(a.ctx, key, options...)
	return err
}

func (a aged) delete(key string, options ...clientv3.OpOption) error {
	_, err := a.Delete(a.ctx, key, options...)
	return err
}

// withLease runs fn with a new one, which it then revokes.
func (a aged) withLease(fn func(clientv3.LeaseID) error) error {
	lease, err := a.Grant(a.ctx, 3600)
	if err != nil {
		return err
	}
	err = fn(lease.ID)
	_, revokeErr := a.Revoke(a.ctx, lease.ID)
	return errors.Join(err, revokeErr)
}

// runPod makes one, changes it three times with an event each, and deletes it.
func (a aged) runPod() error {
	return a.withLease(func(lease clientv3.LeaseID) error {
		name := randomName()
		err := a.put(podPrefix+name, 3000)
		for i := range 3 {
			err = errors.Join(err, a.put(podPrefix+name, 3000), a.put(fmt.Sprint(eventPrefix, name, i), 500, clientv3.WithLease(lease)))
		}
		return errors.Join(err, a.delete(podPrefix+name))
	})
}

func (a aged) passLock() error {
	key := lockPrefix + "/" + randomName()
	return errors.Join(a.put(key, 0), a.delete(key))
}

func (a aged) update() error {
	old, err := a.Get(a.ctx, nodeLease)
	if err != nil {
		return err
	}
	unchanged := clientv3.Compare(clientv3.ModRevision(nodeLease), "=", old.Kvs[0].ModRevision)
	_, err = a.Txn(a.ctx).If(unchanged).Then(clientv3.OpPut(nodeLease, "")).Else(clientv3.OpGet(nodeLease)).Commit()
	return err
}

func (a aged) resumeWatch() error {
	ctx, stop := context.WithCancel(a.ctx)
	defer stop()
	response := <-a.Watch(ctx, quietKey, clientv3.WithRev(a.dawn), clientv3.WithPrevKV())
	return response.Err()
}

func (a aged) compact() error {
	put, err := a.Put(a.ctx, "/mark", "")
	if err == nil {
		_, err = a.Compact(a.ctx, put.Header.Revision)
	}
	return err
}

type namedCall struct {
	name string
	call func() error
}

// calls each have the same job at any size. Compact comes last, since it hides the past.
func (a aged) calls(session *concurrency.Session) []namedCall {
	mutex, election := concurrency.NewMutex(session, lockPrefix), concurrency.NewElection(session, lockPrefix)
	prefix := clientv3.WithPrefix()
	return []namedCall{
		{"get", func() error { return a.get(nodeLease) }},
		{"get-at-noon", func() error { return a.get(nodeLease, clientv3.WithRev(a.noon)) }},
		{"list", func() error { return a.get(podPrefix, prefix) }},
		{"list-a-page", func() error { return a.get(podPrefix, prefix, clientv3.WithLimit(10)) }},
		{"last-key", func() error { return a.get(podPrefix, clientv3.WithLastKey()...) }},
		{"count", func() error { return a.get(eventPrefix, prefix, clientv3.WithCountOnly()) }},
		{"put", func() error { return a.put(nodeLease, 500) }},
		{"get-and-txn", a.update},
		{"put-and-delete-range", func() error {
			return errors.Join(a.put(eventPrefix+randomName(), 500), a.delete(eventPrefix, prefix))
		}},
		{"resume-a-watch", a.resumeWatch},
		{"grant-attach-revoke", func() error {
			return a.withLease(func(id clientv3.LeaseID) error { return a.put(eventPrefix+randomName(), 500, clientv3.WithLease(id)) })
		}},
		{"keep-alive", func() error { _, err := a.KeepAliveOnce(a.ctx, session.Lease()); return err }},
		{"time-to-live", func() error { _, err := a.TimeToLive(a.ctx, session.Lease(), clientv3.WithAttachedKeys()); return err }},
		{"list-leases", func() error { _, err := a.Leases(a.ctx); return err }},
		{"lock-and-unlock", func() error { return errors.Join(mutex.Lock(a.ctx), mutex.Unlock(a.ctx)) }},
		{"campaign-and-resign", func() error { return errors.Join(election.Campaign(a.ctx, "me"), election.Resign(a.ctx)) }},
		{"status", func() error { _, err := a.Status(a.ctx, a.Endpoints()[0]); return err }},
		{"put-and-compact", a.compact},
	}
}

// BenchmarkAged reports the median time of each call, in microseconds, after a day of ten nodes and of a hundred.
func BenchmarkAged(b *testing.B) {
	for _, nodes := range []int{10, 100} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			a := age(b, startNode(b, b.TempDir()).etcd(), nodes)
			session, err := concurrency.NewSession(a.Client)
			require.NoError(b, err)
			b.ReportMetric(0, "ns/op")
			for _, c := range a.calls(session) {
				b.ReportMetric(medianMicroseconds(b, 201, c.call), c.name+"-µs")
			}
			require.NoError(b, session.Close())
		})
	}
}
