package bolt

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/picketdb/picket/internal/cypher/value"
)

const (
	// defaultDatabase is what drivers and their examples expect.
	defaultDatabase = "neo4j"
	bookmarkPrefix  = "picket:"
	// maxTransactionTime bounds any transaction, whatever timeout it asks for.
	maxTransactionTime = time.Hour
)

// settings are what a client asks of a transaction.
type settings struct {
	database value.String
	readOnly bool
	// timeout is 0 if it asks for none.
	timeout time.Duration
	// after is the highest revision of its bookmarks.
	after int64
}

// settingsIn passes over tx_metadata, and the filters for notifications, of which there are none.
func settingsIn(extra value.Map) (s settings, err error) {
	var (
		mode         value.String
		milliseconds value.Int
		bookmarks    value.List
	)
	err = errors.Join(entry(extra, "mode", &mode), entry(extra, "tx_timeout", &milliseconds), entry(extra, "bookmarks", &bookmarks))
	switch {
	case err != nil:
		return s, err
	case mode != "" && mode != "r" && mode != "w":
		return s, refusal(codeInvalid, `the mode is %.40q, and must be "r" or "w"`, mode)
	case milliseconds < 0:
		return s, refusal(codeInvalid, "the timeout is %d ms, and must not be negative", milliseconds)
	}
	s.readOnly = mode == "r"
	s.timeout = time.Duration(min(int64(milliseconds), maxTransactionTime.Milliseconds())) * time.Millisecond
	for _, b := range bookmarks {
		revision, err := revisionOf(b)
		if err != nil {
			return s, err
		}
		s.after = max(s.after, revision)
	}
	name, err := databaseIn(extra)
	s.database = cmp.Or(name, defaultDatabase)
	return s, err
}

// databaseIn returns the name as the client has spelled it, which may be empty.
func databaseIn(extra value.Map, alsoKnown ...string) (value.String, error) {
	var name, impersonated value.String
	err := errors.Join(entry(extra, "db", &name), entry(extra, "imp_user", &impersonated))
	switch {
	case err != nil:
		return "", err
	case impersonated != "":
		return "", refusal(codeForbidden, "impersonation is not supported: log in as %.100q", impersonated)
	case !slices.Contains(append(alsoKnown, "", defaultDatabase, "picket"), strings.ToLower(string(name))):
		return "", refusal(codeNoDatabase, `there is no database %.100q: this one is called "neo4j" or "picket", and needs no name`, name)
	}
	return name, nil
}

func bookmarkOf(revision int64) value.String {
	return value.String(bookmarkPrefix + strconv.FormatInt(revision, 10))
}

func revisionOf(bookmark value.Value) (int64, error) {
	text, _ := bookmark.(value.String) // anything else is refused as the empty string is
	digits, ours := strings.CutPrefix(string(text), bookmarkPrefix)
	revision, err := strconv.ParseUint(digits, 10, 63)
	if !ours || err != nil {
		return 0, refusal(codeBookmark, "the bookmark %.100q is not one of Picket's", text)
	}
	return int64(revision), nil
}

// checkSnapshot needs no wait. A snapshot has every commit that had returned on any node, and so all that a true bookmark can name.
func (s settings) checkSnapshot(revision int64) error {
	if revision < s.after {
		return refusal(codeBookmark, "the bookmark %q is from the future, so it is not from this database", bookmarkOf(s.after))
	}
	return nil
}
