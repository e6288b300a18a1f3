package rpc

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/expiry"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
	"github.com/picketdb/picket/internal/transport/wire"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// routesPatience is how long a request for the routes waits for the accounts.
const routesPatience = 250 * time.Millisecond

// A permit says whether a client may make its request. It is asked before the request is served, and before what was read is shown.
type permit func(context.Context) error

func (c *ClientServer) permitFor(ctx context.Context, request *pb.Request) permit {
	caller := gate.CallerFrom(peer.OriginOf(ctx), request.GetToken())
	var passed *gate.Policy
	return func(ctx context.Context) error {
		policy, err := c.Gate.Current(ctx)
		if err != nil || policy == passed {
			return err
		}
		rights, err := policy.Admit(caller)
		if err != nil {
			return err
		}
		passed, caller.Admitted = policy, policy.Enabled
		return checkRights(rights, request)
	}
}

// checkRights leaves to root any request that it does not know.
func checkRights(rights accounts.Rights, request *pb.Request) error {
	switch body := request.GetBody().(type) {
	case *pb.Request_Routes, *pb.Request_Snapshot, *pb.Request_Reveal, *pb.Request_Outcome:
		return nil // they name no key, and only a transaction's own client knows its id
	case *pb.Request_Get:
		if expiry.IsLeaseKey(body.Get.GetKey()) {
			return nil // etcd tells every user a lease's time to live, and an export needs it
		}
		return rights.CheckRead(span.Point(body.Get.GetKey()))
	case *pb.Request_CheckSource:
		return rights.CheckRead(span.Point(body.CheckSource.GetSource().GetKey()))
	case *pb.Request_Scan:
		return checkRead(rights, body.Scan.GetSpan())
	case *pb.Request_History:
		return checkRead(rights, body.History.GetSpan())
	case *pb.Request_Watch:
		return checkRead(rights, body.Watch.GetSpan())
	case *pb.Request_Commit:
		return checkWork(rights, body.Commit)
	case *pb.Request_Claim:
		return checkWork(rights, body.Claim.GetWork())
	}
	return rights.CheckRoot()
}

func checkRead(rights accounts.Rights, m *pb.Span) error {
	keys, err := wire.ToSpan(m)
	if err != nil {
		return err
	}
	return rights.CheckRead(keys)
}

func checkWork(rights accounts.Rights, m *pb.Work) error {
	if rights.Root {
		return nil
	}
	r, err := wire.ToWork(m)
	if err != nil {
		return err
	}
	reads, writes := slices.Clone(r.Reads), []span.Span{}
	for _, w := range r.Writes {
		writes = append(writes, span.Point(w.Key))
		// Whether these succeed tells something of the value.
		if w.Expect != nil || w.Add != nil {
			reads = append(reads, span.Point(w.Key))
		}
		if w.Lease != 0 {
			writes = append(writes, expiry.ListOf(int64(w.Lease)))
		}
	}
	for _, a := range r.Appends {
		writes = append(writes, a.Keys)
	}
	for _, source := range r.Sources {
		reads = append(reads, span.Point(source.Key))
	}
	if held := r.Reservation; held != nil {
		// It keeps others from writing for as long as it likes, also what it only reads.
		writes = slices.Concat(writes, held.Reads, held.Writes, held.Appends, []span.Span{keyspace.Span(span.Span{})})
	}
	return cmp.Or(checkAll(rights.CheckRead, reads), checkAll(rights.CheckWrite, writes))
}

func checkAll(check func(span.Span) error, spans []span.Span) error {
	for _, keys := range spans {
		if err := check(keys); err != nil {
			return err
		}
	}
	return nil
}

func (c *ClientServer) serveLogin(ctx context.Context, login *pb.Login) (*pb.Reply, error) {
	token, err := c.Gate.Login(ctx, gate.CallerFrom(peer.OriginOf(ctx), ""), string(login.GetUser()), string(login.GetPassword()))
	if errors.Is(err, gate.ErrNotEnabled) {
		err = nil
	}
	return &pb.Reply{Token: token}, err
}

// mayShowRoutes reports whether the client may see the nodes, and the cells' borders, which are keys. An error refuses it altogether.
// A node that cannot read the accounts at present goes by whether logins were off, since its client needs an answer to find another.
func (c *ClientServer) mayShowRoutes(ctx context.Context, permitted permit) (bool, error) {
	if permitted == nil {
		return true, nil
	}
	err := c.Admission.Ready()
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, routesPatience)
		defer cancel()
		err = permitted(ctx)
	}
	if errors.Is(err, kv.ErrDenied) {
		return false, err
	}
	return err == nil || c.Gate.WasOpen(), nil
}
