package sim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/cluster/gate"
)

// RootPassword is that of the user root, once EnableLogins has made one.
const RootPassword = "sesame"

// asRoot has the certificate of that user.
var asRoot = gate.Caller{CommonName: accounts.Root}

// ChangeAccounts edits the users and roles through a machine's node, as root.
func (m *Machine) ChangeAccounts(ctx context.Context, edit func(*accounts.Set) error) error {
	return m.within(ctx, func(ctx context.Context, p *process) error { return p.member.Load().Gate.Change(ctx, asRoot, edit) })
}

// AddUser adds one who has a role of the same name, with a hash that is quick to check.
func AddUser(set *accounts.Set, name, password string) error {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	return errors.Join(err, set.AddUser(name, hash, false), set.AddRole(name), set.GrantRole(name, name))
}

// EnableLogins is an edit that does so, unless it has been done.
func EnableLogins(set *accounts.Set) error {
	if set.Enabled {
		return nil
	}
	return errors.Join(AddUser(set, accounts.Root, RootPassword), set.Enable())
}

// A warden enables logins, and keeps changing a role. After each change that has returned, no node may go by older accounts.
type warden struct {
	// settled is the accounts' revision after the last of those.
	settled atomic.Uint64
	changes atomic.Int64

	mu    sync.Mutex
	stale error
}

func (s *simulation) startWarden(ctx context.Context, group *sync.WaitGroup) {
	changing := s.dice.fork()
	group.Go(func() {
		for wait.Sleep(ctx, changing.between(0, 2*time.Second)) == nil {
			s.changeRole(ctx, oneOf(changing, s.Machines...))
		}
	})
	for _, m := range s.Machines {
		probing := s.dice.fork()
		group.Go(func() {
			for wait.Sleep(ctx, probing.between(0, 200*time.Millisecond)) == nil {
				s.probePolicy(ctx, m)
			}
		})
	}
}

func (s *simulation) changeRole(ctx context.Context, m *Machine) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var revision uint64
	err := m.ChangeAccounts(ctx, func(set *accounts.Set) error {
		err := errors.Join(EnableLogins(set), set.Grant(accounts.Root, accounts.Permission{Key: []byte("a"), Read: true}))
		revision = set.Revision
		return err
	})
	s.history.note("the change of the accounts to revision %d at %s ends with: %v", revision, m.Name, err)
	if err == nil {
		s.warden.settled.Store(revision)
		s.warden.changes.Add(1)
	}
}

func (s *simulation) probePolicy(ctx context.Context, m *Machine) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = m.within(ctx, func(ctx context.Context, p *process) error { // a node may fail to answer, but not answer wrongly
		settled := s.warden.settled.Load()
		policy, err := p.member.Load().Gate.Current(ctx)
		// With bad clocks, a read may miss a commit that has returned.
		if err == nil && policy.Revision < settled && !s.BadClocks && p.life.Err() == nil {
			s.warden.mu.Lock()
			defer s.warden.mu.Unlock()
			s.warden.stale = fmt.Errorf("P5: %s went by revision %d of the accounts, after the change to %d had returned", m.Name, policy.Revision, settled)
		}
		return err
	})
}
