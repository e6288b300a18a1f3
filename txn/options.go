package txn

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/picketdb/picket/txn/internal/ledger"
)

// A participant's name and an ID together fit the 199 bytes that PostgreSQL allows a prepared transaction.
const (
	maxParticipantName = 48
	maxCoordinatorName = 64
)

type settings struct {
	timeout, retention time.Duration
	logger             *slog.Logger
	needs              map[string]Tier
	observer           bool
}

// An Option changes how Open assembles a domain. None is needed.
type Option func(*settings)

// WithTimeout sets how long a stage waits for its decision before the domain has the log
// abort it. It also bounds each call to the log, and each confirm. The default is 30 seconds.
func WithTimeout(d time.Duration) Option { return func(s *settings) { s.timeout = d } }

// WithRetention sets how long [Domain.Resolve] can tell an outcome, from when the transaction
// began. One that runs longer may be rolled back. The default is ten minutes, and it cannot be below the timeout.
// A commit is kept beyond that until every participant has it.
func WithRetention(d time.Duration) Option { return func(s *settings) { s.retention = d } }

// WithLogger sets the logger that hears of recovery. By default nothing is logged.
func WithLogger(logger *slog.Logger) Option { return func(s *settings) { s.logger = logger } }

// Needs declares that a participant needs a higher tier than it says, as a PostgreSQL with failover may.
func Needs(participant string, tier Tier) Option {
	return func(s *settings) { s.needs[participant] = tier }
}

// Observer opens a domain only for [Domain.InDoubt] and [Domain.Resolve], as an operator would.
// It creates no log, fences no coordinator, and recovers nothing by itself.
func Observer() Option { return func(s *settings) { s.observer = true } }

func newSettings(options []Option) (settings, error) {
	s := settings{timeout: 30 * time.Second, retention: 10 * time.Minute, needs: map[string]Tier{}}
	for _, option := range options {
		option(&s)
	}
	if s.logger == nil {
		s.logger = slog.New(slog.DiscardHandler)
	}
	if s.timeout < 10*time.Millisecond || s.retention < s.timeout {
		return s, fmt.Errorf("the timeout is %v and the retention %v: the timeout must be at least 10ms, and the retention no shorter", s.timeout, s.retention)
	}
	return s, nil
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

func checkName(kind, name string, limit int) error {
	if len(name) > limit || !namePattern.MatchString(name) {
		return fmt.Errorf("the %s name %.80q must be 1 to %d letters, digits, dots, dashes and underscores", kind, name, limit)
	}
	return nil
}

// A roster is a domain's participants by name.
type roster struct {
	// direct are those that work is staged on. leaves hold the stages: in place of a domain, they have its participants.
	direct, leaves map[string]Participant
}

func leavesOf(p Participant) map[string]Participant {
	if inner, ok := p.(*subdomain); ok {
		return inner.leaves
	}
	return map[string]Participant{p.Name(): p}
}

func newRoster(participants []Participant) (roster, error) {
	r := roster{map[string]Participant{}, map[string]Participant{}}
	for _, p := range participants {
		if p == nil {
			return r, errors.New("a participant is nil")
		} else if err := checkName("participant", p.Name(), maxParticipantName); err != nil {
			return r, err
		} else if r.direct[p.Name()] != nil {
			return r, fmt.Errorf("two participants are named %q", p.Name())
		}
		r.direct[p.Name()] = p
		for name, leaf := range leavesOf(p) {
			if r.leaves[name] != nil {
				return r, fmt.Errorf("two participants are named %q, counting those of inner domains", name)
			}
			r.leaves[name] = leaf
		}
	}
	for name, p := range r.direct {
		if _, inner := p.(*subdomain); inner && r.leaves[name] != nil {
			return r, fmt.Errorf("an inner domain and a participant are both named %q", name)
		}
	}
	if len(r.leaves) > ledger.MaxParticipants {
		return r, fmt.Errorf("there are %d participants, and the limit is %d", len(r.leaves), ledger.MaxParticipants)
	}
	return r, nil
}

func (r roster) names() []string { return slices.Sorted(maps.Keys(r.leaves)) }

// demand returns the most demanding participant, and its tier.
func (r roster) demand(needs map[string]Tier) (name string, tier Tier, err error) {
	tier = Memory
	for name := range needs {
		if r.direct[name] == nil {
			return "", 0, fmt.Errorf("a tier is declared for %q, which is not a participant", name)
		}
	}
	for _, candidate := range slices.Sorted(maps.Keys(r.direct)) {
		own := r.direct[candidate].Tier()
		if own < Memory {
			return "", 0, fmt.Errorf("participant %q has no tier", candidate)
		} else if need := max(own, needs[candidate]); need > tier {
			name, tier = candidate, need
		}
	}
	return name, tier, nil
}
