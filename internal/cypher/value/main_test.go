package value

import (
	"errors"
	"flag"
	"log"
	"testing"

	"github.com/picketdb/picket/internal/cypher/fault"
)

func TestMain(m *testing.M) {
	// Every run draws the same cases, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// outcome is a result as a literal, or an error as its class and detail.
func outcome(v Value, err error) string {
	if e, ok := errors.AsType[*fault.Error](err); ok {
		return string(e.Class) + "/" + e.Detail
	}
	if err != nil {
		return err.Error()
	}
	return Format(v)
}
