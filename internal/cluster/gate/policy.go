package gate

import (
	"fmt"
	"sync"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/transport/peer"
)

// ErrLocalOnly refuses a client of a node that has nothing but logins to keep strangers out.
var ErrLocalOnly = fmt.Errorf("%w: until logins are enabled, this node admits only clients on its own machine", kv.ErrDenied)

// A Caller is what a client has shown of itself.
type Caller struct {
	// Token comes before CommonName, if there are both.
	Token, CommonName string
	// Host is its IP address, and Remote is set if that is another machine's.
	Host   string
	Remote bool
	// Admitted is set for a call that has been let in with this token. Its running out does not end the call.
	Admitted bool
}

// CallerFrom describes a client at the other end of a connection. With a nil origin, it is in this process.
func CallerFrom(origin *peer.Origin, token string) Caller {
	if origin == nil {
		return Caller{Token: token}
	}
	return Caller{Token: token, CommonName: origin.CommonName, Host: origin.Host(), Remote: !origin.OnThisMachine()}
}

// A Policy is the accounts at one moment. It never changes, and nor may its Set.
type Policy struct {
	accounts.Set
	gate *Gate
	// version is the revision of its last change, and readAt that of the snapshot which it came from.
	version, readAt hlc.Timestamp
	rights          sync.Map // accounts.Rights, by the name of a user
}

// Admit returns what a caller may do, or a kv.ErrDenied if it has no valid login.
func (p *Policy) Admit(caller Caller) (accounts.Rights, error) {
	switch {
	case !p.Enabled && caller.Remote && p.gate.config.LocalUntilEnabled:
		return accounts.Rights{}, ErrLocalOnly
	case !p.Enabled:
		return accounts.Unlimited(), nil
	case caller.Token != "":
		name, err := p.gate.tokens.verify(&p.Set, caller)
		if err != nil {
			return accounts.Rights{}, err
		}
		return p.rightsOf(name), nil
	case caller.CommonName != "":
		return p.rightsOf(caller.CommonName), nil
	}
	return accounts.Rights{}, kv.ErrNoLogin
}

func (p *Policy) rightsOf(name string) accounts.Rights {
	if rights, ok := p.rights.Load(name); ok {
		return rights.(accounts.Rights)
	}
	rights := p.RightsOf(name)
	if _, err := p.User(name); err == nil {
		p.rights.Store(name, rights)
	}
	return rights
}
