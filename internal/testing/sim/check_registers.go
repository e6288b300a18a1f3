package sim

import (
	"fmt"
	"math"

	"github.com/anishathalye/porcupine"
)

type access struct {
	write bool
	value string
}

var register = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		a := input.(access)
		return a.write || a.value == state, a.value
	},
}

// checkRegisters requires each register to be linearizable.
func checkRegisters(operations []*operation) error {
	for _, key := range registers {
		var accesses []porcupine.Operation
		for _, o := range operations {
			op := porcupine.Operation{Call: o.start.order, Return: o.end.order}
			if o.err != nil {
				op.Return = math.MaxInt64 // it took effect, and its client never learned when
			}
			if value, ok := o.writes[key]; ok {
				op.Input = access{true, value}
			} else if value, ok := o.reads[key]; ok {
				op.Input = access{false, value}
			} else {
				continue
			}
			accesses = append(accesses, op)
		}
		if !porcupine.CheckOperations(register, accesses) {
			return fmt.Errorf("P5: register %s is not linearizable", key)
		}
	}
	return nil
}
