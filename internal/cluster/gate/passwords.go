package gate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"runtime"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/crypto/bcrypt"
	"golang.org/x/sync/semaphore"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/wait"
)

const (
	// After a wrong password, the next try at that name from that address waits for firstPenalty, and then twice as long each time.
	firstPenalty, longestPenalty = 100 * time.Millisecond, 2 * time.Second
	// forgiveAfter with no wrong password starts that afresh.
	forgiveAfter = time.Minute
	// So many logins may wait on a node, from one address, and for one name from there that has had a wrong password.
	maxLogins, maxFromAddress, maxGuesses = 2048, 512, 8
	// remembered is how many passwords, names and addresses a node keeps track of.
	remembered = 16_384
	// decoy is a hash that no password is known to fit. A name that is no user's is tried against it, so that it takes as long.
	decoy = "$2a$10$Picket.decoy.salt.....O3VJ0mH0m3l1S3lZ9n0b0dyKn0ws.."
)

// passwords checks them, and slows down whoever guesses. It locks no user out, or anyone could do that to root.
type passwords struct {
	secret []byte
	// hashing leaves at least half of the processors to the database.
	waiting, hashing *semaphore.Weighted
	// verdicts say whether a password fits, by its digest. So a thousand clients who log in together cost one hash.
	verdicts  *lru.Cache[digest, bool]
	addresses *lru.Cache[string, *address]
	// queues are by a digest of the address and the name.
	queues *lru.Cache[digest, *loginQueue]
}

type digest [sha256.Size]byte

// An address has only a part of the node's places, and waits for one hash at a time. So it cannot keep other addresses out.
type address struct{ waiting, hashing *semaphore.Weighted }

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
	p.verdicts, _ = lru.New[digest, bool](remembered)
	p.addresses, _ = lru.New[string, *address](remembered)
	p.queues, _ = lru.New[digest, *loginQueue](remembered)
	return p
}

func getOrAdd[K comparable, V any](cache *lru.Cache[K, *V], key K, fresh *V) *V {
	if earlier, found := cache.Get(key); found {
		return earlier
	}
	earlier, _, _ := cache.PeekOrAdd(key, fresh)
	return cmp.Or(earlier, fresh)
}

// An attempt is one try at a password.
type attempt struct {
	*passwords
	from     *address
	user     *accounts.User
	password string
	digest   digest
}

func (p *passwords) check(ctx context.Context, host string, user *accounts.User, password string) (fits bool, _ error) {
	from := getOrAdd(p.addresses, host, &address{semaphore.NewWeighted(maxFromAddress), semaphore.NewWeighted(1)})
	a := attempt{p, from, user, password, digest(sign(p.secret, "password", []byte(user.Name), user.Hash, []byte(password)))}
	if !from.waiting.TryAcquire(1) {
		return false, ErrTooManyLogins
	}
	defer from.waiting.Release(1)
	if !p.waiting.TryAcquire(1) {
		return false, ErrTooManyLogins
	}
	defer p.waiting.Release(1)
	// To repeat a wrong password is no guess. Clients that still have the old one must not
	// fill the queue of one beside them that has the new: see TestOldPasswordsKeepNoOneOut.
	if a.knownWrong() {
		return false, wait.Sleep(ctx, firstPenalty)
	}
	fresh := &loginQueue{turn: semaphore.NewWeighted(1), penalty: wait.Backoff{First: firstPenalty, Longest: longestPenalty}}
	return getOrAdd(p.queues, digest(sign(p.secret, "queue", []byte(host), []byte(user.Name))), fresh).try(ctx, a)
}

func (q *loginQueue) try(ctx context.Context, a attempt) (fits bool, _ error) {
	ahead := q.length.Add(1) - 1
	defer q.length.Add(-1)
	if q.suspect.Load() && ahead >= maxGuesses {
		return false, ErrTooManyLogins
	}
	if err := q.turn.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer q.turn.Release(1)
	if a.knownWrong() {
		return false, nil
	}
	if err := wait.Sleep(ctx, time.Until(q.notBefore)); err != nil {
		return false, err
	}
	if time.Since(q.notBefore) > forgiveAfter {
		q.penalty.Reset()
	}
	// A try that is given up counts as wrong, since its having to wait for a hash has told the guesser as much.
	fits, err := a.fits(ctx)
	q.suspect.Store(!fits)
	if !fits {
		q.notBefore = time.Now().Add(q.penalty.Next())
	}
	return fits, err
}

func (a attempt) knownWrong() bool {
	fits, known := a.verdicts.Get(a.digest)
	return known && !fits
}

func (a attempt) fits(ctx context.Context) (bool, error) {
	if fits, known := a.verdicts.Get(a.digest); known {
		return fits, nil
	}
	for _, turn := range []*semaphore.Weighted{a.from.hashing, a.hashing} {
		if err := turn.Acquire(ctx, 1); err != nil {
			return false, err
		}
		defer turn.Release(1)
	}
	hash := a.user.Hash
	if len(hash) == 0 {
		hash = []byte(decoy)
	}
	fits := bcrypt.CompareHashAndPassword(hash, []byte(a.password)) == nil && len(a.user.Hash) > 0
	a.verdicts.Add(a.digest, fits)
	return fits, nil
}
