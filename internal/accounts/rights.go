package accounts

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// Rights are what one client may do. They never change. The zero Rights allow nothing.
type Rights struct {
	// User is empty while logins are not enabled.
	User string
	// Root is set for a user with that role, and for everyone while logins are not enabled.
	Root bool
	// Reads and Writes are of stored keys. Spans that adjoin are one.
	Reads, Writes span.Set
}

// Unlimited returns the rights of every client while logins are not enabled.
func Unlimited() Rights { return Rights{Root: true, Reads: span.Set{{}}, Writes: span.Set{{}}} }

// RightsOf returns a user's rights. A certificate may have a name that is no user's, which allows no key.
func (s *Set) RightsOf(name string) Rights {
	rights := Rights{User: name}
	user, err := s.User(name)
	if err != nil {
		return rights
	}
	if slices.Contains(user.Roles, Root) {
		rights = Unlimited()
		rights.User = name
		return rights
	}
	var reads, writes []span.Span
	for _, name := range user.Roles {
		role, err := s.Role(name)
		if err != nil {
			continue
		}
		for _, p := range role.Permissions {
			if p.Read {
				reads = append(reads, keyspace.Range(p.Key, p.End))
			}
			if p.Write {
				writes = append(writes, keyspace.Range(p.Key, p.End))
			}
		}
	}
	rights.Reads, rights.Writes = union(reads), union(writes)
	return rights
}

// union also gives whoever has all of the users' keys those that Picket keeps beside them: leases, stages and named spaces.
// No permission can name one of those, and any of them may reveal or change any key.
func union(spans []span.Span) (joined span.Set) {
	for _, s := range span.NewSet(spans...) {
		if last := len(joined) - 1; last >= 0 && bytes.Equal(joined[last].End, s.Start) {
			joined[last].End = s.End
		} else {
			joined = append(joined, s)
		}
	}
	if covers(joined, keyspace.Span(span.Span{})) {
		return span.Set{{}}
	}
	return joined
}

// covers judges a span that is empty by its start, as etcd does.
func covers(set span.Set, keys span.Span) bool {
	holder, found := set.Holding(keys.Start)
	return found && (keys.Empty() || holder.Covers(keys))
}

func touches(a, b span.Span) bool { return !a.Intersect(b).Empty() }

// The accounts' own keys. Nobody may read a hash as a key, and only root may use the others.
var (
	hashKeys    = spanOf(hashPart)
	accountKeys = keyspace.AllAccounts()
)

// CheckRead returns a kv.ErrDenied unless all of a span of stored keys may be read.
func (r Rights) CheckRead(keys span.Span) error {
	if touches(keys, hashKeys) {
		return fmt.Errorf("%w: passwords' hashes cannot be read as keys", kv.ErrDenied)
	}
	return r.check(r.Reads, keys, "read")
}

// CheckWrite returns a kv.ErrDenied unless all of a span of stored keys may be written.
func (r Rights) CheckWrite(keys span.Span) error { return r.check(r.Writes, keys, "write") }

func (r Rights) check(allowed span.Set, keys span.Span, verb string) error {
	switch {
	case r.Root:
		return nil
	case touches(keys, accountKeys):
		return r.CheckRoot()
	case covers(allowed, keys):
		return nil
	case !keyspace.IsUser(keys.Start):
		return fmt.Errorf("%w: that needs permission to %s every key, which user %q lacks", kv.ErrDenied, verb, r.User)
	case keys.IsPoint():
		return fmt.Errorf("%w: user %q may not %s the key %.60q", kv.ErrDenied, r.User, verb, keyspace.User(keys.Start))
	}
	return fmt.Errorf("%w: user %q may not %s all of the range from %.60q", kv.ErrDenied, r.User, verb, keyspace.User(keys.Start))
}

// CheckRoot returns a kv.ErrDenied unless the client has the role root.
func (r Rights) CheckRoot() error {
	if r.Root {
		return nil
	}
	return fmt.Errorf("%w: that needs the role root, which user %q lacks", kv.ErrDenied, r.User)
}
