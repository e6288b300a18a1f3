// Package fault has the errors of a statement, in openCypher's classes.
package fault

import (
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket"
)

// A Class says what kind of thing is wrong. Those that openCypher knows have its names.
type Class string

// The classes.
const (
	Syntax           Class = "SyntaxError"
	Semantic         Class = "SemanticError"
	ParameterMissing Class = "ParameterMissing"
	Type             Class = "TypeError"
	Argument         Class = "ArgumentError"
	Arithmetic       Class = "ArithmeticError"
	EntityNotFound   Class = "EntityNotFound"
	// Connected refuses to delete a node that has relationships.
	Connected Class = "ConstraintVerificationFailed"
	// NotUnique refuses a write that breaks a uniqueness constraint.
	NotUnique Class = "ConstraintValidationFailed"
	// ConstraintFailed refuses a new constraint that the graph breaks already.
	ConstraintFailed Class = "ConstraintCreationFailed"
	// SchemaExists and SchemaMissing refuse to make an index or a constraint again, or to drop one that is not there.
	SchemaExists  Class = "SchemaExists"
	SchemaMissing Class = "SchemaMissing"
	// Unsupported names a part of Cypher that Picket lacks.
	Unsupported Class = "Unsupported"
	// TooLarge is for the limits on a statement's length and nesting, and Memory and Timeout for those on its run.
	TooLarge Class = "TooLarge"
	Memory   Class = "MemoryLimit"
	Timeout  Class = "TimeLimit"
)

var (
	// ErrStatement is what every Error is.
	ErrStatement = errors.New("the statement has failed")
	// ErrConstraint is what an Error is too, if the graph's rules have refused a write.
	ErrConstraint = errors.New("a constraint would be broken")
)

// A Pos is a place in a statement: the offset of a byte, plus one. The zero Pos is no place.
type Pos int

// An Error is the fault of a statement or of its data, and not of the database. To run it again does not help.
type Error struct {
	Class Class
	// Detail is openCypher's name for the cause, such as UndefinedVariable, or empty.
	Detail  string
	Message string
	Pos     Pos
	// Place shows Pos to a person, once Locate has seen the text.
	Place string
}

// New returns an error that has no place.
func New(class Class, detail, format string, args ...any) *Error {
	return &Error{Class: class, Detail: detail, Message: fmt.Sprintf(format, args...)}
}

// At gives e a place, unless it has one.
func (e *Error) At(pos Pos) *Error {
	if e.Pos == 0 {
		e.Pos = pos
	}
	return e
}

func (e *Error) Error() string {
	if e.Place == "" {
		return e.Message
	}
	return e.Message + " " + e.Place
}

// Is lets callers test for a class with the errors that they know.
func (e *Error) Is(target error) bool {
	switch e.Class {
	case Connected, NotUnique, ConstraintFailed:
		return target == ErrStatement || target == ErrConstraint
	case TooLarge, Memory:
		return target == ErrStatement || target == picket.ErrTooLarge
	case Timeout:
		return target == ErrStatement || target == context.DeadlineExceeded
	default:
		return target == ErrStatement
	}
}
