package bench

import (
	"context"
	"errors"
	"fmt"
)

// A SharedStore may have other keys, which must come to no harm.
type SharedStore interface {
	Store
	Vacant(ctx context.Context, prefix string) (bool, error)
	DeleteRange(ctx context.Context, start, end []byte) error
}

// clearKeys is how many one transaction deletes.
const clearKeys = 10_000

// Borrow fills the store, runs the load, and deletes its keys again, even if ctx has ended.
func (l Load) Borrow(ctx context.Context, s SharedStore) (result Result, err error) {
	if vacant, err := s.Vacant(ctx, l.Prefix); err != nil {
		return result, err
	} else if !vacant {
		return result, fmt.Errorf("there are keys under %q, which would be lost: give another --prefix", l.Prefix)
	}
	if l.Work == Counter {
		l.Keys = 1
	}
	if l.Work != Put {
		err = l.Fill(ctx, s)
	}
	if err == nil {
		result, err = l.Run(ctx, s)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	for first := 0; first < l.Keys; first += clearKeys {
		if clearErr := s.DeleteRange(ctx, l.Key(first), append(l.Key(min(first+clearKeys, l.Keys)-1), 0)); clearErr != nil {
			return result, errors.Join(err, fmt.Errorf("keys are left under %q: %w", l.Prefix, clearErr))
		}
	}
	return result, err
}
