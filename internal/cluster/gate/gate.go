// Package gate decides who a node's clients are, and keeps the node's copy of the users and roles up to date.
//
// To read the accounts for each request would cost a round, and would take every cell out of service with the first. So a node
// keeps them for as long as it holds its lease, and a change returns only once it has told each node whose lease may last.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/storage/catalog"
)

const (
	// retryPause is how soon a node that has no policy tries again to read one.
	retryPause = time.Second
	// firstCellPatience is how long a node that knows of no accounts waits for the first cell, before it asks the bucket.
	firstCellPatience = 500 * time.Millisecond
)

// A Cluster is what a gate needs of the membership.
type Cluster interface {
	// Tenure names this node's lease. It is sure only while no other node can have found that the lease is over.
	Tenure() (key string, sure bool)
	// TellOfAccounts returns once each other node that admits clients has called Forget, or its lease is over.
	TellOfAccounts(ctx context.Context) error
}

// Config is what a Gate depends on.
type Config struct {
	DB     kv.Transactor
	Bucket bucket.Client
	// InFormat1 reports whether the store may still have that format, and so must get no new object.
	InFormat1 func() bool
	Cluster   Cluster
	Clock     *hlc.Clock
	Logger    *slog.Logger
	// Secret is the same on all of a database's nodes, and is known to no client. Tokens are signed with it.
	Secret []byte
	// LocalUntilEnabled keeps other machines out while logins are not enabled.
	LocalUntilEnabled bool
	// Patience is how long a change waits for the other nodes. It outlasts a lease.
	Patience time.Duration
	// OnBadLogin is called for each password that is refused.
	OnBadLogin func()
}

// A Gate is one node's. It is safe for concurrent use.
type Gate struct {
	config    Config
	tokens    *tokens
	passwords *passwords
	changed   wait.Broadcast
	// loading lets one caller read all the accounts, for any number who need them.
	loading *semaphore.Weighted

	mu sync.Mutex // guards what follows
	// policy is the latest that has been read. It may be used with no other read while readIn is the present period.
	policy *Policy
	readIn period
	// forgets counts the calls of Forget.
	forgets uint64
}

// A period is a time in which no change of the accounts can return without this node's knowing.
type period struct {
	tenure  string
	forgets uint64
}

// New makes no request.
func New(config Config) *Gate {
	return &Gate{config: config, tokens: newTokens(config.Secret, config.Clock), passwords: newPasswords(config.Secret), loading: semaphore.NewWeighted(1)}
}

// Current returns a policy that has every change that had returned, on any node, before the call.
//
// It makes no request while this node is sure of its lease. One that may have been deposed is no longer told of
// changes, though its clients can still reach it: see TestTrapADeposedNodeKeepsARevokedPermission.
func (g *Gate) Current(ctx context.Context) (*Policy, error) {
	if policy, current := g.kept(); current {
		return policy, nil
	}
	return g.refresh(ctx)
}

// refresh is read, but does without the first cell if the bucket says that there have never been any accounts.
func (g *Gate) refresh(ctx context.Context) (*Policy, error) {
	if last, _ := g.kept(); last != nil && last.version != 0 {
		return g.read(ctx)
	}
	brief, cancel := context.WithTimeout(ctx, firstCellPatience)
	defer cancel()
	if policy, err := g.read(brief); err == nil {
		return policy, nil
	}
	if policy := g.readMark(ctx); policy != nil {
		return policy, nil
	}
	return g.read(ctx)
}

// readMark returns nil if only the first cell can tell.
func (g *Gate) readMark(ctx context.Context) *Policy {
	ctx, cancel := context.WithTimeout(ctx, retryPause)
	defer cancel()
	began, _ := g.present()
	unused, err := catalog.AccountsUnused(ctx, g.config.Bucket)
	if err != nil || !unused {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.policy == nil {
		g.policy = &Policy{Set: accounts.Set{Revision: 1}, gate: g}
	}
	if g.policy.version != 0 {
		return nil
	}
	g.readIn = began
	return g.policy
}

// CurrentOrLast is Current, but falls back on the last policy that was read. It is for what shows no data.
func (g *Gate) CurrentOrLast(ctx context.Context) (*Policy, error) {
	policy, err := g.Current(ctx)
	if last, _ := g.kept(); err != nil && last != nil {
		return last, nil
	}
	return policy, err
}

// kept returns the latest policy that has been read, if any has.
func (g *Gate) kept() (_ *Policy, current bool) {
	now, sure := g.present()
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.policy, sure && g.policy != nil && g.readIn == now
}

func (g *Gate) present() (_ period, sure bool) {
	tenure, sure := g.config.Cluster.Tenure()
	g.mu.Lock()
	defer g.mu.Unlock()
	return period{tenure, g.forgets}, sure
}

// WasOpen reports whether every client could do everything when this node last looked. It makes no request.
func (g *Gate) WasOpen() bool {
	policy, _ := g.kept()
	return policy != nil && !policy.Enabled && !g.config.LocalUntilEnabled
}

func (g *Gate) read(ctx context.Context) (*Policy, error) {
	// The period comes before the snapshot. Otherwise a change that is told of in between would be taken for
	// one that the snapshot has: see TestTrapAReadOfTheAccountsOutlastsAChange.
	began, _ := g.present()
	snapshot, err := g.config.DB.Snapshot(ctx, kv.Read{At: kv.Now, DeferReveal: true})
	var policy *Policy
	if err == nil {
		policy, err = g.policyAt(ctx, snapshot)
	}
	if err != nil {
		return nil, fmt.Errorf("read the users and roles: %w", err)
	}
	ended, _ := g.present()
	g.mu.Lock()
	defer g.mu.Unlock()
	if began == ended {
		g.readIn = began
	}
	return policy, nil
}

// policyAt leaves the gate with a policy that is no older than the snapshot, and returns it.
func (g *Gate) policyAt(ctx context.Context, snapshot kv.Snapshot) (*Policy, error) {
	version, err := accounts.Version(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	if err := g.loading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer g.loading.Release(1)
	if last, _ := g.kept(); last != nil && (last.version == version || last.readAt >= snapshot.Revision()) {
		return last, nil
	}
	policy := &Policy{gate: g, version: version, readAt: snapshot.Revision()}
	if policy.Set, err = accounts.Read(ctx, snapshot); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.policy = policy
	g.changed.Wake()
	return policy, nil
}

// Forget has the next request read the accounts afresh. It does not wait, so a node that cannot reach them holds up no change.
func (g *Gate) Forget() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.forgets++
	g.changed.Wake()
}

// Changed is closed when the policy may next have changed.
func (g *Gate) Changed() <-chan struct{} { return g.changed.Next() }

// Run reads the accounts at an interval, until ctx ends. That finds a change whose node died before it had told
// the others. It also has a policy at hand should the first cell fail, so that the other cells go on serving.
func (g *Gate) Run(ctx context.Context, interval time.Duration, awaitReady func(context.Context) error) {
	for marked := false; awaitReady(ctx) == nil; {
		changed, pause := g.Changed(), interval
		policy, err := g.refresh(ctx)
		if err == nil && policy.version == 0 && !marked && !g.config.InFormat1() {
			err = catalog.MarkAccountsUnused(ctx, g.config.Bucket)
			marked = err == nil
		}
		if err != nil {
			g.config.Logger.Debug("the users and roles were not looked at", "error", err)
		}
		if _, current := g.kept(); !current {
			pause = retryPause
		}
		if wait.AtMost(ctx, changed, pause) != nil {
			return
		}
	}
}

// ErrNotEverywhere reports a change that is stored, but that some node may not apply yet.
var ErrNotEverywhere = errors.New("the users and roles are stored, but not every node has confirmed them: repeat the request to wait for that")

// Change edits the accounts for a caller who has the role root. Once it has returned, every node goes by them.
func (g *Gate) Change(ctx context.Context, caller Caller, edit func(*accounts.Set) error) error {
	var refusal error
	_, err := kv.Update(ctx, g.config.DB, func(t *kv.Tx) error {
		refusal = nil
		return accounts.Edit(t, func(set *accounts.Set) error {
			// The caller is judged by what the transaction reads, or one who has just lost the role could give it back.
			rights, err := (&Policy{Set: *set, gate: g}).Admit(caller)
			if err := cmp.Or(err, rights.CheckRoot()); err != nil {
				return err
			}
			refusal = edit(set)
			return refusal
		})
	})
	if err != nil && refusal == nil {
		return err
	}
	// A refusal waits too. "Not granted" may answer the repeat of a revocation that some node has not heard of.
	return cmp.Or(g.Announce(ctx), refusal)
}

// Announce returns once every node goes by the accounts that are stored.
func (g *Gate) Announce(ctx context.Context) error {
	g.Forget()
	ctx, cancel := context.WithTimeout(ctx, g.config.Patience)
	defer cancel()
	if err := g.config.Cluster.TellOfAccounts(ctx); err != nil {
		return fmt.Errorf("%w: %s", ErrNotEverywhere, err.Error())
	}
	return nil
}
