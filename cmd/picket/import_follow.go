package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/tools/etcdimport"
)

var errGaveUp = errors.New("interrupted before the follow had finished, so it is not safe to switch")

func (a *app) followEtcd(ctx context.Context, source *etcdimport.Source) error {
	return a.withWriter(ctx, func(ctx context.Context, target kv.Backend) error {
		operator := &operator{importReport: newImportReport()}
		following, stop := operator.takeSignals(ctx)
		defer stop()
		copied, err := source.Follow(wait.Plain(following), target, operator)
		operator.bar.end()
		switch {
		case err != nil && following.Err() != nil:
			return fmt.Errorf("%w\nThe copy is not whole: start again with a new store", errGaveUp)
		case err != nil:
			return explainPartial(err)
		}
		return a.printVerdict(copied)
	})
}

func (a *app) printVerdict(copied etcdimport.Copied) (verdict error) {
	if copied.Behind > 0 {
		verdict = fmt.Errorf("etcd was written to just as the follow ended, and its %s after %d are not in the copy\n"+
			"Do not switch, unless those were only leases that ran out: etcdctl watch --prefix '' --rev %d shows them",
			plural(int(copied.Behind), "revision"), copied.Revision, copied.Revision+1)
	}
	if a.json {
		return errors.Join(verdict, printJSON(a, struct {
			etcdimport.Copied
			Safe bool `json:"safe_to_switch"`
		}{copied, verdict == nil}))
	}
	a.printCopied(copied)
	if copied.AccountsLeftOut {
		a.printf("etcd's users and roles were not copied\n")
	}
	if verdict == nil {
		a.printf("safe to switch: etcd has not been written to for %s, and the database has all its keys\n", etcdimport.Quiet)
	}
	return verdict
}

// An operator is an etcdimport.Operator who reads stderr, and answers with signals.
type operator struct {
	importReport
	// invited is set while a signal asks to finish. At any other time one gives up.
	invited, asked atomic.Bool
}

// takeSignals returns a context that only giving up ends, since the first signal ends ctx.
func (o *operator) takeSignals(ctx context.Context) (_ context.Context, stop func()) {
	following, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	// Ctrl-C also ends whatever the output is piped into, such as tee, and a terminal may hang up. Neither must cost the copy.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP)
	if ctx.Err() != nil {
		giveUp()
	}
	go func() {
		defer signal.Stop(signals)
		defer giveUp()
		for wait.For(following, signals) == nil {
			invited := o.invited.Swap(false)
			if !invited {
				return
			}
			o.asked.Store(true)
			fmt.Fprintln(os.Stderr, "picket: checking that etcd is no longer written to; another signal now gives up")
		}
	}()
	return following, giveUp
}

func (o *operator) CaughtUp(keys, revision int64) {
	o.bar.end()
	o.bar = progress{}
	o.invited.Store(!o.asked.Load())
	fmt.Fprintf(os.Stderr, "picket: caught up with etcd: %s at revision %d. To finish, stop all that writes to etcd, and then press Ctrl-C or send SIGTERM\n",
		plural(int(keys), "key"), revision)
}

func (o *operator) WantsToFinish() bool { return o.asked.Swap(false) }

func (o *operator) StillWritten(evidence string) {
	o.invited.Store(true)
	fmt.Fprintf(os.Stderr, "picket: do not switch yet: etcd is still being written to (%s). "+
		"Still following: stop the writer, and then press Ctrl-C again, or twice to give up\n", evidence)
}
