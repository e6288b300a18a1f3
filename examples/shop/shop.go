package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/queue"
	"github.com/picketdb/picket/tuple"
)

// A shop is one instance. It keeps nothing in memory, so any instance can take any request.
type shop struct {
	db         *picket.DB
	sessionTTL time.Duration
	send       func(context.Context, email) error
	logger     *slog.Logger
}

// Keys with one variable part are text, which is easy to give to the picket command. Those with more are tuples.
const (
	eventsPrefix = "events/"
	ordersTotal  = "total/orders"
	emailsTotal  = "total/emails"
)

func stockKey(item string) []byte { return []byte("stock/" + item) }

// sessionKey has a hash, so that a copy of the database does not give away the tokens.
func sessionKey(token string) []byte {
	return fmt.Appendf(nil, "session/%x", sha256.Sum256([]byte(token)))
}

func orderKey(customer, id string) []byte {
	return tuple.Pack(tuple.Asc("order"), tuple.Asc(customer), tuple.Asc(id))
}

// recentKey is an index of each customer's orders, the newest first.
func recentKey(o order) []byte {
	return tuple.Pack(tuple.Asc("recent"), tuple.Asc(o.Customer), tuple.Desc(o.Placed), tuple.Asc(o.ID))
}

var emails = queue.New("emails")

// pageSize bounds each list.
const pageSize = 100

var (
	errNoSession  = errors.New("the session is unknown or has expired: POST /sessions, and send its token as Authorization: Bearer TOKEN")
	errNoItem     = errors.New("the shop has no such item")
	errOutOfStock = errors.New("there is not enough in stock")
	errIDInUse    = errors.New("another order of yours has that ID")
)

type order struct {
	ID       string    `json:"id"`
	Customer string    `json:"customer"`
	Item     string    `json:"item"`
	Quantity int64     `json:"quantity"`
	Placed   time.Time `json:"placed"`
	Emailed  bool      `json:"emailed"`
}

func getOrder(tx *picket.Tx, key []byte) (o order, _ error) {
	value, err := tx.Get(key)
	if err != nil {
		return o, err
	}
	err = json.Unmarshal(value, &o)
	return o, err
}

func putOrder(tx *picket.Tx, o order) error {
	value, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return tx.Put(orderKey(o.Customer, o.ID), value)
}

func getNumber(tx *picket.Tx, key []byte) (int64, error) {
	value, err := tx.Get(key)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the value of %q is %w", key, picket.ErrNotNumber)
	}
	return n, nil
}

func getStock(tx *picket.Tx, item string) (int64, error) {
	n, err := getNumber(tx, stockKey(item))
	if errors.Is(err, picket.ErrNotFound) {
		return 0, fmt.Errorf("%w: %s", errNoItem, item)
	}
	return n, err
}

func getCustomer(tx *picket.Tx, token string) (string, error) {
	customer, err := tx.Get(sessionKey(token))
	if errors.Is(err, picket.ErrNotFound) {
		return "", errNoSession
	}
	return string(customer), err
}

func (s *shop) setStock(ctx context.Context, item string, quantity int64) error {
	return s.db.Update(ctx, func(tx *picket.Tx) error { return tx.Put(stockKey(item), strconv.AppendInt(nil, quantity, 10)) })
}

func (s *shop) stock(ctx context.Context, item string) (n int64, err error) {
	err = s.db.View(ctx, func(tx *picket.Tx) (err error) {
		n, err = getStock(tx, item)
		return err
	})
	return n, err
}

func (s *shop) signIn(ctx context.Context, customer string) (token string, err error) {
	token = rand.Text()
	err = s.db.Update(ctx, func(tx *picket.Tx) error {
		return tx.PutFor(sessionKey(token), []byte(customer), s.sessionTTL)
	})
	return token, err
}

// place is safe to repeat, since the customer chooses the order's ID. It returns the order, and whether this call placed it.
func (s *shop) place(ctx context.Context, token string, wanted order) (o order, placed bool, err error) {
	err = s.db.Update(ctx, func(tx *picket.Tx) error {
		customer, err := getCustomer(tx, token)
		if err != nil {
			return err
		}
		// Each run sets both results, since an earlier one may have lost a conflict.
		o, err = getOrder(tx, orderKey(customer, wanted.ID))
		placed = errors.Is(err, picket.ErrNotFound)
		switch {
		case placed:
			o = wanted
			o.Customer, o.Placed = customer, time.Now().UTC()
			return sell(tx, o)
		case err == nil && (o.Item != wanted.Item || o.Quantity != wanted.Quantity):
			return fmt.Errorf("%w: it is for %d of %s", errIDInUse, o.Quantity, o.Item)
		}
		return err
	})
	return o, placed, err
}

// sell reads only the item's stock, so orders for different items do not conflict.
func sell(tx *picket.Tx, o order) error {
	left, err := getStock(tx, o.Item)
	if err != nil {
		return err
	}
	if left < o.Quantity {
		return fmt.Errorf("%w: %d of %s left", errOutOfStock, left, o.Item)
	}
	return errors.Join(
		tx.Add(stockKey(o.Item), -o.Quantity),
		putOrder(tx, o),
		tx.Put(recentKey(o), nil),
		tx.Add([]byte(ordersTotal), 1),
		tx.Append([]byte(eventsPrefix), fmt.Appendf(nil, "sold %d of %s", o.Quantity, o.Item)),
		emails.Enqueue(tx, orderKey(o.Customer, o.ID)),
	)
}

// recentOrders returns the customer's last page of orders, the newest first.
func (s *shop) recentOrders(ctx context.Context, token string) ([]order, error) {
	var orders []order
	err := s.db.View(ctx, func(tx *picket.Tx) error {
		customer, err := getCustomer(tx, token)
		if err != nil {
			return err
		}
		var keys [][]byte
		for item, err := range tx.Scan(tuple.Prefix(tuple.Asc("recent"), tuple.Asc(customer))) {
			var id string
			if err == nil {
				err = tuple.Unpack(item.Key, nil, nil, nil, &id)
			}
			if err != nil {
				return err
			}
			keys = append(keys, orderKey(customer, id))
			if len(keys) == pageSize {
				break
			}
		}
		items, err := tx.GetMany(keys...)
		orders = make([]order, len(items))
		for i, item := range items {
			err = errors.Join(err, json.Unmarshal(item.Value, &orders[i]))
		}
		return err
	})
	return orders, err
}

type event struct {
	ID   string `json:"id"`
	Text string `json:"text"`
}

// events returns a page of those after an ID. A caller who goes on from the last misses none.
func (s *shop) events(ctx context.Context, after string) ([]event, error) {
	events, keys := []event{}, picket.Prefix([]byte(eventsPrefix))
	keys.Start = []byte(eventsPrefix + after + "\x00")
	err := s.db.View(ctx, func(tx *picket.Tx) error {
		for item, err := range tx.Scan(keys) {
			if err != nil || len(events) == pageSize {
				return err
			}
			events = append(events, event{ID: string(item.Key[len(eventsPrefix):]), Text: string(item.Value)})
		}
		return nil
	})
	return events, err
}

type totals struct {
	Orders int64 `json:"orders"`
	Emails int64 `json:"emails"`
}

func (s *shop) totals(ctx context.Context) (t totals, err error) {
	err = s.db.View(ctx, func(tx *picket.Tx) (err error) {
		for key, total := range map[string]*int64{ordersTotal: &t.Orders, emailsTotal: &t.Emails} {
			*total, err = getNumber(tx, []byte(key))
			if err != nil && !errors.Is(err, picket.ErrNotFound) {
				return err
			}
		}
		return nil
	})
	return t, err
}
