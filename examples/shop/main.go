// Shop is an HTTP service with stock, orders, sessions and a queue of emails. Run any number of instances on one store:
//
//	shop -store picket-data -listen 127.0.0.1:8081 &
//	shop -store picket-data -listen 127.0.0.1:8082 &
//
// It asks for no password, and prints its emails in place of sending them. The guide is docs/applications.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
)

var (
	store      = flag.String("store", "picket-data", "a directory, or s3://bucket/prefix")
	listen     = flag.String("listen", "127.0.0.1:8080", "where to serve HTTP")
	address    = flag.String("address", "127.0.0.1", "this machine's address, at which the other instances can reach it")
	sessionTTL = flag.Duration("session", 30*time.Minute, "how long a session lasts")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		os.Exit(1)
	}
}

func run() error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag: see -help", flag.Arg(0))
	case *sessionTTL <= 0:
		return fmt.Errorf("-session is %s, and must be above zero", *sessionTTL)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	logger := slog.Default()
	db, err := picket.Join(ctx, *store, picket.WithAddress(*address), picket.WithLogger(logger))
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	logger.Info("the shop is open", "url", "http://"+listener.Addr().String())
	s := &shop{db: db, sessionTTL: *sessionTTL, send: printEmail, logger: logger}
	err = s.serve(ctx, listener)
	return errors.Join(err, db.Close())
}

// requestTimeout outlasts a failover.
const requestTimeout = 20 * time.Second

// serve answers requests and sends emails until ctx ends. It returns once both have stopped using the database.
func (s *shop) serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: s.routes(), ReadTimeout: requestTimeout, WriteTimeout: 2 * requestTimeout, IdleTimeout: time.Minute}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.sendEmails(ctx) })
	group.Go(func() error {
		err := server.Serve(listener)
		if errors.Is(err, http.ErrServerClosed) {
			return nil
		}
		return err
	})
	group.Go(func() error {
		<-ctx.Done()
		// The server's timeouts bound the requests that this waits for.
		return server.Shutdown(context.WithoutCancel(ctx))
	})
	return group.Wait()
}

func printEmail(_ context.Context, e email) error {
	_, err := fmt.Printf("email %s to %s: %s\n", e.ID, e.To, e.Text)
	return err
}
