package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/kv"
)

// leastRevision is in the first days of 2026, and above any Unix time in seconds or milliseconds.
const leastRevision = 1 << 42

// A moment is the value of --at: a revision, or kv.Now if the flag is not given.
type moment hlc.Timestamp

func (a *app) addAt(cmd *cobra.Command, usage string) {
	cmd.Flags().Var(&a.at, "at", usage+" this `moment`: a revision, or a time such as 2027-01-31T09:30:00Z")
}

func (m *moment) Set(text string) error {
	if revision, err := strconv.ParseInt(text, 10, 64); err == nil {
		*m = moment(revision)
		if revision < leastRevision {
			return errors.New("that is not a revision: a write prints its own with --json")
		}
		return nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return errors.New("want a revision, or an RFC 3339 time with its zone, such as 2027-01-31T09:30:00Z or 2027-01-31T10:30:00+01:00")
	}
	// The last revision before that time.
	*m = moment(hlc.At(t) - 1)
	if *m < leastRevision || t.After(hlc.Max.Time()) {
		return errors.New("no database has a revision from that time")
	}
	return nil
}

func (m *moment) String() string {
	if *m == moment(kv.Now) {
		return ""
	}
	return strconv.FormatInt(int64(*m), 10)
}

func (*moment) Type() string { return "moment" }
