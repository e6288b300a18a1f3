package client

import (
	"context"
	"time"
)

// While a call is slower than slowCall, the client asks the other nodes that often whether its node is still one of them.
const slowCall = 250 * time.Millisecond

// watchCall follows a call to an address, until stop. A node that is paused breaks no
// connection, and its silence takes seconds to tell from work: see TestAClientLeavesANodeThatHasBeenDeposed.
func (c *Client) watchCall(address string) (stop func()) {
	over := make(chan struct{})
	timer := time.AfterFunc(slowCall, func() {
		c.refreshing.Go(func() {
			for {
				c.inquire(address)
				select {
				case <-over:
					return
				case <-time.After(slowCall / 2):
				}
			}
		})
	})
	return func() {
		timer.Stop()
		close(over)
	}
}

// inquire hangs up on a node that the others no longer count. All the slow calls to it share one question.
func (c *Client) inquire(address string) {
	if !c.nodes.inquiryDue(address) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*slowCall)
	defer cancel()
	if c.refreshWithout(ctx, address) == nil && c.nodes.hasLeft(address) {
		c.nodes.failed(address)
		c.network.HangUp(address)
	}
}
