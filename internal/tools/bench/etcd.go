package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const connections, dialTimeout = 8, 5 * time.Second

// Etcd is a Store that is reached by etcd's own client.
type Etcd []*clientv3.Client

// DialEtcd deals its connections out among the endpoints, and requires each to answer.
func DialEtcd(ctx context.Context, endpoints []string, config clientv3.Config) (e Etcd, _ error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	for i := range max(connections, len(endpoints)) {
		endpoint := endpoints[i%len(endpoints)]
		config.Endpoints, config.Logger, config.DialTimeout = []string{endpoint}, zap.NewNop(), dialTimeout
		client, err := clientv3.New(config)
		if err == nil {
			e = append(e, client)
			_, err = client.Get(ctx, "\x00")
		}
		if errors.Is(err, rpctypes.ErrPermissionDenied) {
			err = nil // it has answered, and the user may have the keys of the load
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("no answer from %s in etcd's protocol: %w", endpoint, err), e.Close())
		}
	}
	return e, nil
}

// Close ends the connections.
func (e Etcd) Close() (err error) {
	for _, client := range e {
		if closeErr := client.Close(); !errors.Is(closeErr, context.Canceled) {
			err = errors.Join(err, closeErr)
		}
	}
	return err
}

func (e Etcd) client() *clientv3.Client { return e[rand.N(len(e))] }

// Put implements Store.
func (e Etcd) Put(ctx context.Context, key, value []byte) error {
	_, err := e.client().Put(ctx, string(key), string(value))
	return err
}

var errMissing = errors.New("a key that was written has no value")

// Get implements Store. The read is linearizable.
func (e Etcd) Get(ctx context.Context, key []byte) error {
	response, err := e.client().Get(ctx, string(key))
	if err == nil && len(response.Kvs) == 0 {
		err = errMissing
	}
	return err
}

// Update implements Store, with one Txn that reads and another that compares and puts.
func (e Etcd) Update(ctx context.Context, change func([]byte) []byte, keys ...[]byte) error {
	client, gets := e.client(), make([]clientv3.Op, len(keys))
	for i, key := range keys {
		gets[i] = clientv3.OpGet(string(key))
	}
	for {
		read, err := client.Txn(ctx).Then(gets...).Commit()
		if err != nil {
			return err
		}
		unchanged, puts := make([]clientv3.Cmp, len(keys)), make([]clientv3.Op, len(keys))
		for i, key := range keys {
			if i >= len(read.Responses) || len(read.Responses[i].GetResponseRange().GetKvs()) == 0 {
				return errMissing
			}
			old := read.Responses[i].GetResponseRange().GetKvs()[0]
			unchanged[i] = clientv3.Compare(clientv3.ModRevision(string(key)), "=", old.GetModRevision())
			puts[i] = clientv3.OpPut(string(key), string(change(old.GetValue())))
		}
		if written, err := client.Txn(ctx).If(unchanged...).Then(puts...).Commit(); err != nil || written.Succeeded {
			return err
		}
	}
}

// Vacant reports whether no key has the prefix.
func (e Etcd) Vacant(ctx context.Context, prefix string) (bool, error) {
	response, err := e.client().Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
	return err == nil && response.Count == 0, err
}

// DeleteRange takes an end that is not in the range.
func (e Etcd) DeleteRange(ctx context.Context, start, end []byte) error {
	_, err := e.client().Delete(ctx, string(start), clientv3.WithRange(string(end)))
	return err
}
