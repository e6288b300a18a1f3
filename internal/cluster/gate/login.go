package gate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2"
	"golang.org/x/crypto/bcrypt"
	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
)

const (
	// After a wrong password, the next try at that name from that address waits for firstPenalty, and then twice as long each time.
	firstPenalty, longestPenalty = 100 * time.Millisecond, 2 * time.Second
	// forgiveAfter with no wrong password starts that afresh.
	forgiveAfter = time.Minute
	// maxLogins may wait on a node, and maxGuesses for one name and address that has had a wrong password.
	maxLogins, maxGuesses = 1024, 8
	// remembered is how many passwords, and how many names and addresses, a node keeps track of.
	remembered = 16_384
	// decoy is a hash that no password is known to fit. A name that is no user's is tried against it, so that it takes as long.
	decoy = "$2a$10$Picket.decoy.salt.....O3VJ0mH0m3l1S3lZ9n0b0dyKn0ws.."
)

var (
	// ErrNotEnabled answers a login while none is needed.
	ErrNotEnabled = errors.New("logins are not enabled")
	// ErrNoPassword comes with kv.ErrBadLogin, for a user who has only a certificate.
	ErrNoPassword = fmt.Errorf("%w: that user has no password", kv.ErrBadLogin)
	// ErrTooManyLogins refuses a login that would have to wait behind too many others.
	ErrTooManyLogins = errors.New("too many logins are waiting: try again later")
)

// Login returns a token that every node accepts.
func (g *Gate) Login(ctx context.Context, caller Caller, name, password string) (string, error) {
	policy, err := g.Current(ctx)
	if err != nil {
		return "", err
	}
	return policy.Login(ctx, caller, name, password)
}

// Login is Gate.Login, by this policy.
func (p *Policy) Login(ctx context.Context, caller Caller, name, password string) (string, error) {
	if !p.Enabled {
		return "", ErrNotEnabled
	}
	g := p.gate
	user, err := p.User(name)
	if err != nil {
		user = &accounts.User{Name: name}
	}
	fits, err := g.passwords.check(ctx, caller.Host, user, password)
	switch {
	case err != nil:
		return "", err
	case fits:
		return g.tokens.issue(user)
	}
	g.config.OnBadLogin()
	g.config.Logger.Warn("a login was refused", "user", fmt.Sprintf("%.100s", name), "from", caller.Host)
	if user.NoPassword {
		return "", ErrNoPassword
	}
	return "", kv.ErrBadLogin
}

// Hash returns what is stored for a password.
func (g *Gate) Hash(ctx context.Context, password string) ([]byte, error) {
	if err := g.passwords.hashing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer g.passwords.hashing.Release(1)
	return bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
}

// passwords checks them, and slows down whoever guesses. It locks no user out, or anyone could do that to root.
type passwords struct {
	secret []byte
	// hashing leaves at least half of the processors to the database.
	waiting, hashing *semaphore.Weighted
	// proven has a digest of each password that has fitted, so that a thousand clients who log in together cost one hash.
	proven *lru.Cache[digest, struct{}]
	// queues are by a digest of the address and the name.
	queues *lru.Cache[digest, *loginQueue]
}

type digest [sha256.Size]byte

// A loginQueue has the tries at one name from one address go in turn. To delay only the answer to a wrong
// password would not do: a guesser could send many at once, and take any that is slow for wrong.
type loginQueue struct {
	length atomic.Int32
	// suspect is set while there is a penalty to pay.
	suspect atomic.Bool

	turn      *semaphore.Weighted // guards what follows
	penalty   wait.Backoff
	notBefore time.Time
}

func newPasswords(secret []byte) *passwords {
	p := &passwords{secret: secret, waiting: semaphore.NewWeighted(maxLogins), hashing: semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/2)))}
	// The only error is for a size below one.
	p.proven, _ = lru.New[digest, struct{}](remembered)
	p.queues, _ = lru.New[digest, *loginQueue](remembered)
	return p
}

func (p *passwords) queueOf(host, name string) *loginQueue {
	key := digest(sign(p.secret, "queue", []byte(host), []byte(name)))
	if queue, found := p.queues.Get(key); found {
		return queue
	}
	fresh := &loginQueue{turn: semaphore.NewWeighted(1), penalty: wait.Backoff{First: firstPenalty, Longest: longestPenalty}}
	earlier, _, _ := p.queues.PeekOrAdd(key, fresh)
	return cmp.Or(earlier, fresh)
}

func (p *passwords) check(ctx context.Context, host string, user *accounts.User, password string) (fits bool, _ error) {
	queue := p.queueOf(host, user.Name)
	ahead := queue.length.Add(1) - 1
	defer queue.length.Add(-1)
	if queue.suspect.Load() && ahead >= maxGuesses || !p.waiting.TryAcquire(1) {
		return false, ErrTooManyLogins
	}
	defer p.waiting.Release(1)
	if err := queue.turn.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer queue.turn.Release(1)
	if err := wait.Sleep(ctx, time.Until(queue.notBefore)); err != nil {
		return false, err
	}
	if time.Since(queue.notBefore) > forgiveAfter {
		queue.penalty.Reset()
	}
	// A try that is given up counts as wrong, since its having to wait for a hash has told the guesser as much.
	fits, err := p.fits(ctx, user, password)
	queue.suspect.Store(!fits)
	if !fits {
		queue.notBefore = time.Now().Add(queue.penalty.Next())
	}
	return fits, err
}

func (p *passwords) fits(ctx context.Context, user *accounts.User, password string) (bool, error) {
	proof := digest(sign(p.secret, "password", user.Hash, []byte(password)))
	if _, found := p.proven.Get(proof); found {
		return true, nil
	}
	if err := p.hashing.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer p.hashing.Release(1)
	hash := user.Hash
	if len(hash) == 0 {
		hash = []byte(decoy)
	}
	fits := bcrypt.CompareHashAndPassword(hash, []byte(password)) == nil && len(user.Hash) > 0
	if fits {
		p.proven.Add(proof, struct{}{})
	}
	return fits, nil
}
