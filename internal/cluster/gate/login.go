package gate

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/crypto/bcrypt"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/kv"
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
