// Package accounts is etcd's users and roles: how they are stored, how they change, and what they allow.
//
// It knows nothing of who is asking, or of keeping nodes up to date. That is package gate's part.
package accounts

import (
	"slices"
	"strings"
)

// Root is the name of the user that logins cannot be enabled without, and of the role that allows everything.
const Root = "root"

// A Set is all of a database's accounts.
type Set struct {
	// Enabled is set while clients must log in.
	Enabled bool
	// Revision counts the changes as etcd does, from 1.
	Revision uint64
	// Users and Roles are in the order of their names.
	Users []User
	Roles []Role
}

// A User is someone who may log in, by a password or by a certificate that has the name.
type User struct {
	Name string `json:"-"`
	// Hash is bcrypt's, of the password. With none, no password fits.
	Hash []byte `json:"-"`
	// NoPassword keeps the user from ever getting one.
	NoPassword bool `json:"no_password,omitzero"`
	// Roles are in order.
	Roles []string `json:"roles,omitempty"`
}

// A Role is permissions under a name.
type Role struct {
	Name        string       `json:"-"`
	Permissions []Permission `json:"permissions,omitempty"`
}

// A Permission is for a range of users' keys, in the form that keyspace.Range reads.
type Permission struct {
	Key   []byte `json:"key"`
	End   []byte `json:"end,omitempty"`
	Read  bool   `json:"read,omitzero"`
	Write bool   `json:"write,omitzero"`
}

func (s *Set) userIndex(name string) (int, bool) {
	return slices.BinarySearchFunc(s.Users, name, func(u User, name string) int { return strings.Compare(u.Name, name) })
}

func (s *Set) roleIndex(name string) (int, bool) {
	return slices.BinarySearchFunc(s.Roles, name, func(r Role, name string) int { return strings.Compare(r.Name, name) })
}

// User returns the set's own, or ErrNoSuchUser.
func (s *Set) User(name string) (*User, error) {
	i, found := s.userIndex(name)
	if !found {
		return nil, ErrNoSuchUser
	}
	return &s.Users[i], nil
}

// Role returns the set's own, or ErrNoSuchRole.
func (s *Set) Role(name string) (*Role, error) {
	i, found := s.roleIndex(name)
	if !found {
		return nil, ErrNoSuchRole
	}
	return &s.Roles[i], nil
}
