//go:build pinned

// Package pinned is never built. Its imports keep requirements in go.mod that go mod tidy would otherwise drop.
package pinned

// Pebble's errors package requires a genproto from before googleapis/api and googleapis/rpc became modules of their own.
// Unless Picket requires a later one, a module that uses Picket finds those packages twice, and its go mod tidy
// ends in an ambiguous import. TestInstallingFromAGitURL does that.
import _ "google.golang.org/genproto/protobuf/ptype"
