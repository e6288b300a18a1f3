// Package peer carries requests to nodes, from other nodes and from clients.
//
// All calls to one address share one gRPC stream, and those that are ready at
// the same moment share a frame. The package does not look inside them.
package peer

import (
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket/internal/transport/stream"
)

// A Network makes calls. It is safe for concurrent use.
type Network interface {
	// Call returns the reply. After any error but ErrNotSent the request may have arrived, or may still.
	Call(ctx context.Context, address string, class Class, request []byte) ([]byte, error)
	// HangUp fails the calls that are waiting for a node, which is known to be gone. Later calls try it afresh.
	HangUp(address string)
	Close() error
}

// A Handler answers a request. Its context ends when the caller gives up.
type Handler func(ctx context.Context, request []byte) (reply []byte)

// A Class is a kind of traffic. Each has its own share of a server, so that calls that wait cannot keep out those that they wait for.
type Class byte

// The classes.
const (
	Work     Class = iota // reads and commits, which may wait for a lock
	Urgent                // what decides, or keeps clocks together
	Idle                  // watches
	Replica               // what goes to a replica file
	Delivery              // what frees locks, and then waits for the bucket
	classes

	// Beat is Urgent on a connection of its own, so that it never queues behind data.
	Beat = classes
)

// MaxMessage is the size of the largest request or reply. It has room for the largest transaction.
const MaxMessage = stream.MaxFrame - frameBytes

var (
	// ErrNotSent reports that a request never left.
	ErrNotSent = errors.New("cannot connect")
	// ErrOverloaded reports that the server had no room for the request, or for its reply.
	ErrOverloaded = errors.New("the node is overloaded")
	// ErrTooLarge refuses a request above MaxMessage.
	ErrTooLarge = fmt.Errorf("a message is limited to %d MiB", MaxMessage>>20)
)
