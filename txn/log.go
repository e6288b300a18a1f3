package txn

import (
	"context"
	"fmt"

	"github.com/picketdb/picket/internal/kernel"
	"github.com/picketdb/picket/txn/internal/ledger"
)

// A Log says where a domain keeps its decisions. It is also the domain's identity:
// a domain touches only the stages that were made under its own log.
type Log struct {
	tier  Tier
	title string
	// Unless it is to coordinate, open creates nothing and disturbs no running coordinator.
	open func(ctx context.Context, coordinate bool, participants []string) (ledger.Log, error)
}

// A Policy says what becomes of the stages that outlive a memory log.
type Policy int

const (
	// DropTail aborts them. A commit that was confirmed on only some participants stays so.
	DropTail Policy = iota + 1
	// CommitForward confirms them. A transaction that was staged on only some participants takes effect on those.
	CommitForward
)

// MemoryLog keeps decisions in the process, until the domain is closed. The policy is for
// the stages that an earlier domain of that name left, so no two may be open at once.
func MemoryLog(name string, policy Policy) Log {
	return Log{Memory, fmt.Sprintf("memory log %q", name), func(_ context.Context, _ bool, participants []string) (ledger.Log, error) {
		presumed, ok := map[Policy]kernel.Outcome{DropTail: kernel.Aborted, CommitForward: kernel.Committed}[policy]
		if !ok {
			return nil, fmt.Errorf("the policy is %d, and must be DropTail or CommitForward", policy)
		}
		return ledger.NewMemory(name, presumed, participants)
	}}
}

// RecordLog keeps decisions in a local file, which Open creates in a directory that exists. One
// process has it at a time. It is the only copy: while anything is in doubt, do not delete it or restore an older one.
func RecordLog(path string) Log {
	return Log{Record, "record log " + path, func(_ context.Context, coordinate bool, participants []string) (ledger.Log, error) {
		if !coordinate {
			return ledger.ObserveFile(path)
		}
		return ledger.OpenFile(path, participants)
	}}
}

// ReplicatedLog keeps the decisions of the named domain in a store. Any number of processes
// share it, and recover each other's transactions. Each needs a coordinator name of its own,
// of up to 64 letters, digits, dots, dashes and underscores. Opening a name fences its last user.
func ReplicatedLog(store Store, domain, coordinator string) Log {
	return Log{Replicated, fmt.Sprintf("replicated log %q", domain), func(ctx context.Context, coordinate bool, _ []string) (ledger.Log, error) {
		return openStoreLog(ctx, store, domain, coordinator, coordinate)
	}}
}

// A Store is a linearizable key-value store that outlives any one machine. Packages pickettxn and
// etcdtxn make one. Keys that start with [StorePrefix] are for this package and for package kv.
type Store interface {
	// Get returns a value for each key, all as of one moment. It is nil only if the key has none.
	Get(ctx context.Context, keys ...string) ([][]byte, error)
	// List returns the first pairs, up to limit, from start up to but not including end.
	List(ctx context.Context, start, end string, limit int) ([]Pair, error)
	// Swap makes all the writes at once, durably, if all the expected pairs hold.
	// False means that it wrote nothing. After an error it may have.
	Swap(ctx context.Context, expect, write []Pair) (bool, error)
}

// StorePrefix starts the keys of logs, stages and locks in a [Store].
const StorePrefix = "_txn/"

// A Pair is a key and its value. A nil Value stands for none, and an empty one is a value.
type Pair struct {
	Key   string
	Value []byte
}
