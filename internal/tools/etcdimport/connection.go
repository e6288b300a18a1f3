package etcdimport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/wait"
)

const (
	firstPause, longestPause = 50 * time.Millisecond, time.Second
	// maxLogins is how often one call logs in. A token can end again at once, if the accounts are being changed.
	maxLogins = 5
	// forever is the patience of a follow.
	forever = time.Duration(math.MaxInt64)
)

// A connection outlasts its token, and an etcd that restarts. Its unary calls are tried again, so they must only read.
type connection struct {
	conn           grpc.ClientConnInterface
	user, password string
	// patience is how long a call goes on while etcd does not answer.
	patience time.Duration
	warn     func(string)

	mu    sync.Mutex
	token string
	// down is set from the warning that etcd does not answer until it does.
	down bool
}

// Invoke implements grpc.ClientConnInterface.
func (c *connection) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	return c.retry(ctx, func() error {
		return c.conn.Invoke(c.withToken(ctx), method, request, response, append(options, grpc.MaxCallRecvMsgSize(math.MaxInt32))...)
	})
}

// NewStream implements grpc.ClientConnInterface. The caller uses the stream within retry.
func (c *connection) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.conn.NewStream(c.withToken(ctx), desc, method, append(options, grpc.MaxCallRecvMsgSize(math.MaxInt32))...)
}

func (c *connection) withToken(ctx context.Context) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, c.token)
}

func (c *connection) logIn(ctx context.Context) error {
	response, err := pb.NewAuthClient(c.conn).Authenticate(ctx, &pb.AuthenticateRequest{Name: c.user, Password: c.password})
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.token = response.GetToken()
	return nil
}

func (c *connection) retry(ctx context.Context, attempt func() error) error {
	var firstFailure time.Time
	backoff := wait.Backoff{First: firstPause, Longest: longestPause}
	for {
		err := c.loggedIn(ctx, attempt)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !mayPass(err) {
			c.setDown(nil)
			return err
		}
		if firstFailure.IsZero() {
			firstFailure = time.Now()
		}
		if time.Since(firstFailure) >= c.patience {
			return err
		}
		c.setDown(err)
		if err := backoff.Sleep(ctx); err != nil {
			return err
		}
	}
}

// loggedIn makes an attempt, and another with a new token if the last has ended.
func (c *connection) loggedIn(ctx context.Context, attempt func() error) error {
	err := attempt()
	for logins := 0; logins < maxLogins && c.user != "" && needsLogin(err); logins++ {
		if err := c.logIn(ctx); err != nil {
			return err
		}
		err = attempt()
	}
	return err
}

// setDown warns once for each outage. A nil cause ends it.
func (c *connection) setDown(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cause != nil && !c.down {
		c.warn(fmt.Sprintf("etcd does not answer, and is being tried again: %s", status.Convert(cause).Message()))
	}
	c.down = cause != nil
}

// says reports whether an error has the words of one of etcd's. Its code differs between versions.
func says(err error, known ...error) bool {
	_, fromEtcd := status.FromError(err)
	return err != nil && fromEtcd && slices.ContainsFunc(known, func(k error) bool {
		return strings.Contains(err.Error(), strings.TrimPrefix(rpctypes.ErrorDesc(k), "etcdserver: "))
	})
}

// errOldAuthRevision is how etcd 3.4 puts rpctypes.ErrGRPCAuthOldRevision.
var errOldAuthRevision = errors.New("revision in header is old")

func needsLogin(err error) bool {
	return says(err, rpctypes.ErrGRPCInvalidAuthToken, rpctypes.ErrGRPCAuthOldRevision, rpctypes.ErrGRPCUserEmpty, errOldAuthRevision)
}

// mayPass reports whether an error is of an etcd that is down, stopping, busy or without a leader.
func mayPass(err error) bool {
	return slices.Contains([]codes.Code{codes.Unavailable, codes.DeadlineExceeded, codes.Canceled}, status.Code(err)) ||
		errors.Is(err, io.EOF) || says(err, rpctypes.ErrGRPCRequestTooManyRequests, context.DeadlineExceeded)
}
