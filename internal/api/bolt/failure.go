package bolt

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/api/bolt/packstream"
	"github.com/picketdb/picket/internal/cluster/gate"
	"github.com/picketdb/picket/internal/cluster/rpc"
	"github.com/picketdb/picket/internal/cypher/fault"
	"github.com/picketdb/picket/internal/kv"
)

// A code is one of Neo4j's status codes.
type code string

// Drivers run a transaction again after these, so each must mean that it has certainly not committed.
const (
	codeConflict code = "Neo.TransientError.Transaction.Outdated"
	// codeUnavailable also has a driver drop the node from its routing table.
	codeUnavailable code = "Neo.TransientError.General.DatabaseUnavailable"
	codeNoRoom      code = "Neo.TransientError.General.MemoryPoolOutOfMemoryError"
	// codeLoginEnded also has a driver log in again on each of its connections.
	codeLoginEnded code = "Neo.ClientError.Security.AuthorizationExpired"
)

// They retry none of these.
const (
	codeInvalid        code = "Neo.ClientError.Request.Invalid"
	codeNoDatabase     code = "Neo.ClientError.Database.DatabaseNotFound"
	codeUnauthorized   code = "Neo.ClientError.Security.Unauthorized"
	codeTooManyLogins  code = "Neo.ClientError.Security.AuthenticationRateLimit"
	codeForbidden      code = "Neo.ClientError.Security.Forbidden"
	codeAccessMode     code = "Neo.ClientError.Statement.AccessMode"
	codeArgument       code = "Neo.ClientError.Statement.ArgumentError"
	codeType           code = "Neo.ClientError.Statement.TypeError"
	codeBookmark       code = "Neo.ClientError.Transaction.InvalidBookmark"
	codeMixed          code = "Neo.ClientError.Transaction.ForbiddenDueToTransactionType"
	codeTerminated     code = "Neo.ClientError.Transaction.Terminated"
	codeTimedOut       code = "Neo.ClientError.Transaction.TransactionTimedOut"
	codeUnknownOutcome code = "Neo.DatabaseError.Transaction.TransactionCommitFailed"
	codeAfterCommit    code = "Neo.DatabaseError.Statement.ExecutionFailed"
	codeDamaged        code = "Neo.DatabaseError.General.StorageDamageDetected"
	codeUnknown        code = "Neo.DatabaseError.General.UnknownError"
)

// faultCodes are Neo4j's own for each class, but where it would have a driver retry what would fail again.
var faultCodes = map[fault.Class]code{
	fault.Syntax:           "Neo.ClientError.Statement.SyntaxError",
	fault.Semantic:         "Neo.ClientError.Statement.SemanticError",
	fault.ParameterMissing: "Neo.ClientError.Statement.ParameterMissing",
	fault.Type:             codeType,
	fault.Argument:         codeArgument,
	fault.Arithmetic:       "Neo.ClientError.Statement.ArithmeticError",
	fault.EntityNotFound:   "Neo.ClientError.Statement.EntityNotFound",
	fault.Connected:        "Neo.ClientError.Schema.ConstraintValidationFailed",
	fault.NotUnique:        "Neo.ClientError.Schema.ConstraintValidationFailed",
	fault.ConstraintFailed: "Neo.DatabaseError.Schema.ConstraintCreationFailed",
	fault.SchemaExists:     "Neo.ClientError.Schema.EquivalentSchemaRuleAlreadyExists",
	fault.SchemaMissing:    "Neo.ClientError.Schema.IndexNotFound",
	fault.Unsupported:      "Neo.ClientError.Statement.UnsupportedOperationError",
	fault.TooLarge:         codeArgument,
	fault.Memory:           "Neo.ClientError.General.TransactionOutOfMemoryError",
	fault.Timeout:          codeTimedOut,
}

// causeCodes are for the errors of the database and of PackStream. The first that fits counts.
var causeCodes = []struct {
	cause error
	code  code
}{
	{kv.ErrBadToken, codeLoginEnded},
	{kv.ErrNoLogin, codeLoginEnded},
	{gate.ErrLocalOnly, codeUnauthorized},
	{picket.ErrDenied, codeForbidden},
	{picket.ErrTooLarge, codeArgument},
	{packstream.ErrTooDeep, codeArgument},
	{packstream.ErrTooLong, codeArgument},
	{picket.ErrDamaged, codeDamaged},
	{picket.ErrNewerFormat, codeUnknown},
	{picket.ErrNotNumber, codeUnknown},
	{picket.ErrOverflow, codeUnknown},
	{kv.ErrOldFormat, codeUnknown},
	{picket.ErrConflict, codeConflict},
	{picket.ErrTooOld, codeConflict},
	{rpc.ErrNotServed, codeUnavailable},
	{picket.ErrRolledBack, codeUnavailable},
}

// A failure is an error as a client is told it.
type failure struct {
	code    code
	message string
	// fatal ends the connection.
	fatal bool
}

func (f *failure) Error() string { return f.message }

var (
	errStopping    = refusal(codeUnavailable, "this node is stopping")
	errInterrupted = refusal(codeTerminated, "the client has interrupted the transaction")
)

func refusal(c code, format string, args ...any) error {
	return &failure{code: c, message: fmt.Sprintf(format, args...)}
}

// violation is for a client that does not keep to Bolt.
func violation(format string, args ...any) error {
	return &failure{code: codeInvalid, message: fmt.Sprintf(format, args...), fatal: true}
}

// classify is for an error of a request that ran under ctx.
func classify(ctx context.Context, err error) *failure {
	// This comes first, since its cause may be any of the others.
	if unknown, ok := errors.AsType[*picket.UnknownError](err); ok {
		message := fmt.Sprintf("the transaction may have committed: find out with picket outcome %s (%v)", unknown.ID, unknown.Cause)
		return &failure{code: codeUnknownOutcome, message: message}
	}
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if f, ok := errors.AsType[*fault.Error](err); ok {
		return &failure{code: cmp.Or(faultCodes[f.Class], codeUnknown), message: f.Error()}
	}
	if _, ok := errors.AsType[*packstream.TypeError](err); ok {
		return &failure{code: codeType, message: err.Error()}
	}
	// The database says only that its context has ended.
	if f, ok := errors.AsType[*failure](context.Cause(ctx)); ok {
		return f
	}
	for _, known := range causeCodes {
		if errors.Is(err, known.cause) {
			return &failure{code: known.code, message: err.Error()}
		}
	}
	return &failure{code: codeUnknown, message: err.Error()}
}

// explain is classify for a request of the session's. After a commit, no failure may read as a rollback, or lead to a retry.
func (s *session) explain(ctx context.Context, err error) *failure {
	if s.tx == nil {
		return classify(ctx, err)
	}
	f := classify(s.tx.ctx, err)
	fromBuild := s.tx.changesSchema && (f.code == codeAfterCommit || errors.Is(err, fault.ErrStatement))
	if !s.tx.committed || fromBuild || f.fatal {
		return f
	}
	return &failure{code: codeAfterCommit, message: "the statement has committed, but its result is lost: " + f.message}
}

// unfinishedSchema is for an error of a result's Build. Any but a fault is about its own transactions, and not the client's.
func unfinishedSchema(err error) error {
	if errors.Is(err, fault.ErrStatement) {
		return err
	}
	return refusal(codeAfterCommit, "the change of the schema has committed, but is not finished: repeat it with IF NOT EXISTS or IF EXISTS (%v)", err)
}
