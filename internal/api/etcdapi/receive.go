package etcdapi

import (
	"context"
	"errors"
	"io"
)

// receive hands on a stream's requests until the client has sent its last, or ctx ends.
func receive[T any](ctx context.Context, recv func() (T, error), handle func(T) error) error {
	requests, failure := make(chan T), make(chan error, 1)
	// Only returning from the stream's handler makes recv return.
	go func() {
		for {
			request, err := recv()
			if err != nil {
				failure <- err
				return
			}
			select {
			case requests <- request:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		select {
		case request := <-requests:
			if err := handle(request); err != nil {
				return err
			}
		case err := <-failure:
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
