package accounts

import (
	"bytes"
	"errors"
	"slices"

	"github.com/picketdb/picket/internal/base/keyspace"
)

// The reasons for which a change is refused. Each has its counterpart in etcd.
var (
	ErrEmptyUser            = errors.New("a user needs a name")
	ErrEmptyRole            = errors.New("a role needs a name")
	ErrUserExists           = errors.New("the user exists already")
	ErrRoleExists           = errors.New("the role exists already")
	ErrNoSuchUser           = errors.New("no such user")
	ErrNoSuchRole           = errors.New("no such role")
	ErrRoleNotGranted       = errors.New("the user does not have the role")
	ErrPermissionNotGranted = errors.New("the role does not have the permission")
	ErrNoRootUser           = errors.New("logins need a user named root")
	ErrNoRootRole           = errors.New("logins need the user root to have the role root")
	ErrKeepRoot             = errors.New("while logins are enabled, the user root must stay, and keep the role root")
	ErrEmptyRange           = errors.New("the permission is for no key")
)

// Enable has clients log in.
func (s *Set) Enable() error {
	root, err := s.User(Root)
	switch {
	case err != nil:
		return ErrNoRootUser
	case !slices.Contains(root.Roles, Root):
		return ErrNoRootRole
	}
	s.Enabled = true // etcd does not count this change
	return nil
}

// Disable lets every client do everything.
func (s *Set) Disable() error {
	if s.Enabled {
		s.Enabled = false
		s.Revision++
	}
	return nil
}

// AddUser adds one who has no role.
func (s *Set) AddUser(name string, hash []byte, noPassword bool) error {
	i, found := s.userIndex(name)
	switch {
	case name == "":
		return ErrEmptyUser
	case found:
		return ErrUserExists
	}
	s.Users = slices.Insert(s.Users, i, User{Name: name, NoPassword: noPassword})
	return s.SetPassword(name, hash)
}

// DeleteUser ends the user's logins too.
func (s *Set) DeleteUser(name string) error {
	i, found := s.userIndex(name)
	switch {
	case s.Enabled && name == Root:
		return ErrKeepRoot
	case !found:
		return ErrNoSuchUser
	}
	s.Users = slices.Delete(s.Users, i, i+1)
	s.Revision++
	return nil
}

// SetPassword ends the logins that were made with the old one.
func (s *Set) SetPassword(name string, hash []byte) error {
	user, err := s.User(name)
	if err != nil {
		return err
	}
	if !user.NoPassword {
		user.Hash = hash
	}
	s.Revision++
	return nil
}

// GrantRole gives a user a role. Root can be given without having been added.
func (s *Set) GrantRole(name, role string) error {
	user, err := s.User(name)
	if err != nil {
		return err
	}
	if _, err := s.Role(role); err != nil && role != Root {
		return err
	}
	if i, found := slices.BinarySearch(user.Roles, role); !found {
		user.Roles = slices.Insert(user.Roles, i, role)
		s.Revision++
	}
	return nil
}

// RevokeRole takes a role from a user.
func (s *Set) RevokeRole(name, role string) error {
	if s.Enabled && name == Root && role == Root {
		return ErrKeepRoot
	}
	user, err := s.User(name)
	if err != nil {
		return err
	}
	i, found := slices.BinarySearch(user.Roles, role)
	if !found {
		return ErrRoleNotGranted
	}
	user.Roles = slices.Delete(user.Roles, i, i+1)
	s.Revision++
	return nil
}

// AddRole adds one that allows nothing.
func (s *Set) AddRole(name string) error {
	i, found := s.roleIndex(name)
	switch {
	case name == "":
		return ErrEmptyRole
	case found:
		return ErrRoleExists
	}
	s.Roles = slices.Insert(s.Roles, i, Role{Name: name})
	s.Revision++
	return nil
}

// DeleteRole takes it from its users too.
func (s *Set) DeleteRole(name string) error {
	i, found := s.roleIndex(name)
	switch {
	case s.Enabled && name == Root:
		return ErrKeepRoot
	case !found:
		return ErrNoSuchRole
	}
	s.Roles = slices.Delete(s.Roles, i, i+1)
	for i := range s.Users {
		s.Users[i].Roles = slices.DeleteFunc(s.Users[i].Roles, func(role string) bool { return role == name })
	}
	s.Revision++
	return nil
}

func (p Permission) sameRange(other Permission) bool {
	return bytes.Equal(p.Key, other.Key) && bytes.Equal(p.End, other.End)
}

// Grant gives a role a permission, in place of any for the same range.
func (s *Set) Grant(name string, p Permission) error {
	if len(p.Key) == 0 || keyspace.Range(p.Key, p.End).Empty() {
		return ErrEmptyRange
	}
	role, err := s.Role(name)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(role.Permissions, p.sameRange); i >= 0 {
		// A role that came from etcd may have the range several times.
		rest := slices.DeleteFunc(role.Permissions[i+1:], p.sameRange)
		role.Permissions = slices.Concat(role.Permissions[:i], []Permission{p}, rest)
	} else {
		role.Permissions = append(role.Permissions, p)
		slices.SortStableFunc(role.Permissions, func(a, b Permission) int { return bytes.Compare(a.Key, b.Key) })
	}
	s.Revision++
	return nil
}

// Revoke takes from a role its permission for just that range.
func (s *Set) Revoke(name string, key, end []byte) error {
	role, err := s.Role(name)
	if err != nil {
		return err
	}
	revoked := Permission{Key: key, End: end}
	if !slices.ContainsFunc(role.Permissions, revoked.sameRange) {
		return ErrPermissionNotGranted
	}
	role.Permissions = slices.DeleteFunc(role.Permissions, revoked.sameRange)
	s.Revision++
	return nil
}
