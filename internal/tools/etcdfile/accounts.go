package etcdfile

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"go.etcd.io/etcd/api/v3/authpb"
	"google.golang.org/protobuf/proto"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/keyspace"
)

func writeAccounts(out *builder, set accounts.Set) error {
	for _, user := range set.Users {
		stored := &authpb.User{Name: []byte(user.Name), Password: user.Hash, Roles: user.Roles, Options: &authpb.UserAddOptions{NoPassword: user.NoPassword}}
		if err := out.putMessage(userBucket, stored.GetName(), stored); err != nil {
			return err
		}
	}
	for _, role := range set.Roles {
		if err := out.putMessage(roleBucket, []byte(role.Name), fromRole(role)); err != nil {
			return err
		}
	}
	enabled := []byte{0}
	if set.Enabled {
		enabled[0] = 1
	}
	return errors.Join(
		out.put(authBucket, []byte(authEnabledKey), enabled),
		out.put(authBucket, []byte(authRevisionKey), keyspace.Number(int64(set.Revision))),
	)
}

func fromRole(role accounts.Role) *authpb.Role {
	stored := &authpb.Role{Name: []byte(role.Name)}
	for _, p := range role.Permissions {
		permission := &authpb.Permission{Key: p.Key, RangeEnd: p.End}
		switch {
		case p.Read && p.Write:
			permission.PermType = authpb.Permission_READWRITE
		case p.Write:
			permission.PermType = authpb.Permission_WRITE
		case p.Read:
			permission.PermType = authpb.Permission_READ
		default:
			continue // it allows nothing, and etcd has no word for that
		}
		stored.KeyPermission = append(stored.KeyPermission, permission)
	}
	return stored
}

func toRole(stored *authpb.Role) accounts.Role {
	role := accounts.Role{Name: string(stored.GetName())}
	for _, p := range stored.GetKeyPermission() {
		both := p.GetPermType() == authpb.Permission_READWRITE
		role.Permissions = append(role.Permissions, accounts.Permission{
			Key: p.GetKey(), End: p.GetRangeEnd(),
			Read: both || p.GetPermType() == authpb.Permission_READ, Write: both || p.GetPermType() == authpb.Permission_WRITE,
		})
	}
	return role
}

func toUser(stored *authpb.User) accounts.User {
	return accounts.User{
		Name: string(stored.GetName()), Hash: stored.GetPassword(), NoPassword: stored.GetOptions().GetNoPassword(),
		Roles: slices.Sorted(slices.Values(stored.GetRoles())),
	}
}

// Accounts returns the file's users and roles.
func (f *File) Accounts(ctx context.Context) (set accounts.Set, _ error) {
	err := errors.Join(
		f.walk(ctx, authBucket, func(e element) error {
			switch key := string(e.key); {
			case key == authEnabledKey && len(e.value) == 1 && e.value[0] <= 1:
				set.Enabled = e.value[0] == 1
			case key == authRevisionKey && len(e.value) == 8:
				set.Revision = uint64(keyspace.LastNumber(e.value))
			default:
				return damaged("%.40q is no setting of logins", e.key)
			}
			return nil
		}),
		f.walk(ctx, userBucket, func(e element) error {
			user := new(authpb.User)
			err := decodeNamed(e, user)
			set.Users = append(set.Users, toUser(user))
			return err
		}),
		f.walk(ctx, roleBucket, func(e element) error {
			role := new(authpb.Role)
			err := decodeNamed(e, role)
			set.Roles = append(set.Roles, toRole(role))
			return err
		}),
	)
	if err != nil || !set.Enabled {
		return set, err
	}
	// Without root, no one could ever change the accounts again.
	if err := set.Enable(); err != nil {
		return set, damaged("%v", err)
	}
	return set, nil
}

type namedMessage interface {
	proto.Message
	GetName() []byte
}

func decodeNamed(e element, into namedMessage) error {
	if proto.Unmarshal(e.value, into) != nil || !bytes.Equal(into.GetName(), e.key) {
		return damaged("the user or role %.60q cannot be read", e.key)
	}
	return nil
}
