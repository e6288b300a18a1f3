package etcdapi

import (
	"context"
	"encoding/base64"
	"errors"
	"path"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/crypto/bcrypt"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/kv"
)

// accountErrors are the refusals that etcd's clients know, by Picket's. An error that is several of them gets the first.
var accountErrors = []struct{ own, etcd error }{
	{gate.ErrNoPassword, status.Error(codes.Unknown, "auth: authentication failed, password was given for no password user")},
	{kv.ErrBadLogin, rpctypes.ErrGRPCAuthFailed},
	{kv.ErrBadToken, rpctypes.ErrGRPCInvalidAuthToken},
	{kv.ErrNoLogin, rpctypes.ErrGRPCUserEmpty},
	{gate.ErrLocalOnly, status.Error(codes.PermissionDenied, "picket: "+gate.ErrLocalOnly.Error())},
	{kv.ErrDenied, rpctypes.ErrGRPCPermissionDenied},
	{gate.ErrNotEnabled, rpctypes.ErrGRPCAuthNotEnabled},
	{gate.ErrTooManyLogins, rpctypes.ErrGRPCRequestTooManyRequests},
	{accounts.ErrEmptyUser, rpctypes.ErrGRPCUserEmpty},
	{accounts.ErrEmptyRole, rpctypes.ErrGRPCRoleEmpty},
	{accounts.ErrUserExists, rpctypes.ErrGRPCUserAlreadyExist},
	{accounts.ErrRoleExists, rpctypes.ErrGRPCRoleAlreadyExist},
	{accounts.ErrNoSuchUser, rpctypes.ErrGRPCUserNotFound},
	{accounts.ErrNoSuchRole, rpctypes.ErrGRPCRoleNotFound},
	{accounts.ErrRoleNotGranted, rpctypes.ErrGRPCRoleNotGranted},
	{accounts.ErrPermissionNotGranted, rpctypes.ErrGRPCPermissionNotGranted},
	{accounts.ErrNoRootUser, rpctypes.ErrGRPCRootUserNotExist},
	{accounts.ErrNoRootRole, rpctypes.ErrGRPCRootRoleNotExist},
	{accounts.ErrKeepRoot, rpctypes.ErrGRPCInvalidAuthMgmt},
	{accounts.ErrEmptyRange, rpctypes.ErrGRPCInvalidAuthMgmt},
}

// toAccountError returns nil for an error that is not about logins, users or roles.
func toAccountError(err error) error {
	for _, known := range accountErrors {
		if errors.Is(err, known.own) {
			return known.etcd
		}
	}
	return nil
}

// shownHeader is for a response that should not wait for a cell that is out of reach.
func (a *API) shownHeader() *pb.ResponseHeader { return a.header(hlc.Timestamp(a.shown.Load())) }

// change logs what it does, with the names of the user or the role concerned.
func (a *API) change(ctx context.Context, edit func(*accounts.Set) error, names ...string) (*pb.ResponseHeader, error) {
	caller := callerOf(ctx)
	before, err := passOf(ctx).rights(ctx)
	if err == nil {
		err = a.member.Gate.Change(ctx, caller, edit)
	}
	if err == nil || errors.Is(err, gate.ErrNotEverywhere) {
		method, _ := grpc.Method(ctx) // there is none for a call from within
		a.member.Logger.Info("the users and roles were changed", "rpc", path.Base(method), "names", names, "by", before.User, "from", caller.Host)
	}
	return a.shownHeader(), err
}

// AuthEnable implements Auth.
func (a *API) AuthEnable(ctx context.Context, _ *pb.AuthEnableRequest) (*pb.AuthEnableResponse, error) {
	header, err := a.change(ctx, (*accounts.Set).Enable)
	return &pb.AuthEnableResponse{Header: header}, err
}

// AuthDisable implements Auth.
func (a *API) AuthDisable(ctx context.Context, _ *pb.AuthDisableRequest) (*pb.AuthDisableResponse, error) {
	header, err := a.change(ctx, (*accounts.Set).Disable)
	return &pb.AuthDisableResponse{Header: header}, err
}

// AuthStatus implements Auth. It needs no login, but a token that is given must be valid.
func (a *API) AuthStatus(ctx context.Context, _ *pb.AuthStatusRequest) (*pb.AuthStatusResponse, error) {
	policy, err := a.member.Gate.Current(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := policy.Admit(callerOf(ctx)); errors.Is(err, kv.ErrBadToken) {
		return nil, err
	}
	return &pb.AuthStatusResponse{Header: a.shownHeader(), Enabled: policy.Enabled, AuthRevision: policy.Revision}, nil
}

// Authenticate implements Auth. If it answers that logins are not enabled, a client that has a password goes on without it.
func (a *API) Authenticate(ctx context.Context, r *pb.AuthenticateRequest) (*pb.AuthenticateResponse, error) {
	token, err := a.member.Gate.Login(ctx, callerOf(ctx), r.GetName(), r.GetPassword())
	return &pb.AuthenticateResponse{Header: a.shownHeader(), Token: token}, err
}

// hashOf takes a password, or else its hash in base64.
func (a *API) hashOf(ctx context.Context, password, hashed string) (hash []byte, err error) {
	if password == "" && hashed != "" {
		hash, err = base64.StdEncoding.DecodeString(hashed)
		if err == nil {
			_, err = bcrypt.Cost(hash)
		}
	} else {
		hash, err = a.member.Gate.Hash(ctx, password)
	}
	if err != nil && ctx.Err() == nil {
		return nil, status.Error(codes.InvalidArgument, "picket: the password: "+err.Error())
	}
	return hash, err
}

// UserAdd implements Auth.
func (a *API) UserAdd(ctx context.Context, r *pb.AuthUserAddRequest) (_ *pb.AuthUserAddResponse, err error) {
	var hash []byte
	noPassword := r.GetOptions().GetNoPassword()
	if !noPassword {
		if hash, err = a.hashOf(ctx, r.GetPassword(), r.GetHashedPassword()); err != nil {
			return nil, err
		}
	}
	header, err := a.change(ctx, func(s *accounts.Set) error { return s.AddUser(r.GetName(), hash, noPassword) }, r.GetName())
	return &pb.AuthUserAddResponse{Header: header}, err
}

// UserChangePassword implements Auth. As in etcd, an empty password leaves the user with none that fits.
func (a *API) UserChangePassword(ctx context.Context, r *pb.AuthUserChangePasswordRequest) (_ *pb.AuthUserChangePasswordResponse, err error) {
	var hash []byte
	if r.GetPassword() != "" || r.GetHashedPassword() != "" {
		if hash, err = a.hashOf(ctx, r.GetPassword(), r.GetHashedPassword()); err != nil {
			return nil, err
		}
	}
	header, err := a.change(ctx, func(s *accounts.Set) error { return s.SetPassword(r.GetName(), hash) }, r.GetName())
	return &pb.AuthUserChangePasswordResponse{Header: header}, err
}

// UserDelete implements Auth.
func (a *API) UserDelete(ctx context.Context, r *pb.AuthUserDeleteRequest) (*pb.AuthUserDeleteResponse, error) {
	header, err := a.change(ctx, func(s *accounts.Set) error { return s.DeleteUser(r.GetName()) }, r.GetName())
	return &pb.AuthUserDeleteResponse{Header: header}, err
}

// UserGrantRole implements Auth.
func (a *API) UserGrantRole(ctx context.Context, r *pb.AuthUserGrantRoleRequest) (*pb.AuthUserGrantRoleResponse, error) {
	header, err := a.change(ctx, func(s *accounts.Set) error { return s.GrantRole(r.GetUser(), r.GetRole()) }, r.GetUser(), r.GetRole())
	return &pb.AuthUserGrantRoleResponse{Header: header}, err
}

// UserRevokeRole implements Auth.
func (a *API) UserRevokeRole(ctx context.Context, r *pb.AuthUserRevokeRoleRequest) (*pb.AuthUserRevokeRoleResponse, error) {
	header, err := a.change(ctx, func(s *accounts.Set) error { return s.RevokeRole(r.GetName(), r.GetRole()) }, r.GetName(), r.GetRole())
	return &pb.AuthUserRevokeRoleResponse{Header: header}, err
}

// UserGet implements Auth.
func (a *API) UserGet(ctx context.Context, r *pb.AuthUserGetRequest) (*pb.AuthUserGetResponse, error) {
	policy, err := a.member.Gate.Current(ctx)
	if err != nil {
		return nil, err
	}
	user, err := policy.User(r.GetName())
	if err != nil {
		return nil, err
	}
	return &pb.AuthUserGetResponse{Header: a.shownHeader(), Roles: user.Roles}, nil
}

// UserList implements Auth.
func (a *API) UserList(ctx context.Context, _ *pb.AuthUserListRequest) (*pb.AuthUserListResponse, error) {
	policy, err := a.member.Gate.Current(ctx)
	if err != nil {
		return nil, err
	}
	response := &pb.AuthUserListResponse{Header: a.shownHeader()}
	for _, user := range policy.Users {
		response.Users = append(response.Users, user.Name)
	}
	return response, nil
}

// RoleAdd implements Auth.
func (a *API) RoleAdd(ctx context.Context, r *pb.AuthRoleAddRequest) (*pb.AuthRoleAddResponse, error) {
	header, err := a.change(ctx, func(s *accounts.Set) error { return s.AddRole(r.GetName()) }, r.GetName())
	return &pb.AuthRoleAddResponse{Header: header}, err
}

// RoleDelete implements Auth.
func (a *API) RoleDelete(ctx context.Context, r *pb.AuthRoleDeleteRequest) (*pb.AuthRoleDeleteResponse, error) {
	header, err := a.change(ctx, func(s *accounts.Set) error { return s.DeleteRole(r.GetRole()) }, r.GetRole())
	return &pb.AuthRoleDeleteResponse{Header: header}, err
}

// RoleGrantPermission implements Auth.
func (a *API) RoleGrantPermission(ctx context.Context, r *pb.AuthRoleGrantPermissionRequest) (*pb.AuthRoleGrantPermissionResponse, error) {
	kind := r.GetPerm().GetPermType()
	switch {
	case r.GetPerm() == nil:
		return nil, rpctypes.ErrGRPCPermissionNotGiven
	case !known(authpb.Permission_Type_name, kind):
		return nil, rpctypes.ErrGRPCInvalidAuthMgmt
	}
	permission := accounts.Permission{
		Key: r.GetPerm().GetKey(), End: r.GetPerm().GetRangeEnd(), Read: kind != authpb.Permission_WRITE, Write: kind != authpb.Permission_READ,
	}
	header, err := a.change(ctx, func(s *accounts.Set) error { return s.Grant(r.GetName(), permission) }, r.GetName())
	return &pb.AuthRoleGrantPermissionResponse{Header: header}, err
}

// RoleRevokePermission implements Auth.
func (a *API) RoleRevokePermission(ctx context.Context, r *pb.AuthRoleRevokePermissionRequest) (*pb.AuthRoleRevokePermissionResponse, error) {
	header, err := a.change(ctx, func(s *accounts.Set) error { return s.Revoke(r.GetRole(), r.GetKey(), r.GetRangeEnd()) }, r.GetRole())
	return &pb.AuthRoleRevokePermissionResponse{Header: header}, err
}

// RoleGet implements Auth.
func (a *API) RoleGet(ctx context.Context, r *pb.AuthRoleGetRequest) (*pb.AuthRoleGetResponse, error) {
	policy, err := a.member.Gate.Current(ctx)
	if err != nil {
		return nil, err
	}
	role, err := policy.Role(r.GetRole())
	if err != nil {
		return nil, err
	}
	permissions := role.Permissions
	if role.Name == accounts.Root {
		permissions = []accounts.Permission{{End: []byte{0}, Read: true, Write: true}}
	}
	response := &pb.AuthRoleGetResponse{Header: a.shownHeader()}
	for _, p := range permissions {
		response.Perm = append(response.Perm, toPermission(p))
	}
	return response, nil
}

func toPermission(p accounts.Permission) *authpb.Permission {
	permission := &authpb.Permission{Key: p.Key, RangeEnd: p.End, PermType: authpb.Permission_READWRITE}
	if !p.Write {
		permission.PermType = authpb.Permission_READ
	} else if !p.Read {
		permission.PermType = authpb.Permission_WRITE
	}
	return permission
}

// RoleList implements Auth.
func (a *API) RoleList(ctx context.Context, _ *pb.AuthRoleListRequest) (*pb.AuthRoleListResponse, error) {
	policy, err := a.member.Gate.Current(ctx)
	if err != nil {
		return nil, err
	}
	response := &pb.AuthRoleListResponse{Header: a.shownHeader()}
	for _, role := range policy.Roles {
		response.Roles = append(response.Roles, role.Name)
	}
	return response, nil
}
