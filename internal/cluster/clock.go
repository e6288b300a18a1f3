package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/wait"
)

// keepTime steers the clock toward the cluster's, and fails if it is too far off to serve by.
func (m *Member) keepTime(greetings []greeting) error {
	var offsets []hlc.Offset
	for _, g := range greetings {
		offsets = append(offsets, g.offset)
	}
	ahead, astray := hlc.Astray(offsets, m.epsilon/2)

	// A long trip says too little to steer by.
	own := m.Clock().Read()
	offsets = slices.DeleteFunc(offsets, func(o hlc.Offset) bool { return o.Trip > m.epsilon/4 })
	target := hlc.Median(append(offsets, hlc.Offset{Wall: own.Wall.Sub(own.Physical)}), m.epsilon)
	m.Clock().Steer(target)
	m.ahead.Store(int64(-target))
	if !astray {
		return nil
	}
	return fmt.Errorf("the clock is %s most other nodes', and the max offset is %s: set it", describeOffset(ahead), m.epsilon/2)
}

func describeOffset(ahead time.Duration) string {
	if ahead = ahead.Round(10 * time.Millisecond); ahead < 0 {
		return fmt.Sprint(-ahead, " behind")
	}
	return fmt.Sprint(ahead, " ahead of")
}

// watchClock keeps time until ctx ends, or the clock is astray.
func (m *Member) watchClock(ctx context.Context) (err error) {
	for err == nil {
		if err = wait.Sleep(ctx, m.self.Interval); err == nil {
			greetings := m.greet(ctx)
			err = errors.Join(m.checkPeers(greetings, false), m.keepTime(greetings))
		}
	}
	return err
}
