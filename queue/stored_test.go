package queue_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/internal/base/hlc"
	"github.com/picketdb/picket/internal/bucket/fault"
	"github.com/picketdb/picket/internal/testing/rig"
	"github.com/picketdb/picket/queue"
)

// only returns the one key under a prefix, without it, and its value.
func only(t *testing.T, db *picket.DB, prefix string) (key, value string) {
	t.Helper()
	data := contents(t, db, prefix)
	require.Len(t, data, 1)
	key = slices.Collect(maps.Keys(data))[0]
	return key, data[key]
}

func present(t *testing.T, db *picket.DB) (now hlc.Timestamp) {
	require.NoError(t, db.View(t.Context(), func(tx *picket.Tx) error {
		now = hlc.Timestamp(tx.Revision())
		return nil
	}))
	return now
}

func parseTime(t *testing.T, text string) hlc.Timestamp {
	t.Helper()
	require.Regexp(t, `^\d{16}$`, text)
	n, err := strconv.ParseInt(text, 10, 64)
	require.NoError(t, err)
	return hlc.Timestamp(n)
}

func TestTheKeysThatAreWritten(t *testing.T) {
	embedded(t, nil, func(t *testing.T, db *picket.DB) {
		update(t, db, func(tx *picket.Tx) error { return queue.New("50%/b").Enqueue(tx, nil) })
		_, value := only(t, db, "queue/50%25%2Fb/ready/")
		require.Equal(t, "{}\n", value)

		enqueue(t, db, "pay\nload")
		id, value := only(t, db, "queue/jobs/ready/")
		require.Regexp(t, `^\d{16}-[0-9a-f]{12}$`, id)
		require.Equal(t, "{}\npay\nload", value)

		h, taken := byHand()
		defer work(t, db, queue.Options{Attempts: 2, TimeLimit: time.Minute, Backoff: time.Hour}, h)()
		job := <-taken
		key, _ := only(t, db, "queue/jobs/schedule/")
		due := parseTime(t, key[:16])
		require.InDelta(t, 60, due.Sub(present(t, db)).Seconds(), 0.2)
		time.Sleep(time.Second)
		stored := contents(t, db, "queue/jobs/")
		require.Less(t, parseTime(t, stored["head"]), due)
		require.Less(t, parseTime(t, stored["floor"]), due)
		require.Equal(t, rig.Data{
			"head": stored["head"], "floor": stored["floor"], "schedule/" + key[:16] + "/" + id: "",
			"taken/" + id: fmt.Sprintf(`{"id":%q,"attempts":1,"due":%d}`+"\npay\nload", id, due),
		}, stored)

		job.end <- errBroken
		time.Sleep(time.Second)
		key, value = only(t, db, "queue/jobs/schedule/")
		require.Equal(t, "/"+id, key[16:])
		require.Equal(t, fmt.Sprintf(`{"id":%q,"attempts":1,"error":"broken"}`+"\npay\nload", id), value) //nolint:testifylint // only its first line is JSON

		(<-taken).end <- errBroken
		drain(t, db)
		require.Equal(t, rig.Data{id: fmt.Sprintf(`{"id":%q,"attempts":2,"error":"broken"}`+"\npay\nload", id)}, contents(t, db, "queue/jobs/failed/"))
	})
}

func TestTheKeysThatAreRead(t *testing.T) {
	embedded(t, nil, func(t *testing.T, db *picket.DB) {
		require.NoError(t, rig.Put(t.Context(), db, rig.Data{
			"queue/jobs/head":  "0000000000000005",
			"queue/jobs/floor": "0000000000000006",

			"queue/jobs/ready/0000000000000005-00000000000a":                     "{}\nnew",
			"queue/jobs/taken/0000000000000004-00000000000b":                     `{"id":"b","attempts":1,"due":7}` + "\nabandoned",
			"queue/jobs/schedule/0000000000000007/0000000000000004-00000000000b": "",
			"queue/jobs/schedule/0000000000000006/0000000000000003-00000000000c": `{"id":"c","attempts":2,"error":"e","later":1}` + "\nwaiting",
			"queue/jobs/failed/d": `{"id":"d","attempts":3,"error":"why"}` + "\nfailed",
		}))
		require.Equal(t, 3, length(t, db, jobs))
		var seen []string
		stop := work(t, db, queue.Options{Workers: 1}, func(_ context.Context, job *queue.Job) error {
			seen = append(seen, fmt.Sprintf("%s %s %d", job.ID, job.Payload, job.Attempt))
			return nil
		})
		drain(t, db)
		stop()
		require.Equal(t, []string{"0000000000000005-00000000000a new 1", "c waiting 3", "b abandoned 2"}, seen)
		require.Equal(t, []queue.Failure{{ID: "d", Payload: []byte("failed"), Attempts: 3, LastError: "why"}}, failed(t, db))
	})
}

func TestTheMarksFollowTheJobs(t *testing.T) {
	eachWay(t, func(t *testing.T, db *picket.DB) {
		enqueue(t, db, "fails")
		defer work(t, db, queue.Options{Backoff: time.Hour}, func(_ context.Context, job *queue.Job) error {
			if string(job.Payload) == "fails" {
				return errBroken
			}
			return nil
		})()
		for range 15 {
			time.Sleep(2 * time.Second)
			enqueue(t, db, "job")
		}
		stored := contents(t, db, "queue/jobs/")
		require.Less(t, present(t, db).Sub(parseTime(t, stored["head"])), 15*time.Second)
		require.Less(t, present(t, db).Sub(parseTime(t, stored["floor"])), 15*time.Second)
	})
}

func TestTheHeadDoesNotPassABacklog(t *testing.T) {
	embedded(t, nil, func(t *testing.T, db *picket.DB) {
		for _, payload := range numbers(0, 8) {
			enqueue(t, db, payload)
		}
		for range 4 {
			stop := work(t, db, queue.Options{Workers: 1, Grace: time.Minute}, func(ctx context.Context, job *queue.Job) error {
				time.Sleep(11 * time.Second)
				return withEffect(db)(ctx, job)
			})
			time.Sleep(15 * time.Second)
			stop()
		}
		requireEachOnce(t, db, numbers(0, 8)...)
	})
}

// The floor that is put here stands for one that has risen while a slow transaction was choosing its time.
func TestAKeyIsNeverScheduledBelowTheFloor(t *testing.T) {
	embedded(t, nil, func(t *testing.T, db *picket.DB) {
		raiseFloor := func() string {
			floor := fmt.Sprintf("%016d", present(t, db).Add(time.Minute))
			require.NoError(t, rig.Put(t.Context(), db, rig.Data{"queue/jobs/floor": floor}))
			return floor
		}
		requireAt := func(floor string) {
			time.Sleep(time.Second)
			key, _ := only(t, db, "queue/jobs/schedule/")
			require.Equal(t, floor, key[:16])
		}
		floor := raiseFloor()
		h, taken := byHand()
		defer work(t, db, queue.Options{}, h)()
		enqueue(t, db, "job")
		job := <-taken
		requireAt(floor)

		floor = raiseFloor()
		require.NoError(t, job.Extend(t.Context(), time.Second))
		requireAt(floor)

		floor = raiseFloor()
		job.end <- errBroken
		requireAt(floor)
		close((<-taken).end)
	})
}

func TestJobsThatARestoreBringsBackAreRun(t *testing.T) {
	embedded(t, nil, func(t *testing.T, db *picket.DB) {
		enqueue(t, db, "job")
		before := contents(t, db, "")
		defer work(t, db, queue.Options{}, withEffect(db))()
		time.Sleep(time.Minute)
		update(t, db, func(tx *picket.Tx) error {
			err := tx.DeleteRange(picket.Range{})
			for key, value := range before {
				err = errors.Join(err, tx.Put([]byte(key), []byte(value)))
			}
			return err
		})
		drain(t, db)
		requireEachOnce(t, db, "job")
	})
}

// commits returns how many keys each commit has put under a prefix.
func commits(t *testing.T, db *picket.DB, prefix string, after hlc.Timestamp) (sizes []int) {
	require.NoError(t, db.View(t.Context(), func(tx *picket.Tx) error {
		for commit, err := range tx.History(picket.Prefix([]byte(prefix)), int64(after)) {
			if err != nil {
				return err
			}
			puts := slices.DeleteFunc(commit.Changes, func(c picket.Change) bool { return c.Deleted })
			if len(puts) > 0 {
				sizes = append(sizes, len(puts))
			}
		}
		return nil
	}))
	return sizes
}

func TestATakeIsBoundedInJobsAndInBytes(t *testing.T) {
	for _, c := range []struct {
		payloads []string
		want     []int
	}{
		{numbers(0, 400), []int{256, 144}},
		{slices.Repeat([]string{strings.Repeat("x", queue.MaxPayloadSize)}, 6), []int{4, 2}},
	} {
		embedded(t, nil, func(t *testing.T, db *picket.DB) {
			start := present(t, db)
			enqueue(t, db, c.payloads...)
			defer work(t, db, queue.Options{Workers: 1000}, func(context.Context, *queue.Job) error { return nil })()
			drain(t, db)
			require.ElementsMatch(t, c.want, commits(t, db, "queue/jobs/taken/", start))
		})
	}
}

func TestALongBacklogIsTakenInFull(t *testing.T) {
	embedded(t, nil, func(t *testing.T, db *picket.DB) {
		enqueue(t, db, numbers(0, 2500)...)
		defer work(t, db, queue.Options{Workers: 500}, withEffect(db))()
		enqueue(t, db, numbers(2500, 10)...)
		drain(t, db)
		enqueue(t, db, numbers(2510, 2100)...)
		drain(t, db)
		requireEachOnce(t, db, numbers(0, 4610)...)
	})
}

func TestAnIdleQueueMakesNoRequestAndStartsAJobAfterOneCommit(t *testing.T) {
	rig.Run(t, nil, func(w *rig.World) {
		t, p := w.T, w.Process("writer", picket.WithLease(time.Hour))
		p.SetPlan(fault.Latency(latency))
		db := p.DB()
		h, taken := byHand()
		defer work(t, db, queue.Options{}, h)()
		enqueue(t, db, "first")
		close((<-taken).end)
		time.Sleep(time.Second)

		idle := present(t, db)
		p.TakeCounts()
		time.Sleep(45 * time.Second) // past the time limit, and short of the database's own upkeep
		require.Empty(t, p.TakeCounts().Requests)
		time.Sleep(10 * time.Minute)
		require.Empty(t, commits(t, db, "", idle))

		enqueue(t, db, "second")
		committed := time.Now()
		close((<-taken).end)
		require.Less(t, time.Since(committed), 2*latency)
	})
}
