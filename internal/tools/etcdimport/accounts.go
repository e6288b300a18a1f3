package etcdimport

import (
	"context"
	"errors"
	"fmt"
	"io"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/tools/etcdfile"
)

// A stamp changes whenever etcd's accounts do. The zero stamp is of an etcd that gives none, as 3.4 does not.
type stamp struct {
	known, enabled bool
	revision       uint64
}

// An accountCopy is etcd's accounts as they were last fetched. Only a whole snapshot has the passwords' hashes,
// so it takes one only if there are accounts, and again only if they have changed.
type accountCopy struct {
	source *Source
	set    accounts.Set
	stamp  stamp
	// leftOut is set while etcd refuses to give them.
	leftOut bool
}

func isRefusal(err error) bool {
	return says(err, rpctypes.ErrGRPCPermissionDenied) || status.Code(err) == codes.Unimplemented
}

func (s *Source) accountStamp(ctx context.Context) (stamp, error) {
	response, err := pb.NewAuthClient(s.conn).AuthStatus(ctx, new(pb.AuthStatusRequest))
	if isRefusal(err) {
		return stamp{}, nil
	}
	return stamp{true, response.GetEnabled(), response.GetAuthRevision()}, err
}

// refreshIfChanged is refresh, but leaves the copy as it is if there is no stamp to go by.
func (c *accountCopy) refreshIfChanged(ctx context.Context) error {
	if !c.stamp.known {
		return nil
	}
	return c.refresh(ctx)
}

// refresh brings the copy up to date.
func (c *accountCopy) refresh(ctx context.Context) error {
	// The stamp comes first, so that a change during the fetch shows in the next.
	now, err := c.source.accountStamp(ctx)
	if err != nil || now.known && now == c.stamp {
		return err
	}
	set, err := c.source.accounts(ctx)
	refused := isRefusal(err)
	if err != nil && !refused {
		return fmt.Errorf("fetching etcd's users and roles: %w", err)
	}
	if refused && !c.leftOut {
		c.source.conn.warn(fmt.Sprintf("etcd's users and roles are not copied (%s), so the database will not ask for their logins; "+
			"to copy them, --etcd-user must have the role root", status.Convert(err).Message()))
	}
	c.set, c.stamp, c.leftOut = set, now, refused
	return nil
}

func (s *Source) accounts(ctx context.Context) (set accounts.Set, _ error) {
	client := pb.NewAuthClient(s.conn)
	users, err := client.UserList(ctx, new(pb.AuthUserListRequest))
	if status.Code(err) == codes.Unimplemented {
		return set, nil // a server that has no accounts at all
	} else if err != nil {
		return set, err
	}
	roles, err := client.RoleList(ctx, new(pb.AuthRoleListRequest))
	if err != nil || len(users.GetUsers())+len(roles.GetRoles()) == 0 {
		return set, err
	}
	err = s.conn.retry(ctx, func() (err error) {
		set, err = s.accountsOfSnapshot(ctx)
		return err
	})
	return set, err
}

func (s *Source) accountsOfSnapshot(ctx context.Context) (_ accounts.Set, err error) {
	saved, err := s.scratch()
	if err != nil {
		return accounts.Set{}, err
	}
	defer func() {
		// Joined to nil, an error of gRPC's would no longer give its own message.
		if failure := saved.Close(); err == nil {
			err = failure
		}
	}()
	size, err := s.download(ctx, saved)
	if err != nil {
		return accounts.Set{}, err
	}
	file, err := etcdfile.Open(ctx, saved, size)
	if err != nil {
		return accounts.Set{}, err
	}
	return file.Accounts(ctx)
}

func (s *Source) download(ctx context.Context, to io.Writer) (size int64, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pb.NewMaintenanceClient(s.conn).Snapshot(ctx, new(pb.SnapshotRequest))
	if err != nil {
		return 0, err
	}
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return size, nil
		} else if err != nil {
			return 0, err
		}
		if _, err := to.Write(part.GetBlob()); err != nil {
			return 0, err
		}
		size += int64(len(part.GetBlob()))
	}
}
