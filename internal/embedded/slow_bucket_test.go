package embedded_test

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/internal/bucket"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/testing/rig"
)

func TestOneSilentPutDoesNotStallACell(t *testing.T) {
	for name, silence := range map[string]fault.Fault{
		"the request is lost": {Delay: 30 * time.Second, Fate: fault.NeverSend},
		"the reply is lost":   {ReplyDelay: 30 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, nil, func(w *rig.World) {
				p := w.Process("writer")
				db := p.DB()
				var slots atomic.Int64
				p.SetPlan(func(r fault.Request) fault.Fault {
					if !rig.Is(bucket.KindPut, "/log/")(r) {
						return fault.Fault{}
					}
					slot := slots.Add(1)
					if slot == 1 {
						return silence
					}
					return fault.Fault{}
				})
				began := time.Now()
				require.NoError(t, rig.Put(w.Ctx, db, rig.Data{"k": "v"}))
				require.Less(t, time.Since(began), 500*time.Millisecond)
				require.Equal(t, rig.Data{"k": "v"}, w.Read())
			})
		})
	}
}

func TestBeingToldToSlowDownFailsNoCommit(t *testing.T) {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	for name, refuses := range map[string]func(since time.Duration) bool{
		"all for six seconds": func(since time.Duration) bool { return since < 6*time.Second },
		"three in ten": func(time.Duration) bool {
			mu.Lock()
			defer mu.Unlock()
			return random.IntN(10) < 3
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, nil, func(w *rig.World) {
				p := w.Process("writer")
				db := p.DB()
				began := time.Now()
				p.SetPlan(func(fault.Request) fault.Fault {
					if refuses(time.Since(began)) {
						return fault.Fault{Fate: fault.NeverSend, Err: bucket.ErrSlowDown}
					}
					return fault.Fault{Delay: 25 * time.Millisecond}
				})
				for time.Since(began) < time.Minute {
					require.NoError(t, rig.Put(w.Ctx, db, rig.Data{"k": "v"}))
				}
			})
		})
	}
}
