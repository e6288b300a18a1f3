package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/transport/wire/pb"
)

// Config is what a Node needs of the process that it is part of.
type Config struct {
	Quorum
	Folder        Folder
	Name, Address string
	Logger        *slog.Logger
	// Call passes a request to the Serve of another node.
	Call func(ctx context.Context, address string, request *pb.Replicate) (*pb.Replicated, error)
	// MaxLag returns the Lag of a view that is made now. After a change, the owner calls Reconsider.
	MaxLag func() time.Duration
}

// A Node is one process's part in all cells' views: as a primary, as a backup, and as a successor.
// With no replicas of its own it is still a successor, and still has any file that an earlier run left.
type Node struct {
	Config
	disk   *disk // may be nil
	diskID string

	life  context.Context
	end   context.CancelCauseFunc
	tasks wait.Group

	// changed wakes when a link comes up or goes down.
	changed wait.Broadcast
	mu      sync.Mutex // guards what follows, and the links' state
	peers   []string
	links   map[string]*link
}

// Open reads the replica file, or makes it.
func Open(config Config) (*Node, error) {
	d, err := openDisk(config.Folder, config.Replicas > 1, config.Logger)
	if err != nil {
		return nil, err
	}
	n := &Node{Config: config, disk: d, links: map[string]*link{}}
	n.life, n.end = context.WithCancelCause(context.Background())
	if d != nil {
		n.diskID = d.id.String()
		n.tasks.Go(func() { d.run(n.life) })
	}
	return n, nil
}

// SetPeers tells the node the addresses of the live ones.
func (n *Node) SetPeers(addresses []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.peers = append(slices.Clone(addresses), n.Address)
	if n.Replicas <= 1 {
		return
	}
	for address, l := range n.links {
		if !slices.Contains(n.peers, address) {
			l.end()
			delete(n.links, address)
		}
	}
	for _, address := range n.peers {
		if n.links[address] == nil {
			n.links[address] = n.startLink(address)
		}
	}
}

// Reconsider has each primary look whether its view is still the best.
func (n *Node) Reconsider() { n.changed.Wake() }

// Mend writes the replica file again if someone has deleted it. Until then, what is synced to it would not outlast the process.
func (n *Node) Mend() {
	if n.disk != nil {
		n.disk.mend()
	}
}

func (n *Node) call(ctx context.Context, address string, orders ...*pb.Order) (reply *pb.Replicated, err error) {
	request := &pb.Replicate{Orders: orders}
	if address == n.Address {
		reply, err = n.Serve(ctx, request)
	} else {
		reply, err = n.Call(ctx, address, request)
	}
	if err == nil && len(reply.GetAnswers()) != len(orders) {
		err = fmt.Errorf("the node at %s gave %d answers to %d orders", address, len(reply.GetAnswers()), len(orders))
	}
	return reply, err
}

func refusal(answer *pb.Answer) error {
	if answer.GetRefusal() == "" {
		return nil
	}
	return errors.New(answer.GetRefusal())
}

// Close is called once the node is the primary of no cell.
func (n *Node) Close() error {
	n.end(errors.New("the node is stopping"))
	n.tasks.Close()
	if n.disk == nil {
		return nil
	}
	n.disk.mu.Lock()
	defer n.disk.mu.Unlock()
	return n.disk.close()
}
