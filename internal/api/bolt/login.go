package bolt

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/buildinfo"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/cluster/rpc"
	"github.com/picketdb/picket/internal/cypher/value"
	"github.com/picketdb/picket/internal/node"
)

// The Java driver refuses a server whose agent starts in any other way. The number is of a release that speaks Bolt 5.4.
const agentPrefix = "Neo4j/5.13.0"

// uncheckedToken stands for a password that was given while logins were not enabled. It is no valid token, so once
// they are, the driver logs in again. With none, the connection would go on as the user of its certificate.
const uncheckedToken = "unchecked"

// A client is the database as one login may use it. Its DBs hold nothing, and need no Close.
type client struct {
	local *rpc.Local
	// A transaction of readOnly keeps no record of what it has read.
	db, readOnly *picket.DB
}

func newClient(ctx context.Context, local *rpc.Local) (*client, error) {
	here := func(c *node.Config) { c.Local = local }
	db, err := picket.Dial(ctx, "", here)
	if err != nil {
		return nil, err
	}
	readOnly, err := picket.Dial(ctx, "", here, picket.ReadOnly())
	return &client{local: local, db: db, readOnly: readOnly}, err
}

func (s *session) hello(r request) (value.Map, error) {
	s.greeted = true
	summary := value.Map{
		"server":        value.String(fmt.Sprintf("%s Picket/%s", agentPrefix, buildinfo.Version())),
		"connection_id": value.String(fmt.Sprint("bolt-", s.door.accepted.Add(1))),
	}
	if s.minor < logonMinor {
		return summary, s.logOn(r.mapAt(0))
	}
	return summary, nil
}

func (s *session) logOn(auth value.Map) error {
	ctx, cancel := context.WithDeadline(s.ctx, s.loginBy)
	defer cancel()
	c, err := s.admit(ctx, auth)
	switch {
	case err == nil:
		s.client = c
		s.in.loggedIn.Store(true)
		return nil
	case errors.Is(err, picket.ErrDenied):
		return refusal(codeUnauthorized, "%v", err)
	case errors.Is(err, gate.ErrTooManyLogins):
		return refusal(codeTooManyLogins, "%v", err)
	}
	if _, refused := errors.AsType[*failure](err); refused {
		return err
	}
	return refusal(codeUnavailable, "the login could not be checked: %v", err)
}

func (s *session) admit(ctx context.Context, auth value.Map) (*client, error) {
	member := s.door.member
	member.AwaitStart(ctx)
	if err := member.Ready(); err != nil {
		return nil, err
	}
	token, err := s.tokenFor(ctx, auth)
	if err != nil {
		return nil, err
	}
	local := member.Local(gate.CallerFrom(s.origin, token))
	if err := local.Check(ctx); err != nil {
		return nil, err
	}
	return newClient(ctx, local)
}

// tokenFor returns none for a client that names no user. That one goes by its certificate, if it has shown any.
func (s *session) tokenFor(ctx context.Context, auth value.Map) (string, error) {
	var scheme, name, password value.String
	if err := errors.Join(entry(auth, "scheme", &scheme), entry(auth, "principal", &name), entry(auth, "credentials", &password)); err != nil {
		return "", err
	}
	switch {
	case scheme == "", scheme == "none", scheme == "basic" && name == "":
		return "", nil
	case scheme != "basic":
		return "", refusal(codeUnauthorized, "the scheme %.40q is not supported: log in with a name and a password, or with a certificate", scheme)
	}
	token, err := s.door.member.Gate.Login(ctx, gate.CallerFrom(s.origin, ""), string(name), string(password))
	if errors.Is(err, gate.ErrNotEnabled) {
		return uncheckedToken, nil
	}
	return token, err
}

func (s *session) logOff() {
	s.client = nil
	s.in.loggedIn.Store(false)
	s.loginBy = time.Now().Add(loginTime)
}

// check returns nil if the client may start new work.
func (s *session) check(ctx context.Context) error {
	if err := context.Cause(s.door.open); err != nil {
		return err
	}
	return s.client.local.Check(ctx)
}
