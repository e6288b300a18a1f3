package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/bucket/pack"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/internal/tools/inspect"
)

const (
	// sealSize tells a seal from a batch, which has more than its kind in the frame.
	sealSize = codec.Overhead + 1
	// packMarkSize is how many bytes at the start of a pack say that it is one.
	packMarkSize = 16
)

// damageLog flips a bit in one object of a log, or removes a seal, and says which. It removes no batch,
// since a log that lacks its last one cannot be told from one that ends sooner.
func damageLog(store fstest.MapFS, d *dice) string {
	logs := slices.DeleteFunc(slices.Sorted(maps.Keys(store)), func(key string) bool {
		return !strings.Contains(key, "/log/") || len(store[key].Data) == 0
	})
	seals := slices.DeleteFunc(slices.Clone(logs), func(key string) bool { return len(store[key].Data) != sealSize })
	if len(seals) > 0 && d.percent(40) {
		key := oneOf(d, seals...)
		delete(store, key)
		return key + " is removed"
	}
	if len(logs) == 0 {
		return "nothing is damaged"
	}
	key := oneOf(d, logs...)
	if i := slices.IndexFunc(logs, pack.Is); i >= 0 && d.percent(50) {
		key = logs[i] // there are few, so they would seldom be drawn
	}
	body := slices.Clone(store[key].Data)
	reach := len(body)
	if pack.Is(key) {
		reach = packMarkSize // further on, a flip in the last batch cannot be told from a write that was torn
	}
	body[d.below(reach)] ^= 1 << d.below(8)
	store[key].Data = body
	return "a bit of " + key + " flips"
}

// checkDamage harms a copy of the store's objects. That copy must then open whole, or be refused for
// damage that a check finds too.
func (s *simulation) checkDamage(t *truth, store fstest.MapFS) error {
	harm := damageLog(store, s.dice)
	s.history.note("in a copy of the store, %s", harm)
	world := s.World.Another()
	world.Load(store)
	config := world.Process("victim").Config

	report, err := inspect.Check(s.ctx, config, func(int64) {})
	if err != nil {
		return fmt.Errorf("P2: after %s, a check does not finish: %w", harm, err)
	}
	var data rig.Data
	db, err := picket.Open(s.ctx, config.Store, rig.Using(config))
	if err == nil {
		data, err = rig.Read(s.ctx, db)
		err = errors.Join(err, db.Close())
	}
	switch {
	case errors.Is(err, picket.ErrDamaged) && len(report.Damage) > 0:
		return nil
	case err != nil:
		return fmt.Errorf("P2: after %s, a check finds %v, and the store fails with: %w", harm, report.Damage, err)
	case !maps.Equal(data, t.final):
		return fmt.Errorf("P2: after %s, the store opens with other contents", harm)
	}
	return nil
}
