package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/client"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/tools/etcdimport"
)

// etcdSilence is how long a connection to etcd may be silent before it is probed, and then before it is given up.
const etcdSilence = 20 * time.Second

// An etcdSource is how to reach the etcd that is copied.
type etcdSource struct {
	endpoint string
	follow   bool
	etcdLogin
}

func (s *etcdSource) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.endpoint, "from-etcd", "", "copy the etcd at this `endpoint`, with its leases, users and roles, into an empty database")
	flags.BoolVar(&s.follow, "follow", false, "keep up with --from-etcd until interrupted, and then say whether it is safe to switch")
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
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, time.Second
	return grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(transport), grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: etcdSilence}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: etcdSilence, Timeout: etcdSilence}))
}

func (a *app) importEtcd(ctx context.Context, from *etcdSource) (err error) {
	conn, err := from.dial()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	// etcd must answer before any database is made.
	source, err := etcdimport.Connect(ctx, conn, from.user, os.Getenv("ETCD_PASSWORD"), a.settings().ScratchFile)
	if err != nil {
		return fmt.Errorf("etcd at %s: %s\nFor TLS, give --etcd-cacert, --etcd-cert and --etcd-key. For a login, give --etcd-user "+
			"and ETCD_PASSWORD, of a user who may read every key", from.endpoint, status.Convert(err).Message())
	}
	if from.follow {
		return a.followEtcd(ctx, source)
	}
	return a.copyIn(ctx, source.Copy)
}

// An importer fills an empty database.
type importer func(context.Context, kv.Transactor, etcdimport.Observer) (etcdimport.Copied, error)

func (a *app) copyIn(ctx context.Context, run importer) error {
	return a.withWriter(ctx, func(ctx context.Context, target kv.Backend) error {
		report := newImportReport()
		copied, err := run(wait.Plain(ctx), target, report)
		report.bar.end()
		if err != nil {
			return explainPartial(err)
		}
		if copied.Behind > 0 {
			report.Warn(fmt.Sprintf("etcd is still being written to, and its last %s are not in the copy", plural(int(copied.Behind), "revision")))
		}
		if a.json {
			return printJSON(a, copied)
		}
		a.printCopied(copied)
		return nil
	})
}

// explainPartial keeps only the text. A commit's outcome is not worth settling in a store that is to be given up.
func explainPartial(err error) error {
	if errors.Is(err, etcdimport.ErrPartial) {
		return fmt.Errorf("%s\nThe copy is not whole: start again with a new store", err.Error())
	}
	return err
}

func (a *app) printCopied(copied etcdimport.Copied) {
	a.printf("copied and verified %s and %s, as of etcd's revision %d\n", plural(int(copied.Keys), "key"), plural(copied.Leases, "lease"), copied.Revision)
	if copied.Users+copied.Roles == 0 {
		return
	}
	logins := "not enabled"
	if copied.Logins {
		logins = "enabled"
	}
	a.printf("copied %s and %s; logins are %s\n", plural(copied.Users, "user"), plural(copied.Roles, "role"), logins)
}

// An importReport is an etcdimport.Observer on stderr.
type importReport struct{ bar progress }

func newImportReport() importReport { return importReport{newProgress("copying", -1, true)} }

func (r importReport) Wrote(bytes int64) { r.bar.add(bytes) }

func (importReport) Warn(message string) { fmt.Fprintln(os.Stderr, "picket: warning:", message) }
