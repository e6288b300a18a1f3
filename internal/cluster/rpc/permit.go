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
type permit func(context.Context) (accounts.Rights, error)

func (c *ClientServer) permitFor(ctx context.Context, request *pb.Request) permit {
	caller := gate.CallerFrom(peer.OriginOf(ctx), request.GetToken())
	var (
		passed *gate.Policy
		rights accounts.Rights
	)
	return func(ctx context.Context) (accounts.Rights, error) {
		policy, err := c.Gate.Current(ctx)
		if err != nil || policy == passed {
			return rights, err
		}
		if rights, err = policy.Admit(caller); err != nil {
			return rights, err
		}
		passed, caller.Admitted = policy, policy.Enabled
		return rights, checkRights(rights, request)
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
	return checkRequest(rights, r)
}

func checkRequest(rights accounts.Rights, r kv.Request) error {
	if rights.Root {
		return nil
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

// narrowClaim leaves out what the user may only read. A claim keeps writers away, and such a user could renew it for ever.
func narrowClaim(work *pb.Work, rights accounts.Rights) {
	if work == nil || rights.Root {
		return
	}
	work.Reads = slices.DeleteFunc(work.Reads, func(m *pb.Span) bool {
		keys, err := wire.ToSpan(m)
		return err == nil && rights.CheckWrite(keys) != nil
	})
}

func (c *ClientServer) serveLogin(ctx context.Context, login *pb.Login) (*pb.Reply, error) {
	token, err := c.Gate.Login(ctx, gate.CallerFrom(peer.OriginOf(ctx), ""), string(login.GetUser()), string(login.GetPassword()))
	if errors.Is(err, gate.ErrNotEnabled) {
		err = nil
	}
	return &pb.Reply{Token: token}, err
}

// rightsForRoutes returns those by which the cells' borders are shown. An error refuses the client altogether. A node that cannot
// read the accounts at present goes by whether logins were off, since its client needs an answer to find another.
func (c *ClientServer) rightsForRoutes(ctx context.Context, permitted permit) (rights accounts.Rights, err error) {
	if permitted == nil {
		return accounts.Unlimited(), nil
	}
	if err = c.Admission.Ready(); err == nil {
		ctx, cancel := context.WithTimeout(ctx, routesPatience)
		defer cancel()
		rights, err = permitted(ctx)
	}
	switch {
	case err == nil, errors.Is(err, kv.ErrDenied):
		return rights, err
	case c.Gate.WasOpen():
		return accounts.Unlimited(), nil
	}
	return accounts.Rights{}, nil
}

// routesFor shows a user no border but among its own keys, since a border is a key. Each cell starts at the first of those
// that it holds, and is left out if it holds none. So the routes are still true for all that the user may ask.
func routesFor(rights accounts.Rights, all []*pb.Route) []*pb.Route {
	if rights.Root || len(all) == 0 {
		return all
	}
	own := span.NewSet(slices.Concat(rights.Reads, rights.Writes)...)
	shown := all[:1]
	for _, route := range all[1:] {
		cell, _ := wire.ToSpan(route.GetSpan()) // no cell is empty
		if within := own.Clip(cell); len(within) > 0 {
			route.Span = &pb.Span{Start: within[0].Start}
			shown = append(shown, route)
		}
	}
	for i, route := range shown {
		route.Span = &pb.Span{Start: route.GetSpan().GetStart()}
		if i+1 < len(shown) {
			route.Span.End = shown[i+1].GetSpan().GetStart()
		}
	}
	return shown
}
