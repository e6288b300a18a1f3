package bolt

import "github.com/picketdb/picket/internal/cypher/value"

// routeSeconds is how long a driver keeps a routing table. It drops a node that fails it at once, so this is how soon it finds a new one.
const routeSeconds = 5

// systemDatabase runs no statement here. Drivers ask for its table to check a login.
const systemDatabase = "system"

// route gives each node every role, since any of them takes any request. So bookmarks have no say in it.
func (s *session) route(r request) (value.Map, error) {
	database, err := databaseIn(r.mapAt(2), systemDatabase)
	if err != nil {
		return nil, err
	}
	if err := s.check(r.ctx); err != nil {
		return nil, err
	}
	live, err := s.door.member.BoltAddresses()
	if err != nil {
		return nil, refusal(codeUnavailable, "this node is out of the cluster: %v", err)
	}
	var servers value.List
	for _, role := range []value.String{"ROUTE", "READ", "WRITE"} {
		servers = append(servers, value.Map{"role": role, "addresses": listOf(live)})
	}
	table := value.Map{"ttl": value.Int(routeSeconds), "servers": servers}
	// A driver files the table under this name. If it had asked for none and were given one, it would find no table for its next
	// session, and could ask only the node in its URL, which may be dead: see TestNeo4jsDriverMergesThroughAKill.
	if database != "" {
		table["db"] = database
	}
	return value.Map{"rt": table}, nil
}
