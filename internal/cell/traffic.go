package cell

import (
	"bytes"
	"math/rand/v2"

	"github.com/picketdb/picket/internal/base/span"
)

const trafficSamples = 128

// Traffic is the requests that a cell has had for a while.
type Traffic struct {
	Requests int
	// samples are the extents of some, each as likely as any other.
	samples []span.Span
}

func (t *Traffic) note(extent func() span.Span) {
	i := t.Requests
	t.Requests++
	if i < trafficSamples {
		t.samples = append(t.samples, span.Span{})
	} else {
		i = rand.IntN(t.Requests)
	}
	if i >= trafficSamples {
		return
	}
	s := extent()
	t.samples[i] = span.Span{Start: bytes.Clone(s.Start), End: bytes.Clone(s.End)}
}

// Middle returns the key that shares the requests out best. It is nil unless each side gets
// a quarter, and at most a tenth would have to span both, which doubles a commit's latency.
func (t Traffic) Middle() (best []byte) {
	most := len(t.samples) / 4
	for _, candidate := range t.samples {
		var left, right int
		for _, s := range t.samples {
			if bytes.Compare(s.Start, candidate.Start) >= 0 {
				right++
			} else if !s.EndsAfter(candidate.Start) {
				left++
			}
		}
		if min(left, right) > most && len(t.samples)-left-right <= len(t.samples)/10 {
			best, most = candidate.Start, min(left, right)
		}
	}
	return best
}
