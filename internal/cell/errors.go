package cell

import (
	"fmt"
	"time"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
)

func conflictOn(key []byte) error { return fmt.Errorf("%w on key %.80q", kv.ErrConflict, key) }

func (h horizon) admit(snapshot hlc.Timestamp) error {
	if snapshot < h.versions {
		return fmt.Errorf("revision %d is %w: history is kept from revision %d (%s)",
			snapshot, kv.ErrTooOld, h.versions, h.versions.Time().Format(time.RFC3339))
	}
	return nil
}
