package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/base/wait"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/txn"
	"github.com/picketdb/picket/txn/pickettxn"
)

// The shop's keys. An order adds to both counters, so one of them is always staged, and so is its event.
const (
	shopMark = "~shop/"

	firstCounter, secondCounter = "a" + shopMark + "count", "d" + shopMark + "count"
	events                      = "b" + shopMark + "events/"
	sessions, visits            = "c" + shopMark + "sessions/", "d" + shopMark + "visits/"
	// stock is a list, which plain transactions and those of an outside log append to.
	stock = "c" + shopMark + "stock"

	// forGood is the value of a session that has been put again with no deadline.
	forGood     = "for good"
	participant = "shop"
	shopTimeout = 4 * time.Second
)

func isShops(c picket.Commit) bool { return strings.Contains(string(c.Changes[0].Key), shopMark) }

// A shop is what the clients that use Add, Append, PutFor, pickettxn.New and Cypher have seen.
type shop struct {
	mu sync.Mutex
	// orders, restocks and referrals say how each ended, by its id.
	orders, restocks, referrals map[string]error
	// tailed are the events' keys, as a scan from a cursor has found them.
	tailed []string
	// lives are the sessions', by their keys.
	lives               map[string]life
	confirmed, referred int
}

// A life says between which times a session expires, by the true clock.
type life struct{ earliest, latest time.Time }

func (h *shop) locked(fn func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	fn()
}

func (h *shop) tally(counts map[string]int) {
	counts["orders with Add and Append"] = len(h.tailed)
	counts["sessions that expire"] = len(h.lives)
	counts["stages of an outside log confirmed"] = h.confirmed
	counts["relationships made by Cypher"] = h.referred
}

// A shopper is one client of the shop. Each of its calls goes through a door of its choice.
type shopper struct {
	*simulation
	dice  *dice
	name  string
	doors []door
}

func (s *simulation) newShopper(name string) *shopper {
	c := &shopper{simulation: s, dice: s.dice.fork(), name: name, doors: s.doors(name)}
	for _, app := range s.apps {
		if app.joins && s.Nodes > 0 {
			c.doors = append(c.doors, embedded(app))
		}
	}
	return c
}

func (c *shopper) use(fn func(context.Context, *picket.DB) error) error {
	return c.useOneOf(c.doors, fn)
}

func (c *shopper) useOneOf(doors []door, fn func(context.Context, *picket.DB) error) error {
	ctx, cancel := context.WithTimeout(c.ctx, shopTimeout)
	defer cancel()
	return oneOf(c.dice, doors...)(ctx, fn)
}

// update returns errUnread if fn was never run.
func (c *shopper) update(fn func(*picket.Tx) error) error {
	began := false
	err := c.use(func(ctx context.Context, db *picket.DB) error {
		began = true
		return db.Update(ctx, fn)
	})
	if !began {
		return errors.Join(errUnread, err)
	}
	return err
}

func (s *simulation) startShop(ctx context.Context, group *sync.WaitGroup) {
	s.shop.orders, s.shop.restocks, s.shop.lives = map[string]error{}, map[string]error{}, map[string]life{}
	s.shop.referrals = map[string]error{}
	for i, step := range []func(*shopper, string){
		(*shopper).order, (*shopper).order, (*shopper).tail, (*shopper).visit, (*shopper).restock, (*shopper).restockFromOutside,
		(*shopper).refer, (*shopper).refer, (*shopper).alterReferrals,
	} {
		c := s.newShopper(fmt.Sprint("shopper", i+1))
		group.Go(func() {
			for n := 0; wait.Sleep(ctx, c.dice.between(0, 2*time.Second)>>c.dice.below(3)) == nil; n++ {
				step(c, fmt.Sprint(c.name, "-", n))
			}
		})
	}
}

func (c *shopper) order(id string) {
	if c.Splitter && c.dice.percent(8) {
		c.spawn(c.splitAmongEvents)
	}
	err := c.update(func(tx *picket.Tx) error {
		return errors.Join(tx.Add([]byte(firstCounter), 1), tx.Add([]byte(secondCounter), -1), tx.Append([]byte(events), []byte(id)))
	})
	c.history.note("order %s ends with: %v", id, err)
	c.shop.locked(func() { c.shop.orders[id] = err })
}

// splitAmongEvents puts a border among the keys that the next events will get.
func (c *shopper) splitAmongEvents() {
	soon := hlc.At(time.Now().Add(rig.Skew + c.dice.between(0, 1500*time.Millisecond)))
	c.splitAt(fmt.Appendf(nil, "%s%016d", events, soon))
}

func (c *shopper) splitAt(border []byte) {
	ctx, cancel := context.WithTimeout(c.ctx, shopTimeout)
	defer cancel()
	_ = oneOf(c.dice, c.Machines...).within(ctx, func(ctx context.Context, p *process) error { // a split may fail like anything else
		return p.member.Load().Split(ctx, border)
	})
}

func (c *shopper) tail(string) {
	rest := picket.Prefix([]byte(events))
	if n := len(c.shop.tailed); n > 0 {
		rest.Start = span.Next([]byte(c.shop.tailed[n-1]))
	}
	_ = c.use(func(ctx context.Context, db *picket.DB) error { // what it has found before a failure counts
		return db.View(ctx, func(tx *picket.Tx) error {
			for item, err := range tx.Scan(rest) {
				if err != nil {
					return err
				}
				c.shop.tailed = append(c.shop.tailed, string(item.Key))
			}
			return nil
		})
	})
}

// visit makes a session, and at about its deadline either uses it or keeps it for good.
func (c *shopper) visit(id string) {
	key, ttl := sessions+id, c.dice.between(200*time.Millisecond, 2*time.Second)
	l := life{earliest: time.Now().Add(rig.Skew + ttl)}
	err := c.update(func(tx *picket.Tx) error { return tx.PutFor([]byte(key), []byte(id), ttl) })
	l.latest = time.Now().Add(rig.Skew + ttl)
	c.shop.locked(func() { c.shop.lives[key] = l })
	if err != nil {
		return
	}
	untilDeadline := l.latest.Sub(time.Now().Add(rig.Skew))
	if c.dice.percent(50) {
		time.Sleep(untilDeadline - c.dice.between(0, 120*time.Millisecond))
		_ = c.update(func(tx *picket.Tx) error { return tx.Put([]byte(key), []byte(forGood)) }) // the store's history shows if it has
		return
	}
	_ = c.update(func(tx *picket.Tx) error { // the store's history shows if it has
		if _, err := tx.Get([]byte(key)); err != nil {
			return err
		}
		time.Sleep(c.dice.between(0, 2*max(untilDeadline, time.Millisecond)))
		return tx.Put([]byte(visits+id), nil)
	})
}

func appendToStock(tx *picket.Tx, id string) error {
	list, err := tx.Get([]byte(stock))
	if err != nil && !errors.Is(err, picket.ErrNotFound) {
		return errors.Join(errUnread, err)
	}
	return tx.Put([]byte(stock), fmt.Appendf(list, " %s", id))
}

func (c *shopper) restock(id string) {
	err := c.update(func(tx *picket.Tx) error { return appendToStock(tx, id) })
	c.shop.locked(func() { c.shop.restocks[id] = err })
}

// restockFromOutside is a domain whose application is slow to decide, and then insists.
func (c *shopper) restockFromOutside(name string) {
	id := txn.ID{Coordinator: name}
	staged := c.use(func(ctx context.Context, db *picket.DB) error {
		// A stage whose outcome was unknown may have landed after its abort.
		if err := abortAll(ctx, db); err != nil {
			return err
		}
		return pickettxn.New(participant, db).Stage(ctx, id, func(_ context.Context, tx *picket.Tx) error { return appendToStock(tx, name) })
	})
	outcome := picket.ErrRolledBack
	if staged == nil {
		time.Sleep(c.dice.between(0, 8*time.Second) >> c.dice.below(4))
	}
	if staged == nil && c.dice.percent(80) {
		outcome = c.confirm(id)
	}
	c.history.note("the outside stage %s has %v, and ends with: %v", name, staged, outcome)
	c.shop.locked(func() { c.shop.restocks[name] = outcome })
}

func (c *shopper) confirm(id txn.ID) error {
	for began := time.Now(); time.Since(began) < 3*healTime; time.Sleep(200 * time.Millisecond) {
		doors := c.doors
		// An embedded writer that has won every cell keeps the nodes out of service for as long as it runs.
		if time.Since(began) > healTime {
			for _, app := range c.apps {
				doors = append(slices.Clip(doors), embedded(app))
			}
		}
		err := c.useOneOf(doors, func(ctx context.Context, db *picket.DB) error { return pickettxn.New(participant, db).Confirm(ctx, id) })
		if err == nil {
			c.shop.confirmed++
			return nil
		}
	}
	return errNeverConfirmed
}

var errNeverConfirmed = errors.New("no confirm has got through")

func abortAll(ctx context.Context, db *picket.DB) error {
	p := pickettxn.New(participant, db)
	ids, err := p.Staged(ctx)
	for _, id := range ids {
		err = errors.Join(err, p.Abort(ctx, id))
	}
	return err
}
