package inspect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/drivers"
	"github.com/picketdb/picket/internal/kv"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/storage/placement"
	"github.com/picketdb/picket/internal/transport/peer"
)

// clockSlack allows for this machine's clock being ahead of the bucket's.
const clockSlack = time.Minute

// ErrNoCertificate reports nodes that the caller has no right to reach.
var ErrNoCertificate = errors.New("nodes are running, and their certificate authority cannot be read")

// Nodes is how to reach a store's cluster.
type Nodes struct {
	Addresses []string
	TLS       *tls.Config
}

// FindNodes returns the nodes that may be running, and writes nothing.
func FindNodes(ctx context.Context, config node.Config) (nodes Nodes, err error) {
	location, err := bucket.Parse(config.Store)
	if err != nil {
		return nodes, fmt.Errorf("%w: %w", kv.ErrConfig, err)
	}
	driver, err := drivers.Open(ctx, location, false)
	if errors.Is(err, bucket.ErrNoBucket) {
		return nodes, nil
	} else if err != nil {
		return nodes, fmt.Errorf("store %s: %w", config.Store, err)
	}
	defer func() { err = errors.Join(err, driver.Close()) }()

	members, err := placement.Look(ctx, bucket.NewClient(driver), time.Now().Add(-clockSlack))
	if err != nil {
		return nodes, fmt.Errorf("store %s: %w", config.Store, err)
	} else if len(members) == 0 {
		return nodes, nil
	}
	authority, err := bucket.ReadText[peer.Authority](ctx, bucket.NewClient(driver), peer.AuthorityKey)
	if err == nil {
		nodes.TLS, err = authority.Value.Issue(driver, "command")
	}
	if err != nil {
		return nodes, fmt.Errorf("%w: %w", ErrNoCertificate, err)
	}
	nodes.Addresses = members.Addresses()
	return nodes, nil
}
