package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
)

// A testShop is an instance whose requests need no socket, and whose emails go to a channel.
type testShop struct {
	*shop
	t    *testing.T
	sent chan email
}

func newTestShop(t *testing.T, db *picket.DB) testShop {
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	s := testShop{shop: &shop{db: db, sessionTTL: time.Hour, logger: slog.New(slog.DiscardHandler)}, t: t, sent: make(chan email, 100)}
	s.send = func(_ context.Context, e email) error {
		s.sent <- e
		return nil
	}
	return s
}

// inMemory returns a shop with a database of its own.
func inMemory(t *testing.T) testShop {
	db, err := picket.Open(t.Context(), "mem://")
	require.NoError(t, err)
	return newTestShop(t, db)
}

// onVirtualTime runs a test in which sleeps take no time.
func onVirtualTime(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC))) // Picket refuses a clock before 2026
		test(t)
	})
}

// instances returns shops that share a store.
func instances(t *testing.T, n int) (shops []testShop) {
	store := t.TempDir()
	for range n {
		db, err := picket.Join(t.Context(), store, picket.WithCacheDir(t.TempDir()))
		require.NoError(t, err)
		shops = append(shops, newTestShop(t, db))
	}
	return shops
}

// startEmails sends them until the test ends. The workers stop before the database is closed, since cleanups run in reverse.
func (s testShop) startEmails() {
	var sending sync.WaitGroup
	sending.Go(func() { assert.NoError(s.t, s.sendEmails(s.t.Context())) })
	s.t.Cleanup(sending.Wait)
}

// do takes a request such as "GET /totals".
func (s testShop) do(request, token, body string) (status int, reply string) {
	method, path, _ := strings.Cut(request, " ")
	r, w := httptest.NewRequestWithContext(s.t.Context(), method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+token)
	s.routes().ServeHTTP(w, r)
	return w.Code, strings.TrimSpace(w.Body.String())
}

func (s testShop) expect(status int, request, token, body string) (reply string) {
	s.t.Helper()
	got, reply := s.do(request, token, body)
	require.Equal(s.t, status, got, "%s %s: %s", request, body, reply)
	return reply
}

func get[T any](s testShop, path, token string) (reply T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.expect(http.StatusOK, "GET "+path, token, "")), &reply))
	return reply
}

// open stocks apples, and returns a customer's token.
func (s testShop) open(apples int, customer string) string {
	s.expect(http.StatusOK, "PUT /stock/apple", "", fmt.Sprintf(`{"quantity": %d}`, apples))
	var session struct{ Token string }
	require.NoError(s.t, json.Unmarshal([]byte(s.expect(http.StatusCreated, "POST /sessions", "", fmt.Sprintf(`{"email": %q}`, customer))), &session))
	return session.Token
}

func (s testShop) applesLeft() int64 { return *get[stockLevel](s, "/stock/apple", "").Quantity }

// awaitEmails watches the total, so it needs no sleep.
func (s testShop) awaitEmails(n int) {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	changes := s.db.Watch(ctx, picket.Prefix([]byte(emailsTotal)))
	if get[totals](s, "/totals", "").Emails >= int64(n) {
		return
	}
	for commit, err := range changes {
		require.NoError(s.t, err)
		if string(commit.Changes[0].Value) == fmt.Sprint(n) {
			return
		}
	}
}

const oneApple = `{"item": "apple", "quantity": 1}`

func TestAnOrderThatIsSentAgainIsPlacedOnce(t *testing.T) {
	s := inMemory(t)
	token := s.open(1, "ada@example.com")
	first := s.expect(http.StatusCreated, "PUT /orders/a", token, oneApple)
	require.Equal(t, first, s.expect(http.StatusOK, "PUT /orders/a", token, oneApple))
	require.Contains(t, s.expect(http.StatusConflict, "PUT /orders/a", token, `{"item": "apple", "quantity": 2}`), "it is for 1 of apple")
	require.Contains(t, s.expect(http.StatusConflict, "PUT /orders/b", token, oneApple), "0 of apple left")
	require.Equal(t, totals{Orders: 1}, get[totals](s, "/totals", ""))
}

func TestTheIndexHasACustomersOwnOrdersNewestFirst(t *testing.T) {
	onVirtualTime(t, func(t *testing.T) {
		s := inMemory(t)
		ada, other := s.open(1000, "ada@example.co"), s.open(1000, "ada@example.com")
		require.Equal(t, "[]", s.expect(http.StatusOK, "GET /orders", ada, ""))
		for i := range pageSize + 1 {
			time.Sleep(time.Second)
			s.expect(http.StatusCreated, fmt.Sprint("PUT /orders/", i), ada, oneApple)
		}
		s.expect(http.StatusCreated, "PUT /orders/1", other, oneApple)
		orders := get[[]order](s, "/orders", ada)
		require.Len(t, orders, pageSize)
		for i, o := range orders {
			require.Equal(t, "ada@example.co "+fmt.Sprint(pageSize-i), o.Customer+" "+o.ID)
		}

		events := get[[]event](s, "/events", "")
		require.Len(t, events, pageSize)
		require.Equal(t, "sold 1 of apple", events[0].Text)
		require.Len(t, get[[]event](s, "/events?after="+events[pageSize-1].ID, ""), 2)
	})
}

func TestASessionExpires(t *testing.T) {
	onVirtualTime(t, func(t *testing.T) {
		s := inMemory(t)
		token := s.open(2, "ada@example.com")
		time.Sleep(59 * time.Minute)
		s.expect(http.StatusCreated, "PUT /orders/a", token, oneApple)
		time.Sleep(2 * time.Minute)
		s.expect(http.StatusUnauthorized, "PUT /orders/b", token, oneApple)
	})
}

func TestAnEmailIsTriedUntilItIsSent(t *testing.T) {
	onVirtualTime(t, func(t *testing.T) {
		s := inMemory(t)
		send, backUp := s.send, time.Now().Add(time.Minute)
		s.send = func(ctx context.Context, e email) error {
			if time.Now().Before(backUp) {
				return errors.New("the mail service is down")
			}
			return send(ctx, e)
		}
		s.startEmails()
		token := s.open(1, "ada@example.com")
		s.expect(http.StatusCreated, "PUT /orders/a", token, oneApple)
		time.Sleep(30 * time.Second)
		require.False(t, get[[]order](s, "/orders", token)[0].Emailed)
		time.Sleep(10 * time.Minute)
		require.True(t, get[[]order](s, "/orders", token)[0].Emailed)
		require.Len(t, s.sent, 1)
		require.Equal(t, "order a is for 1 of apple", (<-s.sent).Text)
	})
}

func TestBadRequestsAreRefusedAndChangeNothing(t *testing.T) {
	s := inMemory(t)
	token := s.open(5, "ada@example.com")
	for _, c := range []struct{ request, body, want string }{
		{"PUT /orders/a", ``, "the body must be like"},
		{"PUT /orders/a", `{"item": "apple", "quantity": 1.5}`, "the body must be like"},
		{"PUT /orders/a", `{"item": "apple", "quantity": 1, "price": 0}`, "unknown field"},
		{"PUT /orders/a", oneApple + "}", "nothing after it"},
		{"PUT /orders/a", strings.Repeat(" ", maxBodySize) + oneApple, "too large"},
		{"PUT /orders/a", `{"item": "apple", "quantity": -1}`, "from 1 to"},
		{"PUT /orders/a", `{"quantity": 1}`, "the item must be"},
		{"PUT /orders/a%2Fb", oneApple, "ID must be"},
		{"PUT /stock/apple", `{}`, "from 0 to"},
		{"PUT /stock/apple", `{"quantity": 9223372036854775807}`, "from 0 to"},
		{"GET /stock/" + strings.Repeat("a", 65), ``, "the item must be"},
		{"POST /sessions", `{"email": "Ada <ada@example.com>"}`, "must be an address"},
		{"GET /events?after=%00", ``, "an event's ID"},
	} {
		require.Contains(t, s.expect(http.StatusBadRequest, c.request, token, c.body), c.want)
	}
	s.expect(http.StatusNotFound, "PUT /orders/a", token, `{"item": "pear", "quantity": 1}`)
	s.expect(http.StatusUnauthorized, "PUT /orders/a", "", oneApple)
	s.expect(http.StatusUnauthorized, "GET /orders", "guess", "")
	require.EqualValues(t, 5, s.applesLeft())
	require.Zero(t, get[totals](s, "/totals", ""))
}

func TestTheClientIsToldWhetherItsRequestMayHaveTakenEffect(t *testing.T) {
	status, text := explain(&picket.UnknownError{Cause: context.DeadlineExceeded})
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.Contains(t, text, "send the same one again")

	s := inMemory(t)
	require.NoError(t, s.db.Close())
	require.Contains(t, s.expect(http.StatusServiceUnavailable, "PUT /stock/apple", "", `{"quantity": 1}`), "nothing has changed")
}

func TestAStockThatIsNoNumberIsNotCalledAnOutage(t *testing.T) {
	s := inMemory(t)
	require.NoError(t, s.db.Update(t.Context(), func(tx *picket.Tx) error { return tx.Put(stockKey("apple"), []byte("lots")) }))
	s.expect(http.StatusInternalServerError, "GET /stock/apple", "", "")
}

func TestInstancesSellEachAppleOnce(t *testing.T) {
	shops := instances(t, 3)
	token := shops[0].open(20, "ada@example.com")
	var buying sync.WaitGroup
	statuses := make(chan int, 90)
	for _, s := range shops {
		s.startEmails()
		// Each order goes to every instance at once.
		for id := range 30 {
			buying.Go(func() {
				status, _ := s.do(fmt.Sprint("PUT /orders/", id), token, oneApple)
				statuses <- status
			})
		}
	}
	buying.Wait()
	close(statuses)
	counts := map[int]int{}
	for status := range statuses {
		counts[status]++
	}
	require.Equal(t, map[int]int{http.StatusCreated: 20, http.StatusOK: 40, http.StatusConflict: 30}, counts)
	shops[1].awaitEmails(20)
	require.Zero(t, shops[2].applesLeft())
	require.Equal(t, totals{Orders: 20, Emails: 20}, get[totals](shops[2], "/totals", ""))
}

func TestAnotherInstanceCarriesOn(t *testing.T) {
	shops := instances(t, 2)
	token := shops[0].open(2, "ada@example.com")
	shops[0].expect(http.StatusCreated, "PUT /orders/a", token, oneApple)
	require.NoError(t, shops[0].db.Close())

	shops[1].startEmails()
	shops[1].expect(http.StatusOK, "PUT /orders/a", token, oneApple)
	shops[1].expect(http.StatusCreated, "PUT /orders/b", token, oneApple)
	shops[1].awaitEmails(2)
	require.Zero(t, shops[1].applesLeft())
}
