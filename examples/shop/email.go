package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/picketdb/picket"
	"github.com/picketdb/picket/queue"
)

// An email is sent again if its instance dies before recording it. It then has the same ID, by which a mail service can drop it.
type email struct{ ID, To, Text string }

func (s *shop) sendEmails(ctx context.Context) error {
	return emails.Work(ctx, s.db, queue.Options{Logger: s.logger}, s.confirm)
}

// confirm sends the email for the order whose key is the job's payload.
func (s *shop) confirm(ctx context.Context, job *queue.Job) error {
	var o order
	err := s.db.View(ctx, func(tx *picket.Tx) (err error) {
		o, err = getOrder(tx, job.Payload)
		return err
	})
	if err != nil {
		return err
	}
	// This is outside the Update, whose function may run more than once.
	err = s.send(ctx, email{ID: job.ID, To: o.Customer, Text: fmt.Sprintf("order %s is for %d of %s", o.ID, o.Quantity, o.Item)})
	if err != nil {
		return err
	}
	return s.db.Update(ctx, func(tx *picket.Tx) error {
		o, err := getOrder(tx, job.Payload)
		if err != nil {
			return err
		}
		o.Emailed = true
		return errors.Join(job.Finish(tx), putOrder(tx, o), tx.Add([]byte(emailsTotal), 1))
	})
}
