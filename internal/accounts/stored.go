package accounts

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/base/keyspace"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/kv"
)

// After keyspace.Accounts, one of these says what a key holds. All but the first end in a name.
const (
	// Every change writes the header, so its revision stands for the whole set.
	headerPart = 'e'
	// Hashes lie apart from their users, so that they alone can be kept from clients.
	hashPart = 'h'
	rolePart = 'r'
	userPart = 'u'
)

func keyOf(part byte, name string) []byte {
	return keyspace.Own(keyspace.Accounts, []byte{part}, []byte(name))
}

func spanOf(part byte) span.Span { return span.Prefix(keyOf(part, "")) }

type header struct {
	Enabled  bool   `json:"enabled"`
	Revision uint64 `json:"revision"`
}

// Version returns the revision of the last change that a snapshot has, or 0.
func Version(ctx context.Context, snapshot kv.Snapshot) (hlc.Timestamp, error) {
	item, err := snapshot.Get(ctx, keyOf(headerPart, ""))
	return item.Revision, err
}

// Read returns the accounts in a snapshot. No client may read the hashes, so it takes the store, or a node's certificate.
func Read(ctx context.Context, snapshot kv.Snapshot) (Set, error) {
	t := kv.ReadOnlyTx(ctx, snapshot)
	stored, err := readRecords(&t, keyspace.AllAccounts())
	if err != nil {
		return Set{}, err
	}
	return stored.decode()
}

// ReadWithoutHashes also works through a client.
func ReadWithoutHashes(t *kv.Tx) (Set, error) {
	stored, err := readRecords(t, spanOf(headerPart), spanOf(rolePart), spanOf(userPart))
	if err != nil {
		return Set{}, err
	}
	return stored.decode()
}

// Edit changes the accounts in a transaction. It writes nothing if change fails, or leaves them as they were.
func Edit(t *kv.Tx, change func(*Set) error) error {
	before, err := readRecords(t, keyspace.AllAccounts())
	if err != nil {
		return err
	}
	set, err := before.decode()
	if err != nil {
		return err
	}
	was := header{set.Enabled, set.Revision}
	if err := change(&set); err != nil || was == (header{set.Enabled, set.Revision}) {
		return err
	}
	return before.replace(t, set)
}

// Replace stores a set in place of the database's. It reads no hash, so it also works through a client.
func Replace(t *kv.Tx, set Set) error {
	before, err := readRecords(t, spanOf(rolePart), spanOf(userPart))
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if part, name := splitKey(key); part == userPart {
			before[string(keyOf(hashPart, name))] = nil // it differs from every hash
		}
	}
	return before.replace(t, set)
}

// records are values by their stored keys.
type records map[string][]byte

func readRecords(t *kv.Tx, spans ...span.Span) (records, error) {
	found := records{}
	for _, keys := range spans {
		err := t.Scan(kv.Query{Span: keys}, func(item kv.Item) (bool, error) {
			found[string(item.Key)] = item.Value
			return true, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func splitKey(key string) (part byte, name string) {
	rest := key[len(keyspace.Own(keyspace.Accounts)):]
	if rest == "" {
		return 0, ""
	}
	return rest[0], rest[1:]
}

func (r records) decode() (set Set, err error) {
	h := header{Revision: 1}
	for _, key := range slices.Sorted(maps.Keys(r)) {
		switch part, name := splitKey(key); part {
		case headerPart:
			err = json.Unmarshal(r[key], &h)
		case rolePart:
			role := Role{Name: name}
			err = json.Unmarshal(r[key], &role)
			set.Roles = append(set.Roles, role)
		case userPart:
			user := User{Name: name, Hash: r[string(keyOf(hashPart, name))]}
			err = json.Unmarshal(r[key], &user)
			set.Users = append(set.Users, user)
		}
		if err != nil {
			return Set{}, fmt.Errorf("%w: the users and roles, at %q: %w", codec.ErrDamaged, key, err)
		}
	}
	set.Enabled, set.Revision = h.Enabled, h.Revision
	return set, nil
}

func (s *Set) encode() (_ records, err error) {
	encoded := records{}
	add := func(part byte, name string, record any) {
		value, failure := json.Marshal(record)
		encoded[string(keyOf(part, name))] = value
		err = cmp.Or(err, failure, kv.CheckWrite([]byte(cmp.Or(name, "header")), value))
	}
	add(headerPart, "", header{s.Enabled, max(s.Revision, 1)})
	for _, role := range s.Roles {
		add(rolePart, role.Name, role)
	}
	for _, user := range s.Users {
		user.Roles = slices.Sorted(slices.Values(user.Roles))
		add(userPart, user.Name, user)
		if len(user.Hash) > 0 {
			encoded[string(keyOf(hashPart, user.Name))] = user.Hash
		}
	}
	return encoded, err
}

// replace writes what differs between the records and a set.
func (r records) replace(t *kv.Tx, set Set) error {
	after, err := set.encode()
	if err != nil {
		return err
	}
	for key := range r {
		if after[key] == nil {
			err = cmp.Or(err, t.Delete([]byte(key)))
		}
	}
	for key, value := range after {
		if !bytes.Equal(r[key], value) {
			err = cmp.Or(err, t.Write(kv.Write{Key: []byte(key), Value: value}))
		}
	}
	return err
}
