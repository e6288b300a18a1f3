package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/node"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/txn/pickettxn"
)

// shopAtRest requires each session that has a deadline to have been deleted, and the graph to be whole.
func (s *simulation) shopAtRest() error {
	c := s.newShopper("closer")
	c.doors = s.doors(c.name)
	return c.use(func(ctx context.Context, db *picket.DB) error {
		return db.View(ctx, func(tx *picket.Tx) error {
			commits, err := collect(tx.History(picket.Prefix([]byte(sessions)), 0))
			expiring := map[string]bool{}
			for _, commit := range commits {
				for _, change := range commit.Changes {
					expiring[string(change.Key)] = !change.Deleted && string(change.Value) != forGood
				}
			}
			maps.DeleteFunc(expiring, func(_ string, expires bool) bool { return !expires })
			if err == nil && len(expiring) > 0 {
				return fmt.Errorf("sessions have expired, and are not deleted: %v", slices.Sorted(maps.Keys(expiring)))
			}
			return cmp.Or(err, s.checkReferrals(ctx, tx))
		})
	})
}

func (s *simulation) checkShop(t *truth) error {
	return errors.Join(s.checkOrders(t), s.checkSessions(t), s.checkStock(t))
}

// checkOnce requires each id to have taken effect as its outcome says, and none twice.
func checkOnce(what string, outcomes map[string]error, effective []string) error {
	counts := map[string]int{}
	for _, id := range effective {
		counts[id]++
	}
	for _, id := range slices.Sorted(maps.Keys(outcomes)) {
		err := outcomes[id]
		refused := errors.Is(err, picket.ErrRolledBack) || errors.Is(err, errUnread)
		if n := counts[id]; n > 1 || n == 0 && err == nil || n == 1 && refused || errors.Is(err, errNeverConfirmed) {
			return fmt.Errorf("P3, P6: the %s %s has taken effect %d times, and ended with: %v", what, id, n, err) //nolint:errorlint // it may be nil
		}
	}
	return nil
}

// checkOrders requires each to have moved both counters by one, and to have its event under its own revision.
func (s *simulation) checkOrders(t *truth) error {
	var ids, keys []string
	for _, commit := range t.commits {
		c := commit.Changes
		if !slices.ContainsFunc(c, isOrders) {
			continue
		}
		n := len(ids) + 1
		if len(c) != 3 || string(c[0].Value) != strconv.Itoa(n) || string(c[2].Value) != strconv.Itoa(-n) ||
			!strings.HasPrefix(string(c[1].Key), fmt.Sprintf("%s%016d-", events, commit.Revision)) {
			return fmt.Errorf("P3: revision %d is not the whole of order number %d: %s", commit.Revision, n, describe(c))
		}
		ids, keys = append(ids, string(c[1].Value)), append(keys, string(c[1].Key))
	}
	if tailed := s.shop.tailed; len(tailed) > len(keys) || !slices.Equal(tailed, keys[:len(tailed)]) {
		return fmt.Errorf("P4: a scan from a cursor has found the events %v, and they are %v", tailed, keys)
	}
	return checkOnce("order", s.shop.orders, ids)
}

func isOrders(c picket.Change) bool {
	key := string(c.Key)
	return key == firstCounter || key == secondCounter || strings.HasPrefix(key, events)
}

func describe(changes []picket.Change) (text string) {
	for _, c := range changes {
		text += fmt.Sprintf("%s=%s ", c.Key, c.Value)
	}
	return text
}

// checkSessions requires that none was deleted early, or after it had been kept for good, and that none was used late.
func (s *simulation) checkSessions(t *truth) error {
	kept := map[string]bool{}
	for _, commit := range t.commits {
		at := hlc.Timestamp(commit.Revision).Time()
		for _, change := range commit.Changes {
			key := string(change.Key)
			id, isVisit := strings.CutPrefix(key, visits)
			switch {
			case string(change.Value) == forGood:
				kept[key] = true
			case change.Deleted && kept[key]:
				return fmt.Errorf("P4: %s has expired, after it was put with no deadline", key)
			case s.BadClocks:
			case change.Deleted && s.shop.lives[key].earliest.Sub(at) > node.DefaultMaxOffset:
				return fmt.Errorf("%s has expired %s early", key, s.shop.lives[key].earliest.Sub(at))
			case isVisit && at.Sub(s.shop.lives[sessions+id].latest) > node.DefaultMaxOffset:
				return fmt.Errorf("P4: %s rests on a session that had expired %s before", key, at.Sub(s.shop.lives[sessions+id].latest))
			}
		}
	}
	return nil
}

// checkStock requires each version to be the one before with one more id, so that no update was lost.
func (s *simulation) checkStock(t *truth) error {
	var ids []string
	for _, v := range versionsOf(stock, t.commits) {
		next := strings.Fields(v.value)
		if len(next) != len(ids)+1 || !slices.Equal(next[:len(ids)], ids) {
			return fmt.Errorf("P4: revision %d has made the stock %v of %v", v.revision, next, ids)
		}
		ids = next
	}
	return checkOnce("restock", s.shop.restocks, ids)
}

// checkReserved requires a copy to keep writers from the stock just if it has a stage of the outside log.
func (s *simulation) checkReserved(db *picket.DB) error {
	staged, err := pickettxn.New(participant, db).Staged(s.ctx)
	if err != nil || !s.Shopper {
		return err
	}
	ctx, cancel := context.WithTimeout(s.ctx, 10*time.Second)
	defer cancel()
	err = rig.Put(ctx, db, rig.Data{stock: ""})
	if (err != nil) != (len(staged) > 0) {
		return fmt.Errorf("P4: it has %d stages of the outside log, and a write of their key ends with: %v", len(staged), err) //nolint:errorlint // it may be nil
	}
	return nil
}
