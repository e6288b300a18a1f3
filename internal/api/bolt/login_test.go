package bolt

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket/graph"
	"github.com/picketdb/picket/internal/accounts"
	"github.com/picketdb/picket/internal/base/span"
	"github.com/picketdb/picket/internal/cypher/value"
	"github.com/picketdb/picket/internal/testing/sim"
)

func basic(name, password value.String) value.Map {
	return value.Map{"scheme": value.String("basic"), "principal": name, "credentials": password}
}

func (s site) change(edit func(*accounts.Set) error) {
	require.NoError(s.t, s.machine.ChangeAccounts(s.t.Context(), edit))
}

func (s site) addAnn() {
	s.change(func(set *accounts.Set) error {
		return errors.Join(sim.EnableLogins(set), sim.AddUser(set, "ann", "secret"))
	})
}

func (s site) allowAnn(read, write bool) {
	keys := span.Prefix([]byte(graph.DefaultPrefix))
	s.change(func(set *accounts.Set) error {
		return set.Grant("ann", accounts.Permission{Key: keys.Start, End: keys.End, Read: read, Write: write})
	})
}

func (s site) connectAnn() driver {
	d := s.greet()
	d.ok(tagLogon, basic("ann", "secret"))
	return d
}

func TestALoginIsNeededOnceTheyAreEnabled(t *testing.T) {
	onNode(t, func(t *testing.T, s site) {
		nameless, named := s.connect(), s.connectAnn()
		s.addAnn()
		s.allowAnn(true, true)
		for _, d := range []driver{nameless, named} {
			d.refused(codeLoginEnded, tagRun, create, none, none)
			d.refused(codeLoginEnded, tagRoute, none, nil, none)
			d.ok(tagLogoff)
			d.ok(tagLogon, basic("ann", "secret"))
			d.query(create)
		}
		for _, auth := range []value.Map{none, basic("ann", "guess"), basic("bob", "secret"), {"scheme": value.String("bearer")}} {
			d := s.greet()
			d.write(framed(tagLogon, auth) + framed(tagRun, create, none, none))
			d.failure(codeUnauthorized)
			require.Empty(t, d.rest())
		}
		time.Sleep(10 * time.Minute)
		require.Equal(t, 2, named.nodes(), "a login outlasts a token")
	})
}

func TestChangesOfRightsAndPasswordsTakeHoldOnOpenConnections(t *testing.T) {
	onCluster(t, 2, func(t *testing.T, sites []site) {
		admin := sites[1]
		admin.addAnn()
		d := sites[0].connectAnn()
		d.refused(codeForbidden, tagRun, create, none, none)

		admin.allowAnn(true, true)
		d.query(create)
		d.ok(tagBegin, none)
		d.query(create)
		admin.allowAnn(true, false)
		d.refused(codeForbidden, tagCommit)
		d.refused(codeForbidden, tagRun, create, none, none)
		require.Equal(t, 1, d.nodes())

		d.open("MATCH (n) RETURN count(n)")
		admin.allowAnn(false, true)
		d.refused(codeForbidden, tagPull, allRows)

		admin.allowAnn(true, true)
		d.open("RETURN 1")
		admin.change(func(set *accounts.Set) error { return set.SetPassword("ann", []byte("another hash")) })
		d.refused(codeLoginEnded, tagPull, allRows)
	})
}
