package drill

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"
)

// A role is the first message to an actor. It opens the database as its writer.
type role struct {
	Name, Store, CacheDir string
	Lease                 time.Duration
	// Eager makes it checkpoint and collect after every commit.
	Eager bool
}

type action string

const (
	actPut      action = "put"
	actStall    action = "stall" // like actPut, but the process hangs as it sends the commit
	actResume   action = "resume"
	actTransfer action = "transfer" // between the bank's accounts, for as long as it lives
)

type order struct {
	Action action
	Key    string
}

// A report answers a role or an order. A stall gets two, and transfers one each.
type report struct {
	Error   string
	Fenced  bool
	Unknown string // the id of a commit whose outcome is unknown
	Key     string
}

// A process is the drill's end of an actor.
type process struct {
	name    string
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	reports *json.Decoder
	stderr  bytes.Buffer
}

// start returns once the actor has the database open. The caller ends it with stop or kill.
func (s Stage) start(ctx context.Context, r role) (*process, error) {
	r.Store, r.CacheDir = s.store.String(), s.cacheDir
	p := &process{name: r.Name, cmd: s.Actor(ctx)}
	p.cmd.Stderr = &p.stderr
	stdout, err := p.cmd.StdoutPipe()
	if err == nil {
		p.stdin, err = p.cmd.StdinPipe()
	}
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the %s: %w", r.Name, err)
	}
	p.reports = json.NewDecoder(stdout)
	if err = json.NewEncoder(p.stdin).Encode(r); err == nil {
		_, err = p.succeed()
	}
	if err != nil {
		p.kill()
		return nil, err
	}
	return p, nil
}

func (p *process) pid() int { return p.cmd.Process.Pid }

func (p *process) send(o order) error { return json.NewEncoder(p.stdin).Encode(o) }

func (p *process) next() (r report, err error) {
	if err := p.reports.Decode(&r); err != nil {
		p.kill()
		return r, fmt.Errorf("the %s has gone (%w): %s", p.name, err, bytes.TrimSpace(p.stderr.Bytes()))
	}
	return r, nil
}

// succeed is next for a report that should hold no error.
func (p *process) succeed() (report, error) {
	r, err := p.next()
	if err == nil && r.Error != "" {
		err = fmt.Errorf("the %s failed: %s", p.name, r.Error)
	}
	return r, err
}

func (p *process) do(o order) error {
	err := p.send(o)
	if err == nil {
		_, err = p.succeed()
	}
	return err
}

// stop has the actor close the database and exit.
func (p *process) stop() error {
	if err := errors.Join(p.stdin.Close(), p.cmd.Wait()); err != nil {
		return fmt.Errorf("stop the %s: %w: %s", p.name, err, bytes.TrimSpace(p.stderr.Bytes()))
	}
	return nil
}

// kill returns once the process is dead. It may be dead already, which is all that the errors say.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}
