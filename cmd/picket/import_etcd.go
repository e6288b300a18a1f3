package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/client"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/tools/transfer"
)

// An etcdSource is how to reach the etcd that is copied.
type etcdSource struct {
	endpoint string
	etcdLogin
}

func (s *etcdSource) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.endpoint, "from-etcd", "", "copy the etcd at this `endpoint`, with its leases, into an empty database")
	s.etcdLogin.addFlags(flags)
}

// An etcdLogin is who to be at an etcd.
type etcdLogin struct {
	user string
	tls  tlsFiles
}

func (s *etcdLogin) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.tls.ca, "etcd-cacert", "", "the `file` with the authority that etcd's certificate is from")
	flags.StringVar(&s.tls.cert, "etcd-cert", "", "the `file` with the certificate to show etcd")
	flags.StringVar(&s.tls.key, "etcd-key", "", "the `file` with the key of --etcd-cert")
	flags.StringVar(&s.user, "etcd-user", "", "log in to etcd under this `name`, with the password in ETCD_PASSWORD")
}

func (s *etcdSource) dial() (*grpc.ClientConn, error) {
	config, err := s.tls.load()
	if err != nil {
		return nil, err
	}
	address, secure := strings.CutPrefix(strings.TrimPrefix(strings.TrimSuffix(s.endpoint, "/"), "http://"), "https://")
	if endpoints, err := client.ParseEndpoints(address); err != nil || len(endpoints) > 1 {
		return nil, usagef("--from-etcd takes one endpoint, as HOST:PORT or a URL, and got %q", s.endpoint)
	}
	transport := insecure.NewCredentials()
	if config != nil {
		transport = credentials.NewTLS(config)
	} else if secure {
		transport = credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12})
	}
	return grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(transport), grpc.WithNoProxy())
}

// logIn also shows that etcd answers, before any database is made.
func (s *etcdSource) logIn(ctx context.Context, conn *grpc.ClientConn) (context.Context, error) {
	if s.user != "" {
		response, err := pb.NewAuthClient(conn).Authenticate(ctx, &pb.AuthenticateRequest{Name: s.user, Password: os.Getenv("ETCD_PASSWORD")})
		if err != nil {
			return nil, err
		}
		ctx = metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, response.GetToken())
	}
	_, err := pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte{0}})
	return ctx, err
}

func (a *app) importEtcd(ctx context.Context, source *etcdSource) (err error) {
	conn, err := source.dial()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	if ctx, err = source.logIn(ctx, conn); err != nil {
		return fmt.Errorf("etcd at %s: %s\nFor TLS, give --etcd-cacert, --etcd-cert and --etcd-key. For a login, give --etcd-user "+
			"and ETCD_PASSWORD, of a user who may read every key", source.endpoint, status.Convert(err).Message())
	}
	return a.withWriter(ctx, func(ctx context.Context, target kv.Backend) error { return a.copyEtcd(ctx, conn, target) })
}

func (a *app) copyEtcd(ctx context.Context, conn *grpc.ClientConn, target kv.Backend) error {
	bar := newProgress("copying", -1, true)
	copied, err := transfer.Copy(ctx, conn, target, bar.add)
	bar.end()
	if copied.Behind > 0 {
		fmt.Fprintf(os.Stderr, "picket: warning: etcd is still being written to, and its last %s are not in the copy\n", plural(int(copied.Behind), "revision"))
	}
	switch {
	case err != nil && copied.Keys > 0:
		return fmt.Errorf("%s\nThe copy is not whole: start again with a new store", err.Error())
	case err != nil:
		return err
	case a.json:
		return printJSON(a, copied)
	}
	a.printf("copied and verified %s and %s, as of etcd's revision %d\n", plural(int(copied.Keys), "key"), plural(copied.Leases, "lease"), copied.Revision)
	return nil
}
