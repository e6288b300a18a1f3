package test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/rpc"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/queue"
)

// With this variable set, the test binary is a process of that name which joins s3Store, and does as its standard input says.
const queueProcessVariable = "TEST_QUEUE_PROCESS"

func init() {
	name := os.Getenv(queueProcessVariable)
	if name == "" {
		return
	}
	if err := queueServe(name); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

type queuePipes struct {
	io.Reader
	io.WriteCloser
}

func queueServe(name string) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	db, err := picket.Join(context.Background(), s3Store, picket.WithName(name), picket.WithCacheDir(os.Getenv("PICKET_CACHE_DIR")), picket.WithLogger(logger))
	if err != nil {
		return err
	}
	server := rpc.NewServer()
	err = server.RegisterName("Queue", &queueService{db: db, logger: logger})
	if err == nil {
		server.ServeConn(queuePipes{os.Stdin, os.Stdout})
	}
	return errors.Join(err, db.Close())
}

var queueJobs = queue.New("jobs")

const (
	queueEffects   = "effect/"
	queueTimeLimit = 10 * time.Second
)

// A queueService has the methods that a process serves.
type queueService struct {
	db     *picket.DB
	logger *slog.Logger
	stop   func() error

	mu       sync.Mutex
	finished []time.Time
}

// Work stops the workers that there are, and starts so many.
func (s *queueService) Work(workers int, _ *bool) (err error) {
	if s.stop != nil {
		err, s.stop = s.stop(), nil
	}
	if workers == 0 {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var group errgroup.Group
	group.Go(func() error {
		return queueJobs.Work(ctx, s.db, queue.Options{Workers: workers, TimeLimit: queueTimeLimit, Logger: s.logger}, s.handle)
	})
	s.stop = func() error {
		cancel()
		return group.Wait()
	}
	return err
}

// handle adds one to a key of the job's own, so that a second effect would show.
func (s *queueService) handle(ctx context.Context, job *queue.Job) error {
	err := s.db.Update(ctx, func(tx *picket.Tx) error {
		return errors.Join(tx.Add(append([]byte(queueEffects), job.Payload...), 1), job.Finish(tx))
	})
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.finished = append(s.finished, time.Now())
	}
	return err
}

// Finished returns when each job was finished, since the last call.
func (s *queueService) Finished(_ bool, times *[]time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	*times, s.finished = s.finished, nil
	return nil
}

// Busy returns the processor time that the process has used.
func (s *queueService) Busy(_ bool, busy *time.Duration) error {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	*busy = time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	return err
}

// Enqueue commits the jobs from one number up to another.
func (s *queueService) Enqueue(numbers [2]int, _ *bool) error {
	return s.db.Update(context.Background(), func(tx *picket.Tx) (err error) {
		for n := numbers[0]; n < numbers[1] && err == nil; n++ {
			err = queueJobs.Enqueue(tx, fmt.Appendf(nil, "%08d", n))
		}
		return err
	})
}

func (s *queueService) Len(_ bool, n *int) error {
	return s.db.View(context.Background(), func(tx *picket.Tx) (err error) {
		*n, err = queueJobs.Len(tx)
		return err
	})
}

// Effects counts them, and requires one for each number from 0 up.
func (s *queueService) Effects(_ bool, n *int) error {
	return s.db.View(context.Background(), func(tx *picket.Tx) error {
		for item, err := range tx.Scan(picket.Prefix([]byte(queueEffects))) {
			if err != nil {
				return err
			}
			if string(item.Key) != fmt.Sprintf("%s%08d", queueEffects, *n) || string(item.Value) != "1" {
				return fmt.Errorf("in place of the one effect of job %d, %s is %s", *n, item.Key, item.Value)
			}
			*n++
		}
		return nil
	})
}

// A queueProcess is the caller's side of a queueService.
type queueProcess struct {
	tb     testing.TB
	name   string
	cmd    *exec.Cmd
	client *rpc.Client
}

// queueStartProcess gives it a cache of its own, as on another machine.
func queueStartProcess(tb testing.TB, name string) *queueProcess {
	self, err := os.Executable()
	require.NoError(tb, err)
	log, err := os.CreateTemp(tb.TempDir(), name)
	require.NoError(tb, err)
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), queueProcessVariable+"="+name, "PICKET_CACHE_DIR="+tb.TempDir()), log
	in, err := cmd.StdinPipe()
	require.NoError(tb, err)
	out, err := cmd.StdoutPipe()
	require.NoError(tb, err)
	require.NoError(tb, cmd.Start())
	tb.Cleanup(func() {
		kill(cmd)
		require.NoError(tb, log.Close())
		text, err := os.ReadFile(log.Name())
		if err == nil && tb.Failed() {
			tb.Logf("%s:\n%s", name, text[max(0, len(text)-4000):])
		}
	})
	p := &queueProcess{tb: tb, name: name, cmd: cmd, client: rpc.NewClient(queuePipes{out, in})}
	p.work(0) // it answers once it has joined
	return p
}

func (p *queueProcess) call(method string, argument, reply any) {
	p.tb.Helper()
	require.NoError(p.tb, p.client.Call("Queue."+method, argument, reply), p.name)
}

func (p *queueProcess) work(workers int) { p.call("Work", workers, new(bool)) }

func (p *queueProcess) count(method string) (n int) {
	p.call(method, true, &n)
	return n
}
