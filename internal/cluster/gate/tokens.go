package gate

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"time"

	"github.com/golang-jwt/jwt/v5"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/codec"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
)

const (
	// tokenLife is etcd's. It counts from the login, and on each node also from the token's last use there.
	tokenLife = 5 * time.Minute
	// rememberedTokens is how many a node keeps the last use of.
	rememberedTokens = 65_536
)

// tokens are signed, so any node can verify one with nothing stored. The key depends on
// the hash of the user's password, so a new password ends the tokens of the old one.
type tokens struct {
	secret []byte
	clock  *hlc.Clock
	used   *lru.Cache[string, tokenUse]
}

// A tokenUse is a token that has been verified.
type tokenUse struct {
	user    string
	hash    []byte
	expires time.Time
}

func newTokens(secret []byte, clock *hlc.Clock) *tokens {
	used, _ := lru.New[string, tokenUse](rememberedTokens) // the only error is for a size below one
	return &tokens{secret: secret, clock: clock, used: used}
}

// sign returns a digest of its parts that takes the secret to make.
func sign(secret []byte, purpose string, parts ...[]byte) []byte {
	var message codec.Encoder
	message.Text(purpose)
	for _, part := range parts {
		message.Bytes(part)
	}
	mac := hmac.New(sha256.New, secret)
	mac.Write(message)
	return mac.Sum(nil)
}

func (t *tokens) keyOf(user *accounts.User) []byte {
	return sign(t.secret, "token", []byte(user.Name), user.Hash)
}

func (t *tokens) issue(user *accounts.User) (string, error) {
	claims := jwt.RegisteredClaims{Subject: user.Name, ExpiresAt: jwt.NewNumericDate(t.clock.Physical().Time().Add(tokenLife))}
	return jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(t.keyOf(user))
}

// verify returns the name of the token's user, or kv.ErrBadToken.
func (t *tokens) verify(set *accounts.Set, caller Caller) (string, error) {
	use, known := t.used.Get(caller.Token)
	if !known {
		var err error
		if use, err = t.parse(set, caller.Token); err != nil {
			return "", kv.ErrBadToken
		}
	}
	now := t.clock.Physical().Time()
	user, err := set.User(use.user)
	if err != nil || !bytes.Equal(user.Hash, use.hash) || now.After(use.expires) && !caller.Admitted {
		return "", kv.ErrBadToken
	}
	if next := now.Add(tokenLife); !known || next.Sub(use.expires) > time.Second {
		use.expires = next
		t.used.Add(caller.Token, use)
	}
	return use.user, nil
}

// parse checks the signature, and leaves the time to its caller.
func (t *tokens) parse(set *accounts.Set, token string) (use tokenUse, _ error) {
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) {
		user, err := set.User(claims.Subject)
		if err != nil || claims.ExpiresAt == nil {
			return nil, kv.ErrBadToken
		}
		use = tokenUse{user: user.Name, hash: user.Hash, expires: claims.ExpiresAt.Time}
		return t.keyOf(user), nil
	}, jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithoutClaimsValidation())
	return use, err
}
