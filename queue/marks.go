package queue

import (
	"errors"
	"time"

	"github.com/picketdb/picket"
)

// Each job leaves a deleted key among the ready ones, and another in the schedule. A cell's new writer is slow to pass
// those, so scans start at two marks: the head and the floor. See TestTheMarksFollowTheJobs.
//
// An append is above every revision that came before, so no ready key can land below the head. But a slow transaction
// could put a schedule key below a floor that has risen meanwhile, where no sweep would find it. So whoever
// writes one reads the floor, and stays at or above it: see TestAKeyIsNeverScheduledBelowTheFloor.

// markLag is how often the marks are raised while jobs are being taken. At other times they stay where they are.
const markLag = 10 * time.Second

func parseMark(item picket.Item) (instant, error) {
	mark, ok := parseInstant(string(item.Value))
	if item.Value != nil && !ok {
		return 0, malformed(item.Key)
	}
	return mark, nil
}

func readMark(tx *picket.Tx, key []byte) (instant, error) {
	items, err := tx.GetMany(key)
	if err != nil {
		return 0, err
	}
	return parseMark(items[0])
}

func (q Queue) marks(tx *picket.Tx) (head, floor instant, err error) {
	head, err = readMark(tx, q.headKey())
	if err == nil {
		floor, err = readMark(tx, q.floorKey())
	}
	return head, floor, err
}

// raiseMarks does nothing if another pool has just raised them.
func (p *pool) raiseMarks(tx *picket.Tx) error {
	q := p.queue
	head, floor, err := q.marks(tx)
	if err != nil || now(tx).sub(floor) <= markLag {
		return err
	}
	// The scan ends before the front, where it would conflict with the takes.
	newHead := max(head, min(p.front.start(), now(tx)))
	ready, err := firstKey(tx, q.ready(head, newHead-1))
	if err != nil {
		return err
	}
	if ready != nil {
		newHead = max(head, readySince(lastPart(ready)))
	}
	newFloor := now(tx)
	overdue, err := firstKey(tx, q.scheduled(floor, newFloor))
	if err != nil {
		return err
	}
	if overdue != nil {
		newFloor, _ = q.dueAt(overdue) // a sweep reports a key that is malformed
	}
	return errors.Join(tx.Put(q.headKey(), []byte(newHead.String())), tx.Put(q.floorKey(), []byte(newFloor.String())))
}

// firstKey returns nil if the range is empty.
func firstKey(tx *picket.Tx, keys picket.Range) ([]byte, error) {
	for item, err := range tx.Scan(keys) {
		return item.Key, err
	}
	return nil, nil
}
