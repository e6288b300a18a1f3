package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/mail"
	"regexp"
	"strings"

	"github.com/picketdb/picket"
)

const (
	maxBodySize  = 4 << 10
	maxEmailSize = 254
	maxQuantity  = 1_000_000_000
)

var errBadRequest = errors.New("bad request")

// A handler returns a status and what to send as JSON, or an error.
type handler func(*http.Request) (status int, reply any, err error)

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, h := range map[string]handler{
		"PUT /stock/{item}": s.putStock,
		"GET /stock/{item}": s.getStock,
		"POST /sessions":    s.postSession,
		"PUT /orders/{id}":  s.putOrder,
		"GET /orders":       s.getOrders,
		"GET /events":       s.getEvents,
		"GET /totals":       s.getTotals,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.answer(w, r, h) })
	}
	return http.MaxBytesHandler(mux, maxBodySize)
}

func (s *shop) answer(w http.ResponseWriter, r *http.Request, h handler) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	status, reply, err := h(r.WithContext(ctx))
	if err != nil {
		var text string
		status, text = explain(err)
		reply = map[string]string{"error": text}
	}
	if status >= http.StatusInternalServerError {
		s.logger.Error("a request has failed", "request", r.Pattern, "error", err)
	}
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // it fails only if the client has gone
}

// explain keeps the database's own words, which name stores and addresses, from the client.
func explain(err error) (status int, text string) {
	switch {
	case errors.Is(err, errBadRequest):
		return http.StatusBadRequest, err.Error()
	case errors.Is(err, errNoSession):
		return http.StatusUnauthorized, err.Error()
	case errors.Is(err, errNoItem):
		return http.StatusNotFound, err.Error()
	case errors.Is(err, errOutOfStock), errors.Is(err, errIDInUse):
		return http.StatusConflict, err.Error()
	case errors.Is(err, picket.ErrNotNumber), errors.Is(err, picket.ErrOverflow):
		return http.StatusInternalServerError, "a stored number is not valid, and nothing has changed"
	case errors.Is(err, picket.ErrUnknown):
		return http.StatusServiceUnavailable, "the request may have taken effect: send the same one again, to any instance"
	}
	return http.StatusServiceUnavailable, "the database is not available, and nothing has changed: try again"
}

// readBody requires one JSON object, with no field that into lacks.
func readBody(r *http.Request, into any, example string) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err != nil {
		return fmt.Errorf("%w: the body must be like %s: %w", errBadRequest, example, err)
	}
	_, err = decoder.Token()
	if !errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: the body must be like %s, with nothing after it", errBadRequest, example)
	}
	return nil
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func checkName(what, name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%w: %s must be 1 to 64 letters, digits, dashes and underscores", errBadRequest, what)
	}
	return nil
}

func checkQuantity(n *int64, least int64) error {
	if n == nil || *n < least || *n > maxQuantity {
		return fmt.Errorf("%w: the quantity must be from %d to %d", errBadRequest, least, maxQuantity)
	}
	return nil
}

func token(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

type stockLevel struct {
	Quantity *int64 `json:"quantity"`
}

func (s *shop) putStock(r *http.Request) (int, any, error) {
	var level stockLevel
	err := readBody(r, &level, `{"quantity": 7}`)
	if err == nil {
		err = errors.Join(checkName("the item", r.PathValue("item")), checkQuantity(level.Quantity, 0))
	}
	if err != nil {
		return 0, nil, err
	}
	return http.StatusOK, level, s.setStock(r.Context(), r.PathValue("item"), *level.Quantity)
}

func (s *shop) getStock(r *http.Request) (int, any, error) {
	if err := checkName("the item", r.PathValue("item")); err != nil {
		return 0, nil, err
	}
	n, err := s.stock(r.Context(), r.PathValue("item"))
	return http.StatusOK, stockLevel{&n}, err
}

func (s *shop) postSession(r *http.Request) (int, any, error) {
	var body struct{ Email string }
	err := readBody(r, &body, `{"email": "ada@example.com"}`)
	if err != nil {
		return 0, nil, err
	}
	parsed, err := mail.ParseAddress(body.Email)
	if err != nil || parsed.Address != body.Email || len(body.Email) > maxEmailSize {
		return 0, nil, fmt.Errorf("%w: the email must be an address like ada@example.com", errBadRequest)
	}
	token, err := s.signIn(r.Context(), body.Email)
	return http.StatusCreated, map[string]string{"token": token}, err
}

func (s *shop) putOrder(r *http.Request) (int, any, error) {
	var body struct {
		Item     string
		Quantity int64
	}
	err := readBody(r, &body, `{"item": "apple", "quantity": 2}`)
	if err == nil {
		err = errors.Join(checkName("the order's ID", r.PathValue("id")), checkName("the item", body.Item), checkQuantity(&body.Quantity, 1))
	}
	if err != nil {
		return 0, nil, err
	}
	o, placed, err := s.place(r.Context(), token(r), order{ID: r.PathValue("id"), Item: body.Item, Quantity: body.Quantity})
	if placed {
		return http.StatusCreated, o, err
	}
	return http.StatusOK, o, err
}

func (s *shop) getOrders(r *http.Request) (int, any, error) {
	orders, err := s.recentOrders(r.Context(), token(r))
	return http.StatusOK, orders, err
}

func (s *shop) getEvents(r *http.Request) (int, any, error) {
	after := r.URL.Query().Get("after")
	if after != "" && !validName.MatchString(after) {
		return 0, nil, fmt.Errorf("%w: after must be an event's ID", errBadRequest)
	}
	events, err := s.events(r.Context(), after)
	return http.StatusOK, events, err
}

func (s *shop) getTotals(r *http.Request) (int, any, error) {
	t, err := s.totals(r.Context())
	return http.StatusOK, t, err
}
