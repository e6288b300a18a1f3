package queue_test

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/queue"
)

// warnings passes on each line of a log.
type warnings chan string

func (w warnings) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}

func TestHandlersThatHangAreReported(t *testing.T) {
	embedded(t, nil, func(t *testing.T, db *picket.DB) {
		logged := make(warnings, 10)
		hang, taken := byHand()
		stop := work(t, db, queue.Options{Workers: 1, Attempts: 1, Logger: slog.New(slog.NewTextHandler(logged, nil))}, hang)
		enqueue(t, db, "a")
		job := <-taken
		require.Regexp(t, "passed its time limit.* busy=1 workers=1", <-logged)
		go stop()
		require.Regexp(t, "cannot stop until its handlers return.* handlers=1", <-logged)
		job.end <- nil
		stop()
	})
}
