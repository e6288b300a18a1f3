package etcdapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"
	grpcpeer "google.golang.org/grpc/peer"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
)

// The gateway tells the gRPC server of its own clients in these. A client may send them too, so only the last of each counts.
const commonNameKey, hostKey, remoteKey = "picket-common-name-bin", "picket-host", "picket-remote"

// TokenIn returns the token in the value of an Authorization header.
func TokenIn(authorization string) string { return strings.TrimPrefix(authorization, "Bearer ") }

// describeClient is for the gateway.
func describeClient(_ context.Context, r *http.Request) metadata.MD {
	caller := gate.CallerFrom(peer.OriginOf(r.Context()), "")
	return metadata.Pairs(commonNameKey, caller.CommonName, hostKey, caller.Host, remoteKey, strconv.FormatBool(caller.Remote))
}

// callerOf believes the gateway's word only on a connection that has not come from the network.
func callerOf(ctx context.Context) gate.Caller {
	last := func(key string) string {
		values := metadata.ValueFromIncomingContext(ctx, key)
		if len(values) == 0 {
			return ""
		}
		return values[len(values)-1]
	}
	token := TokenIn(cmp.Or(last(rpctypes.TokenFieldNameGRPC), last(rpctypes.TokenFieldNameSwagger)))
	client, ok := grpcpeer.FromContext(ctx)
	if ok && client.Addr.Network() == "bufconn" {
		return gate.Caller{Token: token, CommonName: last(commonNameKey), Host: last(hostKey), Remote: last(remoteKey) == "true"}
	}
	var origin *peer.Origin
	if ok {
		origin, _ = client.Addr.(*peer.Origin)
	}
	return gate.CallerFrom(origin, token)
}

// A pass is one call's standing with the gate. It is judged again whenever the accounts have
// changed, so no call shows what was written after its permission was revoked. A nil pass allows all.
type pass struct {
	api *API

	mu     sync.Mutex
	caller gate.Caller
	// request is the last of the call, and allowed the policy that has last been found to allow it.
	request any
	allowed *gate.Policy
	// granted are the caller's rights by admitted.
	granted  accounts.Rights
	admitted *gate.Policy
}

type passKey struct{}

func withPass(ctx context.Context, p *pass) context.Context {
	return context.WithValue(ctx, passKey{}, p)
}

func passOf(ctx context.Context) *pass {
	p, _ := ctx.Value(passKey{}).(*pass)
	return p
}

// rights returns the caller's at present, or a kv.ErrDenied if it has no valid login.
func (p *pass) rights(ctx context.Context) (accounts.Rights, error) {
	if p == nil {
		return accounts.Unlimited(), nil
	}
	policy, err := p.api.member.Gate.Current(ctx)
	if err != nil {
		return accounts.Rights{}, err
	}
	return p.rightsBy(policy)
}

func (p *pass) rightsBy(policy *gate.Policy) (accounts.Rights, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if policy == p.admitted {
		return p.granted, nil
	}
	rights, err := policy.Admit(p.caller)
	if err == nil {
		p.granted, p.admitted = rights, policy
		p.caller.Admitted = p.caller.Admitted || policy.Enabled
	}
	return rights, err
}

// admit returns nil if a request is allowed, and has later checks go by it.
func (p *pass) admit(ctx context.Context, request any) error {
	if needsNoLogin(request) {
		return nil
	}
	p.mu.Lock()
	p.request, p.allowed = request, nil
	p.mu.Unlock()
	err := p.check(ctx)
	if errors.Is(err, kv.ErrDenied) {
		// etcd looks at the form of a request first.
		return cmp.Or(checkForm(request), err)
	}
	return err
}

// check returns nil if the call's last request is still allowed.
func (p *pass) check(ctx context.Context) error {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	request, allowed := p.request, p.allowed
	p.mu.Unlock()
	if request == nil {
		return nil
	}
	policy, err := p.api.member.Gate.Current(ctx)
	if err != nil || policy == allowed {
		return err
	}
	rights, err := p.rightsBy(policy)
	if err == nil && !rights.Root {
		err = (&judge{ctx: ctx, db: p.api.member, policy: policy, rights: rights}).allows(request)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && p.request == request {
		p.allowed = policy
	}
	return err
}

// awaitDenial runs check after each change of the accounts. It returns the first denial, or the cause of ctx's end.
func (a *API) awaitDenial(ctx context.Context, check func(context.Context) error) error {
	for {
		changed := a.member.Gate.Changed()
		// Any other failure is that of reading the accounts. The gate says when it has read them.
		if err := check(ctx); errors.Is(err, kv.ErrDenied) {
			return err
		}
		if err := wait.For(ctx, changed); err != nil {
			return err
		}
	}
}

// whileAllowed runs a call that may wait for long, and ends it once its request is no longer allowed.
func (a *API) whileAllowed(ctx context.Context, handle func(context.Context) error) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	go func() { end(a.awaitDenial(ctx, passOf(ctx).check)) }()
	err := handle(ctx)
	if denial := context.Cause(ctx); err != nil && errors.Is(denial, kv.ErrDenied) && !errors.Is(err, kernel.ErrUnknown) {
		return denial
	}
	return err
}
